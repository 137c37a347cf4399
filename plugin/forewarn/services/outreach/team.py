"""Staff members' stored preferences, and the audit trail of their exports."""

from typing import Any

from forewarn.db.outreach.staff_members import update_staff_member
from forewarn.db.privacy.audit import AuditFilter, StoredAuditEntry, find_audit_entries, insert_audit_entries
from forewarn.services.outreach.snapshot import PanelSnapshot


def save_preferences(panel: PanelSnapshot, staff_key: str, **values: Any) -> None:
    panel.database.run_write(update_staff_member, panel.course_id, staff_key, **values)


def record_list_export(panel: PanelSnapshot, student_count: int) -> None:
    actor, course = panel.staff_context.staff_member.actor, panel.staff_context.course
    entries = actor.build_entries("exported", "list of students", course.key, student_count=student_count)
    panel.database.run_write(insert_audit_entries, entries)


def find_list_exports(panel: PanelSnapshot, limit: int) -> list[StoredAuditEntry]:
    criteria = AuditFilter(course=panel.staff_context.course.key, action="exported", only_list_exports=True)
    return find_audit_entries(panel.connection, criteria, limit)
