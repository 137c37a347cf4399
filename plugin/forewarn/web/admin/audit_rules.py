"""What the audit log says about each console route that accepts a POST. A test requires a rule for each."""

from functools import partial

from flask import g, request

from forewarn.common.text import format_log_value
from forewarn.integrations.lti.keys import load_current_key
from forewarn.services.courses.calendars import list_calendars
from forewarn.services.privacy.audit_log import find_learner_ids_by_key
from forewarn.web.audit import AuditEvent, AuditRule, describe_change
from forewarn.web.context import get_database, get_settings

_ACTOR_CHANGES = {
    "link": "linked an account at {home} to a student",
    "unlink": "unlinked an account at {home}",
    "home": "added the account home {home}",
    "teacher": "marked an account at {home} as staff",
    "staff": "marked a member of the roster as staff",
    "student": "marked a member of the roster as a student",
}


def _describe_by_field(field: str, if_present: str, if_absent: str) -> AuditEvent:
    return describe_change(if_present if field in request.form else if_absent)


def _describe_calendar_change(verb: str) -> AuditEvent:
    names = {calendar.id: calendar.name for calendar in list_calendars(get_database())}
    what = f"{verb} the calendar {names.get((request.view_args or {})['calendar_id'], '')}"
    course_keys = format_log_value(", ".join(request.form.getlist("course")))
    return AuditEvent("changed", f"{what}: {course_keys}" if course_keys else what)


def _describe_calendar_choice() -> AuditEvent:
    has_calendar = bool(request.form.get("calendar"))
    return describe_change("set the calendar to {calendar}" if has_calendar else "stopped following a calendar")


def _describe_actor_change() -> AuditEvent | None:
    if not (template := _ACTOR_CHANGES.get(request.form.get("action", ""))):
        return None
    learner_key = request.form.get("learner", "").strip()
    learner_ids = find_learner_ids_by_key(get_database(), g.course.settings.key, learner_key)
    return describe_change(template)._replace(learner_ids=learner_ids)


def _describe_key_rotation() -> AuditEvent | None:
    is_current = request.form.get("kid") == load_current_key(get_settings()).jwk["kid"]
    return describe_change("rotated the signing key") if is_current else None


def _describe_upload_review(what: str = "an upload") -> AuditEvent:
    if "cancel" in request.form:
        return describe_change(f"cancelled {what}")
    return describe_change(f"imported {what}") if "import" in request.form else AuditEvent("previewed", what)


def _describe_bulk_upload() -> AuditEvent:
    if "content" in request.form:
        return describe_change("saved courses from the spreadsheet {name}")
    return AuditEvent("previewed", "a spreadsheet of courses")


def _describe_platform_check() -> AuditEvent:
    return describe_change("connection check of the platform {name}")._replace(action="viewed")


def _describe_connection_check() -> AuditEvent:
    return describe_change("check of the token for {site}")._replace(action="viewed")


def _describe_course_selection() -> AuditEvent:
    if "save" in request.form:
        return describe_change("selected the courses to follow at {site}")
    return describe_change("the courses of {site}")._replace(action="previewed")


def _describe_final_grades_import() -> AuditEvent:
    course_keys = format_log_value(", ".join(request.form.getlist("course")))
    return AuditEvent("changed", f"imported the final grades of {course_keys}")


def _describe_caseload_upload() -> AuditEvent:
    if "content" in request.form:
        return describe_change("saved caseloads from the file {name}")
    return AuditEvent("previewed", "a caseload file")


