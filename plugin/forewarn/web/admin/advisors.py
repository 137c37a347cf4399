"""Advisors, and their caseloads from files and LMS groups."""

import base64
from datetime import UTC, datetime

from flask import Blueprint, Response, render_template, request

from forewarn.db.courses.setup import MAX_ID
from forewarn.files.caseloads import CASELOAD_COLUMNS, read_caseload_file
from forewarn.files.encoding import DEFAULT_ENCODING, ENCODING_HINT
from forewarn.services.advising import advisors, caseload_import
from forewarn.web.admin import auth, helpers
from forewarn.web.admin.audit import get_admin_actor
from forewarn.web.admin.uploads import ERROR_REPLACEMENTS, read_posted_file, stage_upload
from forewarn.web.context import get_database
from forewarn.web.downloads import build_csv_response

blueprint = Blueprint("advisors", __name__, url_prefix="/advisors")

MAX_FILE_MEGABYTES = 10
MAX_PROBLEMS_SHOWN = 500


@blueprint.get("", endpoint="listing")
def show_advisors() -> str:
    overview = advisors.load_overview(get_database())
    return render_template("admin/advisors.html", today=datetime.now(UTC).date(), **overview._asdict())


@blueprint.route("/upload", methods=["GET", "POST"], endpoint="upload")
@auth.allow_uploads(2 * MAX_FILE_MEGABYTES)
def upload_caseloads() -> Response | str:
    """The preview form carries the file in a hidden field, so the server stores no student's row until it is saved."""
    database, form = get_database(), request.form
    if request.method == "POST":
        with helpers.report_errors():
            name, content = read_posted_file()
            with stage_upload(name, content, {ENCODING_HINT: ERROR_REPLACEMENTS[ENCODING_HINT]}) as path:
                file = read_caseload_file(path, form.get("encoding", "").strip() or DEFAULT_ENCODING)
            import_request = caseload_import.ImportRequest(file, form.get("mode") == "add", form.get("platform"))
            if "content" in form:
                author, digest = get_admin_actor().key, form.get("digest", "")
                plan = caseload_import.import_caseloads(database, import_request, name, author, digest)
                notice = f"Saved. Rows matched: {plan.matched_count:,}. Rows left out: {len(plan.problems):,}."
                return helpers.redirect_to(".listing", notice)
            plan = caseload_import.preview_caseloads(database, import_request)
            upload = {"name": name, "content": base64.urlsafe_b64encode(content).decode(), "notes": file.notes}
            return render_template("admin/caseload_preview.html", plan=plan, limit=MAX_PROBLEMS_SHOWN, **upload)
    return render_template("admin/caseload_upload.html", **advisors.load_overview(database)._asdict())


@blueprint.get("/caseloads.csv", endpoint="blank")
def download_csv_template() -> Response:
    return build_csv_response("caseloads.csv", CASELOAD_COLUMNS, [])


@helpers.register_action(blueprint, "/undo", endpoint="undo", next_page=".upload")
def undo_caseload_import() -> str:
    return f"Undid the import of {caseload_import.undo_import(get_database(), _get_id_field('import_id'))}."


@helpers.register_action(blueprint, "/add", endpoint="add", next_page=".listing")
def add_advisor() -> str:
    values = (request.form.get(name, "") for name in ("user_id", "name", "email", "platform"))
    return f"Saved {advisors.add_advisor(get_database(), *values).display_name}."


@helpers.register_action(blueprint, "/remove", endpoint="remove", next_page=".listing")
def remove_advisor() -> str:
    advisors.remove_advisor(get_database(), _get_id_field("advisor_id"))
    return "Removed. Their notes stay with the students."


@helpers.register_action(blueprint, "/assign", endpoint="assign", next_page=".listing")
def assign_group() -> str:
    advisors.assign_group(get_database(), *_get_group_fields(), hides_course="hides_course" in request.form)
    return "Assigned. The caseload follows the course's roster from now on."


@helpers.register_action(blueprint, "/unassign", endpoint="unassign", next_page=".listing")
def unassign_group() -> str:
    advisors.unassign_group(get_database(), *_get_group_fields())
    return "Unassigned."


def _get_group_fields() -> tuple[int, str, str]:
    return _get_id_field("advisor_id"), request.form.get("course", ""), request.form.get("group", "").strip()


def _get_id_field(name: str) -> int:
    """Returns 0, which matches no row, for an invalid value."""
    value = request.form.get(name, 0, type=int)
    return value if 0 < value <= MAX_ID else 0
