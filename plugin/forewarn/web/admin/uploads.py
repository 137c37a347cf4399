"""Uploads with a preview: a course's exported files, and the spreadsheet for bulk course setup."""

import base64
import binascii
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flask import Blueprint, Response, abort, render_template, request
from werkzeug.datastructures import FileStorage
from wtforms import BooleanField, DateField, Form, IntegerField, SelectChoice, SelectField, StringField
from wtforms.validators import NumberRange, Optional

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.gradebooks import PendingUpload
from forewarn.db.imports.entries import ImportSource
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints, DateOrder
from forewarn.files.encoding import DEFAULT_ENCODING, ENCODING_HINT
from forewarn.files.sheet import WORKBOOK_SUFFIXES
from forewarn.services.courses.bulk import COLUMNS, MAX_FILE_MEGABYTES, build_plans_from_file
from forewarn.services.imports import review as review_service
from forewarn.services.imports import upload as upload_service
from forewarn.services.imports.child_process import run_import_task
from forewarn.services.imports.entries import import_course_plans, list_imports
from forewarn.services.imports.preview import ImportOptions
from forewarn.services.imports.review import ReviewRequest
from forewarn.web.admin import auth
from forewarn.web.admin.audit import get_admin_actor
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.audit import describe_request
from forewarn.web.context import get_database, get_settings

blueprint = Blueprint("uploads", __name__, url_prefix="/courses/<int:course_id>/upload")
bulk_blueprint = Blueprint("bulk", __name__, url_prefix="/courses/bulk")

MAX_UPLOAD_MEGABYTES = 50
MAX_UPLOAD_ROW_COUNT = 300_000  # a larger file could exhaust the server's memory
RECENT_IMPORT_COUNT = 10
UPLOAD_KINDS = {
    "gradebook": ("Gradebook", "Moodle's or Canvas's gradebook export."),
    "log": ("Activity log", "Moodle's log report, BookRoll's EventStream or ProgSnap2's main table."),
    "roster": (
        "Roster",
        "Moodle's participants, Canvas's class roster, or a table with a column named learner. Moodle's log also "
        "needs the students' download from Bulk user actions, which has their user ids.",
    ),
    "outcomes": ("Final outcomes", "An outcome or a grade for each learner, or the totals of a gradebook export."),
}
_DATE_ORDERS = {
    "": "As the file shows",
    "day-first": "Day first",
    "month-first": "Month first",
    "year-first": "Year first",
}
_YEAR_FIRST_HINT = "pass --dates year-first, or else day-first or month-first"
ERROR_REPLACEMENTS = {
    ENCODING_HINT: 'fill in "Text encoding" below',
    "pass --dates day-first or --dates month-first": "choose the order of dates below",
    _YEAR_FIRST_HINT: "choose the order of dates below",
    "pass --year": "give the year below",
    'pass --max "Course total=POINTS"': "give its maximum below",
}

_BULK_DATE_ORDERS: dict[str, DateOrder] = {
    "day-first": "day-first",
    "month-first": "month-first",
    "year-first": "year-first",
}
_BULK_ERROR_REPLACEMENTS = {
    ENCODING_HINT: 'fill in "Text encoding" below',
    "pass --dates day-first or --dates month-first": "say below which comes first",
    _YEAR_FIRST_HINT: "say below which comes first",
    "pass --year": "write the year in the file",
}


class ImportOptionsForm(Form):
    order = SelectField("Order of dates", choices=[SelectChoice(*item) for item in _DATE_ORDERS.items()], default="")
    year = IntegerField("Year of dates without one", [Optional(), NumberRange(1970, 2199)])
    zone = StringField("Time zone of the file", description="Leave it empty for the course's.")
    encoding = StringField(
        "Text encoding", description="Leave it empty for UTF-8. Excel on Windows saves windows-1252."
    )
    graded = DateField("Where no due date is given, count the marks from", [Optional()])
    replace = BooleanField("Forget what earlier files of this format supplied")


@blueprint.route("/", methods=["GET", "POST"], endpoint="choose")
@auth.allow_uploads(MAX_UPLOAD_MEGABYTES)
def upload_file(course: StoredCourse) -> Response | str:
    if request.method == "POST":
        file, kind = request.files.get("file"), request.form.get("kind", "")
        if file and kind in UPLOAD_KINDS:
            return redirect_to(".preview", course_id=course.id, token=save_posted_file(file, kind, course.id))
        add_notice("Choose a file, and say what it holds.", "bad")
    entries = list_imports(get_database(), course.settings.key, RECENT_IMPORT_COUNT)
    page = {"kinds": UPLOAD_KINDS, "megabytes": MAX_UPLOAD_MEGABYTES, "entries": entries}
    return render_template("admin/upload.html", course=course, max_row_count=MAX_UPLOAD_ROW_COUNT, **page)


