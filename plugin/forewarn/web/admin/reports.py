"""Site reports, and the upload of demographic groups for their fairness section."""

import io

from flask import Blueprint, Response, abort, render_template, request
from wtforms import DateField, Form, SelectChoice, SelectField, StringField
from wtforms.validators import Length, Optional

from forewarn.db.courses.setup import MAX_ID
from forewarn.db.reporting.saved_reports import ReportScope
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.services.imports.child_process import run_import_task
from forewarn.services.imports.upload import delete_upload
from forewarn.services.reporting import builder, demographics
from forewarn.services.reporting.csv_export import write_report_csv
from forewarn.services.reporting.presentation import build_template_context
from forewarn.services.reporting.scope import load_scope_choices
from forewarn.web.admin import auth, uploads
from forewarn.web.admin.helpers import (
    add_notice,
    get_form_data,
    redirect_to,
    register_action,
    report_errors,
    validate_on_submit,
)
from forewarn.web.context import get_database, get_settings

blueprint = Blueprint("reports", __name__, url_prefix="/reports")
groups_blueprint = Blueprint("groups", __name__, url_prefix="/reports/groups")

REPORT_RULE = f"/<int(max={MAX_ID}):report_id>"
UPLOAD_KIND = "groups"
_ERROR_REPLACEMENTS = uploads.ERROR_REPLACEMENTS | {
    "split the file, or use `forewarn import` on the server": "use `forewarn groups import` on the server"
}


class ScopeForm(Form):
    term = SelectField("Term", default="")
    category = SelectField("Category", default="")
    keys = StringField(
        "Course keys", [Length(max=500)], [lambda text: (text or "").strip()], render_kw={"placeholder": "BIO*"}
    )
    first_start = DateField("Starting from", [Optional()])
    last_start = DateField("Starting up to", [Optional()])


@blueprint.route("", methods=["GET", "POST"], endpoint="listing")
def edit_reports() -> Response | str:
    form = ScopeForm(get_form_data())
    for field, names in zip((form.term, form.category), load_scope_choices(get_database()), strict=True):
        field.choices = [SelectChoice("", "All"), *(SelectChoice(name, name) for name in names)]
    if validate_on_submit(form):
        with report_errors():
            scope = ReportScope(**form.data)
            return redirect_to(".report", report_id=builder.request_site_report(get_database(), scope))
    return render_template("admin/reports.html", form=form, reports=builder.list_saved_reports(get_database()))


@blueprint.get(REPORT_RULE, endpoint="report")
def show_report(report_id: int) -> str:
    saved = builder.list_saved_reports(get_database(), report_id) or abort(404, "There is no such report.")
    report = builder.find_report_body(get_database(), report_id)
    return render_template("admin/report.html", saved=saved[0], **(build_template_context(report) if report else {}))


@blueprint.get(f"{REPORT_RULE}.csv", endpoint="download")
def download_report(report_id: int) -> Response:
    report = builder.find_report_body(get_database(), report_id) or abort(404, "There is no such finished report.")
    write_report_csv(output := io.StringIO(), report)
    headers = {"Content-Disposition": f"attachment; filename=forewarn-report-{report_id}.csv"}
    return Response(output.getvalue().encode("utf-8-sig"), mimetype="text/csv", headers=headers)


@register_action(blueprint, f"{REPORT_RULE}/delete", "remove", ".listing")
def delete_report(report_id: int) -> str:
    builder.delete_report(get_database(), report_id)
    return "The report is deleted."


@groups_blueprint.route("", methods=["GET", "POST"], endpoint="choose")
@auth.allow_uploads(uploads.MAX_UPLOAD_MEGABYTES)
def upload_groups() -> Response | str:
    if request.method == "POST":
        if file := request.files.get("file"):
            return redirect_to(".preview", token=uploads.save_posted_file(file, UPLOAD_KIND, None))
        add_notice("Choose a file first.", "bad")
    return render_template("admin/groups.html", stored=demographics.find_stored_groups(get_database()))


@groups_blueprint.route("/uploads/<token>", methods=["GET", "POST"], endpoint="preview")
def review_groups(token: str) -> Response | str:
    database, upload, preview = get_database(), uploads.get_upload_or_404(None, token), None
    if upload.kind != UPLOAD_KIND:
        abort(404, "That upload is not a file of groups.")
    if "cancel" in request.form:
        delete_upload(database, token)
        return redirect_to(".choose", notice="Nothing was imported.")
    encoding, dry_run = request.form.get("encoding", "").strip(), "import" not in request.form
    with report_errors(), uploads.stage_upload(upload.name, upload.content, _ERROR_REPLACEMENTS) as path:
        arguments = path, encoding or DEFAULT_ENCODING, dry_run
        preview = run_import_task(demographics.import_groups, get_settings(), database, path, *arguments)
    if preview and not dry_run:
        delete_upload(database, token)
        return redirect_to(".choose", notice=f"Students whose groups are now stored: {preview.student_count:,}.")
    page = {"upload": upload, "preview": preview, "encoding": encoding}
    return render_template("admin/groups_preview.html", stored=demographics.find_stored_groups(database), **page)


@register_action(groups_blueprint, "/delete", "remove", ".choose")
def delete_groups() -> str:
    demographics.delete_groups(get_database())
    return "The groups are deleted."
