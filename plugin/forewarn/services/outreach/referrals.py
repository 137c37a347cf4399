"""Creates, takes up and closes referrals. Each action adds an entry to the history of the referring course's case."""

from datetime import UTC, datetime

from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Connection
from forewarn.db.outreach import cases, referrals
from forewarn.db.outreach.referrals import Referral
from forewarn.db.privacy.audit import AuditActor, insert_audit_entries
from forewarn.services.outreach.cases import CaseEditor
from forewarn.services.outreach.referral_routing import route_referral

_AUDIT_DETAILS = {"referral_taken_up": "took up a referral", "referral_closed": "closed a referral"}


def refer_student(editor: CaseEditor, note: str, can_mail: bool) -> None:
    """A student has one open referral per course: a further `note` is appended to it, unless it is a repetition.

    Without an advisor the case's state is unchanged, so that the student stays on the course's work list.
    """
    connection, course_id, learner_id = editor.connection, editor.context.scope.course_id, editor.student.id
    author = editor.context.staff_member
    cases.lock_case(connection, course_id, learner_id)
    if open_referrals := referrals.list_referrals(connection, [learner_id], course_id=course_id, only_open=True):
        referral, addition = open_referrals[0], f"\n\n{author.name}: {note}"
        is_repeated = f"{referral.note}\n\n".startswith(f"{note}\n\n") or referral.note.endswith(addition)
        if not is_repeated and editor.record_entry("referral_note", note):
            referrals.update_referral(connection, referral.id, note=referral.note + addition)
    elif editor.record_entry("referral", note):
        values = {"at": datetime.now(UTC), "author": author.viewer.key, "author_name": author.name, "note": note}
        referral = referrals.add_referral(connection, course_id=course_id, learner_id=learner_id, **values)
        if route_referral(connection, referral, can_mail).advisors:
            editor.set_state("referred")


def take_up_referral(connection: Connection, referral_id: int, advisor_id: int, actor: AuditActor) -> None:
    """Has no effect on a referral that is closed, or that `advisor_id` has already taken up."""
    if (referral := referrals.lock_open_referral(connection, referral_id)) and referral.taken_up_by != advisor_id:
        values = {"taken_up_at": datetime.now(UTC), "taken_up_by": advisor_id, "advisor_name": actor.name}
        referrals.update_referral(connection, referral_id, **values)
        _record_advisor_action(connection, referral, actor, "referral_taken_up")


def close_referral(
    connection: Connection, referral_id: int, advisor_id: int, actor: AuditActor, reply: str = ""
) -> None:
    """The course's staff see `reply`. Has no effect on a closed referral."""
    if referral := referrals.lock_open_referral(connection, referral_id):
        now = datetime.now(UTC)
        values = {"taken_up_at": referral.taken_up_at or now, "taken_up_by": advisor_id, "advisor_name": actor.name}
        referrals.update_referral(connection, referral_id, closed_at=now, reply=reply, **values)
        _record_advisor_action(connection, referral, actor, "referral_closed", reply)


def _record_advisor_action(
    connection: Connection, referral: Referral, actor: AuditActor, kind: str, text: str = ""
) -> None:
    cases.add_event_entry(connection, referral.course_id, referral.learner_id, kind, actor.key, actor.name, text)
    course_key = get_course_by_id(connection, referral.course_id).settings.key
    entries = actor.build_entries("changed", _AUDIT_DETAILS[kind], course_key, [referral.learner_id])
    insert_audit_entries(connection, entries)