@blueprint.route("/<token>", methods=["GET", "POST"], endpoint="preview")
def review_upload(course: StoredCourse, token: str) -> Response | str:
    form, upload = ImportOptionsForm(get_form_data()), get_upload_or_404(course.id, token)
    if "cancel" in request.form:
        return _finish_upload(course, token, ["Nothing was imported."])
    review = None
    with report_errors():
        options = parse_import_options(form) if validate_on_submit(form) else ImportOptions()
        options = replace(options, max_row_count=MAX_UPLOAD_ROW_COUNT)
        source = get_confirmed_source(upload, form)
        shown_losses = {*map(str.strip, request.form.getlist("shown_loss"))}
        with stage_upload(upload.name, upload.content, ERROR_REPLACEMENTS) as path:
            job = ReviewRequest(upload.kind, path, course.settings.key, options, source, shown_losses)
            review = run_import_task(review_service.review_upload, get_settings(), get_database(), path, job)
        if review.import_id:
            describe_request("changed", f"imported an upload: {upload.kind} (import {review.import_id})")
            return _finish_upload(course, token, [*review.lines, f"Recorded as import {review.import_id}."])
        if source and review.difference:
            add_notice("Nothing was imported yet: check what it would now delete, and press Import again.", "bad")
        elif source:
            add_notice("Nothing was imported: fill in the marked fields, or leave their columns out.", "bad")
    return render_template("admin/upload_preview.html", course=course, upload=upload, form=form, preview=review)


def save_posted_file(file: FileStorage, kind: str, course_id: int | None) -> str:
    """Returns the token of the pending upload."""
    name = re.sub(r"[^\w .()-]", "_", file.filename or "")[-100:]
    return upload_service.save_upload(get_database(), course_id, PendingUpload(kind, name, file.read()))


def get_upload_or_404(course_id: int | None, token: str) -> PendingUpload:
    upload = upload_service.find_upload(get_database(), course_id, token)
    return upload or abort(
        404, "That upload has been imported, cancelled or left for over an hour. Upload the file again."
    )


def get_confirmed_source(upload: PendingUpload, form: Form) -> ImportSource | None:
    """Returns None unless the admin pressed Import on a valid `form`."""
    is_confirmed = "import" in request.form and not form.errors
    return ImportSource(upload.kind, upload.name, get_admin_actor().key) if is_confirmed else None


def parse_import_options(form: ImportOptionsForm) -> ImportOptions:
    def get_column_values(prefix: str) -> dict[str, str]:
        fields = request.form.items()
        return {name.removeprefix(prefix): text for name, text in fields if name.startswith(prefix) and text.strip()}

    return ImportOptions(
        DateHints(form.order.data or None, form.year.data, (form.zone.data or "").strip() or None),
        maxima=get_column_values("max:"),
        due=get_column_values("due:"),
        same=get_column_values("same:"),
        skip=tuple(request.form.getlist("skip")),
        graded=str(form.graded.data or ""),
        replace=form.replace.data,
        encoding=(form.encoding.data or "").strip() or DEFAULT_ENCODING,
    )


def _finish_upload(course: StoredCourse, token: str, lines: list[str]) -> Response:
    upload_service.delete_upload(get_database(), token)
    return redirect_to(".choose", course_id=course.id, notice=" ".join(lines))


@bulk_blueprint.route("", methods=["GET", "POST"], endpoint="upload")
@auth.allow_uploads(2 * MAX_FILE_MEGABYTES)
def upload_courses() -> Response | str:
    """The preview form carries the file in a hidden field, so the server stores no state between the requests."""
    if request.method == "POST":
        with report_errors():
            name, content = read_posted_file()
            hints = DateHints(_BULK_DATE_ORDERS.get(request.form.get("order", "")))
            encoding = request.form.get("encoding", "").strip() or DEFAULT_ENCODING
            with stage_upload(name, content, _BULK_ERROR_REPLACEMENTS) as path:
                plans, notes = build_plans_from_file(get_database(), path, hints, encoding)
            effects = Counter(plan.effect for plan in plans)
            if "content" in request.form:
                import_course_plans(get_database(), plans, name[-100:], get_admin_actor().key)
                add_notice(f"Saved: {effects['new']:,} new, {effects['changed']:,} changed.")
                return redirect_to("admin.courses.listing")
            upload = {"name": name, "content": base64.urlsafe_b64encode(content).decode()}
            return render_template("admin/bulk_preview.html", plans=plans, notes=notes, effects=effects, **upload)
    return render_template("admin/bulk.html")


@bulk_blueprint.get("/courses.csv", endpoint="blank")
def download_csv_template() -> Response:
    return Response(",".join(COLUMNS) + "\r\n", mimetype="text/csv", headers={"Content-Disposition": "attachment"})


def read_posted_file() -> tuple[str, bytes]:
    if "content" in request.form:
        try:
            return request.form["name"], base64.urlsafe_b64decode(request.form["content"].encode())
        except binascii.Error:
            abort(400, "The preview was damaged, and nothing was changed. Upload the file again.")
    if not (file := request.files.get("file")):
        raise ForewarnError("Choose a file first.")
    return file.filename or "", file.read()


@contextmanager
def stage_upload(name: str, content: bytes, replacements: Mapping[str, str]) -> Iterator[Path]:
    """Yields a temporary file with `content`.

    Parser errors mention its path and command-line options, which `name` and `replacements` replace.
    """
    with tempfile.TemporaryDirectory() as directory:
        suffix = next((suffix for suffix in WORKBOOK_SUFFIXES if name.lower().endswith(suffix)), ".csv")
        path = Path(directory, f"upload{suffix}")
        path.write_bytes(content)
        try:
            yield path
        except ForewarnError as error:
            message = str(error).replace(str(path), name)
            for old, new in replacements.items():
                message = message.replace(old, new)
            raise type(error)(message) from error
