"""Data subject requests and retention periods. Searches use POST, to keep identifiers out of proxy logs."""

from flask import Blueprint, Response, abort, g, render_template, request

from forewarn.db.persons.records import Person
from forewarn.errors import ForewarnError
from forewarn.services.privacy import erasure, lookup, queries, retention
from forewarn.services.privacy.export import export_student
from forewarn.services.privacy.restrictions import RESTRICTION_CHOICES, apply_restriction_choice
from forewarn.web.admin.audit import get_admin_actor
from forewarn.web.admin.helpers import add_notice, redirect_to, register_action, report_errors
from forewarn.web.context import get_audit_writer, get_database

blueprint = Blueprint("students", __name__, url_prefix="/students")
retention_blueprint = Blueprint("retention", __name__, url_prefix="/retention")

blueprint.add_app_template_filter(lookup.format_realm, "realm_name")

CONFIRMATION_WORD = "erase"


@blueprint.route("", methods=["GET", "POST"], endpoint="find")
def search_students() -> Response | str:
    query = _parse_search_query()
    result = queries.search_subjects(get_database(), query if request.method == "POST" else None)
    if result.is_unique:
        subject, learners = result.subjects[0], result.subjects[0].learners
        return redirect_to(".student", learner_id=learners[0].id) if learners else _render_student_page(subject)
    if result.not_found_message:
        add_notice(result.not_found_message, "warn")
    steps = erasure.ERASURE_STEP_MESSAGES
    return render_template("admin/students.html", query=query, step_messages=steps, **result._asdict())


@blueprint.get("/<int:learner_id>", endpoint="student")
def show_student(learner_id: int) -> str:
    return _render_student_page(_get_subject_or_404(learner_id))


@blueprint.post("/export", endpoint="export")
def download_student_data() -> Response:
    as_json = request.form.get("format") == "json"
    get_audit_writer().flush()
    content = export_student(get_database(), get_admin_actor(), _get_posted_subject(), as_json)
    name, mimetype = ("student.json", "application/json") if as_json else ("student.html", "text/html")
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, mimetype)


@blueprint.post("/choose", endpoint="change")
def update_restrictions() -> Response | str:
    subject = _get_posted_subject()
    if (choice := request.form.get("choice", "")) not in RESTRICTION_CHOICES:
        abort(400, "That is not one of the choices.")
    with report_errors():
        add_notice(apply_restriction_choice(get_database(), get_admin_actor(), subject, choice))
        _warn_of_unjoined_keys(subject)
        return redirect_to(".student", learner_id=subject.learner_ids[0])
    return _render_student_page(subject)


@blueprint.post("/erase", endpoint="erase")
def start_student_erasure() -> Response | str:
    subject = _get_posted_subject()
    with report_errors():
        if request.form.get("confirmation", "").strip().lower() != CONFIRMATION_WORD:
            raise ForewarnError(f"Nothing was erased: type the word {CONFIRMATION_WORD} to confirm.")
        number = erasure.request_erasure(get_database(), get_admin_actor(), subject)
        add_notice(f"Erasure {number} has begun. Keep that number with the student's request: nothing here names them.")
        _warn_of_unjoined_keys(subject)
        return redirect_to(".find")
    return _render_student_page(subject)


@register_action(blueprint, "/readmit", endpoint="readmit", next_page=".find")
def allow_erased_student() -> str:
    erasure_id = erasure.readmit_student(get_database(), get_admin_actor(), _parse_search_query())
    return f"New data of the student of erasure {erasure_id} is taken in again."


def _warn_of_unjoined_keys(subject: Person) -> None:
    if warning := lookup.format_unjoined_warning(subject):
        add_notice(warning, "warn")


def _parse_search_query() -> lookup.SubjectQuery:
    return lookup.SubjectQuery(request.form.get("text", "").strip(), home=request.form.get("home", "").strip() or None)


def _get_subject_or_404(learner_id: int) -> Person:
    subject = queries.find_subject_by_learner_id(get_database(), learner_id)
    return subject or abort(404, "There is no such student. They may have been erased.")


def _get_posted_subject() -> Person:
    """Identifies the student by learner id, or by xAPI account if they are on no roster."""
    if learner_id := request.form.get("student", type=int):
        return _get_subject_or_404(learner_id)
    subjects = queries.find_subjects(get_database(), _parse_search_query())
    if len(subjects) != 1 or subjects[0].learners:
        abort(404, "That account is no longer as the page showed it: find it again.")
    return subjects[0]


def _render_student_page(subject: Person) -> str:
    g.learner_ids, query = subject.learner_ids, _parse_search_query()
    fields = {"student": subject.learner_ids[0]} if subject.learners else {"text": query.text, "home": query.home or ""}
    page = {"accounts": queries.list_subject_accounts(get_database(), subject), "subject_fields": fields}
    return render_template("admin/student.html", subject=subject, confirmation_word=CONFIRMATION_WORD, **page)


@retention_blueprint.route("", methods=["GET", "POST"], endpoint="periods")
def edit_retention_periods() -> Response | str:
    categories = retention.RETENTION_CATEGORIES
    if request.method == "POST":
        with report_errors():
            posted = {name: request.form[name] for name in categories if name in request.form}
            days = {name: retention.parse_retention_days(text) for name, text in posted.items()}
            retention.set_retention_periods(get_database(), get_admin_actor(), days)
            add_notice("Saved. A new period is first applied in 24 hours, so a slip can still be corrected.")
            return redirect_to(".periods")
    periods, max_days = queries.load_retention_periods(get_database()), retention.MAX_RETENTION_DAYS
    return render_template("admin/retention.html", categories=categories, periods=periods, max_days=max_days)
