"""Uploads the log of a whole Moodle site, with a preview of each course."""

from dataclasses import replace

from flask import Blueprint, Response, render_template, request

from forewarn.services.imports import upload as upload_service
from forewarn.services.imports.child_process import run_import_task
from forewarn.services.imports.preview import ImportOptions
from forewarn.services.imports.site_catalog import SITE_HINT, list_courses_by_site
from forewarn.services.imports.site_log import TIMEZONE_HINT, SiteLogRequest, import_site_log
from forewarn.web.admin import auth, uploads
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.audit import describe_request
from forewarn.web.context import get_database, get_settings

blueprint = Blueprint("site_log", __name__, url_prefix="/imports/site-log")

MAX_COURSE_COUNT = 100  # more could outlast a proxy's timeout
_ERROR_REPLACEMENTS = uploads.ERROR_REPLACEMENTS | {
    SITE_HINT: "choose it below",
    TIMEZONE_HINT: "give that time zone below",
}


@blueprint.route("", methods=["GET", "POST"], endpoint="choose")
@auth.allow_uploads(uploads.MAX_UPLOAD_MEGABYTES)
def upload_site_log() -> Response | str:
    if request.method == "POST":
        if file := request.files.get("file"):
            return redirect_to(".preview", token=uploads.save_posted_file(file, "site-log", None))
        add_notice("Choose a file first.", "bad")
    limits = {"megabytes": uploads.MAX_UPLOAD_MEGABYTES, "max_row_count": uploads.MAX_UPLOAD_ROW_COUNT}
    return render_template("admin/upload_site_log.html", max_course_count=MAX_COURSE_COUNT, **limits)


@blueprint.route("/<token>", methods=["GET", "POST"], endpoint="preview")
def review_site_log(token: str) -> Response | str:
    form, upload = uploads.ImportOptionsForm(get_form_data()), uploads.get_upload_or_404(None, token)
    if "cancel" in request.form:
        upload_service.delete_upload(get_database(), token)
        return redirect_to(".choose", "Nothing was imported.")
    result = None
    with report_errors():
        options = uploads.parse_import_options(form) if validate_on_submit(form) else ImportOptions()
        options = replace(options, max_row_count=uploads.MAX_UPLOAD_ROW_COUNT)
        source, settings = uploads.get_confirmed_source(upload, form), get_settings()
        with uploads.stage_upload(upload.name, upload.content, _ERROR_REPLACEMENTS) as path:
            job = SiteLogRequest(path, request.form.get("site"), options, source, MAX_COURSE_COUNT)
            result = run_import_task(import_site_log, settings, get_database(), path, settings, job)
        if source:
            upload_service.delete_upload(get_database(), token)
            describe_request("changed", f"imported a site's log (imports {result.format_import_ids()})")
            summary = f"{result.format_summary()} Recorded as imports {result.format_import_ids()}."
            return redirect_to("admin.imports.listing", summary)
    sites = list(list_courses_by_site(get_database()))
    return render_template("admin/upload_site_log_preview.html", upload=upload, form=form, result=result, sites=sites)