_RULES: dict[str, AuditRule] = {
    "accounts.sign_in": None,
    "accounts.welcome": None,
    "accounts.sign_out": partial(AuditEvent, "signed-out", "the console"),
    "accounts.password": "changed their own password",
    "accounts.admins": partial(_describe_by_field, "reset", "reset the admin {name}", "added the admin {name}"),
    "accounts.remove": "removed the admin {name}",
    "advisors.add": "saved the advisor {user_id}",
    "advisors.remove": "removed the advisor {user_id}",
    "advisors.assign": partial(describe_change, "assigned the group '{group}' to advisor no. {advisor_id}", "course"),
    "advisors.unassign": partial(describe_change, "took the group '{group}' from advisor no. {advisor_id}", "course"),
    "advisors.upload": _describe_caseload_upload,
    "advisors.undo": "undid the newest caseload import",
    "api_tokens.listing": "issued the API token {name}",
    "api_tokens.revoke": "revoked the API token {name}",
    "bulk.upload": _describe_bulk_upload,
    "calendars.listing": "added the calendar {name}",
    "calendars.edit": partial(_describe_calendar_change, "saved the dates of"),
    "calendars.add_courses": partial(_describe_calendar_change, "added courses to"),
    "calendars.remove": partial(_describe_calendar_change, "removed"),
    "connections.new": "saved the token for {address}",
    "connections.check": _describe_connection_check,
    "connections.courses": _describe_course_selection,
    "connections.deselect": "stopped following the courses of {site}",
    "connections.sync": partial(describe_change, "queued a sync of {site}", "course"),
    "connections.remove": "removed the token for {site}",
    "courses.new": partial(describe_change, "created the course", "key"),
    "course_links.edit": "saved the activities and account homes",
    "course_links.context": "linked course {context} of the platform {platform}",
    "course_links.change_people": _describe_actor_change,
    "course_pages.settings": "saved the course settings",
    "course_pages.follow": _describe_calendar_choice,
    "course_pages.copy": "copied the settings of {source}",
    "course_pages.assessments": "saved the assessments",
    "course_pages.score": "queued scoring",
    "course_pages.sync": "synced the roster",
    "course_pages.remove": "removed the course",
    "feeds.add_lrs": "saved the LRS feed {name}",
    "feeds.add_canvas": "saved the Canvas feed {name}",
    "feeds.pull": partial(
        _describe_by_field, "everything", "queued a full pull of the feed {name}", "queued a pull of the feed {name}"
    ),
    "feeds.remove": "removed the feed {name}",
    "final_grades.listing": _describe_final_grades_import,
    "groups.choose": partial(AuditEvent, "previewed", "a new upload of demographic groups"),
    "groups.preview": partial(_describe_upload_review, "an upload of demographic groups"),
    "groups.remove": "deleted the demographic groups",
    "health.claim": partial(describe_change, "linked an activity to the course", "course"),
    "imports.undo": "undid import {import_id}",
    "jobs.score": "queued scoring of all running courses",
    "models.versions": "saved the site's expected failure rate",
    "models.train": "queued training",
    "models.rollback": "rolled back the {risk} model",
    "models.pause": partial(_describe_by_field, "resume", "resumed {target}", "paused {target}"),
    "platforms.listing": "created a registration link for the platform {name}",
    "platforms.by_hand": "added the platform {name}",
    "platforms.key": _describe_key_rotation,
    "platforms.edit": "saved the settings of the platform {name}",
    "platforms.check": _describe_platform_check,
    "platforms.remove": "removed the platform {name}",
    "reports.listing": "queued a site report",
    "reports.remove": "deleted site report {report_id}",
    "retention.periods": None,
    "site_log.choose": partial(AuditEvent, "previewed", "a new upload"),
    "site_log.preview": _describe_upload_review,
    "sources.senders": "issued credentials for the source {name}",
    "sources.revoke": "revoked the credentials of the source {name}",
    "sources.limit": "set the sites of the source {name}",
    "sources.retry": "queued a retry of set-aside statements",
    "sources.reread": "queued a re-reading of all statements",
    "student_page.setting": partial(
        _describe_by_field, "enable", "turned the student page on", "turned the student page off"
    ),
    "students.find": partial(AuditEvent, "viewed", "search for a student"),
    "students.export": None,
    "students.change": None,
    "students.erase": None,
    "students.readmit": None,
    "track_record.ask": "queued the track record",
    "uploads.choose": partial(AuditEvent, "previewed", "a new upload"),
    "uploads.preview": _describe_upload_review,
}
# A GET of these routes is logged as `previewed`, with this template.
PREVIEW_PAGES = {
    "admin.groups.preview": "an upload of demographic groups",
    "admin.imports.undo": "the undo of import {import_id}",
    "admin.site_log.preview": "an upload",
    "admin.uploads.preview": "an upload",
}
ADMIN_AUDIT_RULES = {f"admin.{endpoint}": rule for endpoint, rule in _RULES.items()}
