"""Exports all data about one student, as HTML or JSON."""

from datetime import UTC, datetime
from gettext import NullTranslations
from itertools import batched
from typing import Any

import msgspec

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.summaries.types import ClassSummary, LearnerSummary
from forewarn.analytics.types import Reason
from forewarn.common.rendering import format_indented_json, render_standalone
from forewarn.db.database import Connection, Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS
from forewarn.db.imports.snapshots import list_snapshot_rows
from forewarn.db.persons.records import Person
from forewarn.db.persons.search import find_identities
from forewarn.db.privacy import audit, statement_copies, subject_rows
from forewarn.db.privacy.personal_tables import PERSONAL_TABLES
from forewarn.db.privacy.subject_rows import Rows
from forewarn.db.scoring.runs import unpack_inputs
from forewarn.db.statements.subject_index import INDEXED_TABLES, list_subject_row_ids
from forewarn.integrations.xapi.redaction import decompress_document
from forewarn.services.privacy.lookup import format_realm
from forewarn.services.privacy.statement_scan import scan_statements
from forewarn.services.statements.mention_index import backfill_mentions

EXPORT_SECTION_TITLES = {
    "records": "Your records, and what you have asked for",
    "accounts": "Your accounts in learning systems",
    "roster": "Your courses",
    "former_enrolments": "Courses whose roster no longer lists one of your keys",
    "marked_as_staff": "Courses in which you count as staff",
    **{str(table.name): title for table, title in PERSONAL_TABLES if title},
    "scores": "Work and scores from gradebooks and files",
    "outcomes": "Final results",
    "follow_ups": "Where staff's follow-up stands",
    "notes_and_messages": "Staff's notes, and messages to you",
    "predictions": "Estimates of risk, with their reasons and inputs",
    "summaries": "Summaries that staff see",
    "findings": "Findings of studies",
    "audit_log": "Who has looked at or changed your record",
    "events": "Activity from files, and activity read from the learning system",
    "import_history": "Copies of imported rows, kept so that an import can be undone",
    "statements": "Activity that learning systems sent",
    "set_aside": "Activity that was sent and could not be used",
    "mentions": "Other people's activity that names you",
}


def export_student(database: Database, actor: audit.AuditActor, subject: Person, as_json: bool) -> bytes:
    """Commits the audit entry first, so that no export is unlogged."""
    entries = actor.build_entries("exported", "everything held on a student", learner_ids=subject.learner_ids)
    database.run_write(audit.insert_audit_entries, entries)
    backfill_mentions(database)
    sections = database.run_read(_load_subject_data, subject)
    now = datetime.now(UTC)
    if as_json:
        return format_indented_json({"exported_at": now, **sections}).encode()
    context = {"subject": subject, "sections": sections, "titles": EXPORT_SECTION_TITLES, "now": now}
    return render_standalone("privacy/export.html", **context).encode()


def _load_subject_data(connection: Connection, subject: Person) -> dict[str, Rows]:
    accounts = find_identities(connection, subject.accounts)
    person_fields = {
        "student_number": subject.student_number,
        "left_out_of_analysis": subject.is_excluded,
        "do_not_contact": subject.no_contact,
    }
    entries = audit.find_audit_entries(connection, audit.AuditFilter(learner_ids=subject.learner_ids))
    cases = subject_rows.list_case_rows(connection, subject)
    sections: dict[str, Rows] = {
        "records": [{"key": key, "realm": format_realm(realm), **person_fields} for _, realm, key in subject.learners],
        "accounts": [{"home": home, "name": name} for home, name in sorted(accounts.values())],
        "former_enrolments": subject_rows.list_former_enrolment_rows(connection, subject),
        "marked_as_staff": subject_rows.list_staff_rows(connection, subject),
        "follow_ups": [_format_reasons_column(row, "baseline_reasons") for row in cases],
        "notes_and_messages": subject_rows.list_case_entry_rows(connection, subject),
        "predictions": list(map(_serialize_prediction, subject_rows.list_prediction_rows(connection, subject))),
        "summaries": list(map(_serialize_summary, subject_rows.list_evidence_rows(connection, subject))),
        "findings": subject_rows.list_finding_rows(connection, subject),
        "import_history": list_snapshot_rows(connection, subject.learner_ids),
        "audit_log": list(map(_serialize_audit_entry, entries)),
        **_load_statement_sections(connection, subject, set(accounts)),
    }
    for table, title in PERSONAL_TABLES:
        if title:
            sections[str(table.name)] = subject_rows.list_table_rows(connection, subject, table)
    for part in ("roster", "scores", "outcomes", "events"):
        sections[part] = subject_rows.list_part_rows(connection, subject, part)
    return {name: sections[name] for name in EXPORT_SECTION_TITLES}


def _load_statement_sections(connection: Connection, subject: Person, identity_ids: set[int]) -> dict[str, Rows]:
    """A mention has only the time and the verb, because the rest of that statement is another person's data."""
    sections: dict[str, Rows] = {"statements": [], "set_aside": [], "mentions": []}
    for table in INDEXED_TABLES:
        for row_ids in batched(list_subject_row_ids(connection, table, identity_ids), MAX_QUERY_PARAMETERS):
            copies = statement_copies.load_copies(connection, table, row_ids)
            result = scan_statements(copies, subject.identifier_hashes, identity_ids)
            if table == "statements":
                rows = subject_rows.list_statement_rows(connection, [copy.id for copy in result.subject_statements])
            else:
                rows = [{"original": copy.original} for copy in result.subject_statements]
            sections[table] += [row | {"original": decompress_document(row["original"])} for row in rows]
            for document in result.redacted.values():
                if isinstance(document, dict):
                    sections["mentions"].append({"time": document.get("timestamp"), "verb": document.get("verb")})
    sections["statements"].sort(key=lambda row: row["time"])
    return sections


def _serialize_audit_entry(entry: audit.AuditEntry) -> dict[str, Any]:
    actor = entry.actor_name or entry.actor
    return {"at": entry.at, "who": actor, "action": entry.action, "what": entry.what, "course": entry.course}


def _serialize_prediction(row: dict[str, Any]) -> dict[str, Any]:
    inputs = dict(zip(row.pop("input_names"), unpack_inputs(row["inputs"]), strict=True))
    leading_columns = dict.fromkeys(("course", "day", "level", "reasons"))
    return leading_columns | _format_reasons_column(row, "reasons") | {"inputs": inputs}


def _format_reasons_column(row: dict[str, Any], column: str) -> dict[str, Any]:
    reasons = msgspec.convert(row[column] or [], list[Reason])
    return row | {column: " | ".join(format_reason(reason, NullTranslations()) for reason in reasons)}


def _serialize_summary(row: dict[str, Any]) -> dict[str, Any]:
    learner_summary = msgspec.msgpack.decode(row["body"], type=LearnerSummary)
    class_summary = msgspec.msgpack.decode(row["class_body"], type=ClassSummary)
    daily_name = "active_each_day" if class_summary.activity_detail == "active_days" else "actions_each_day"
    pairs = zip(class_summary.assessments, learner_summary.work, strict=False)
    return {
        "course": row["course"],
        "last_active": learner_summary.last_active,
        "last_submitted": learner_summary.last_submitted,
        "average": class_summary.averages.get(row["key"]),
        "first_day": class_summary.first_day,
        daily_name: " ".join(map(str, learner_summary.daily)),
        "work": [{"title": assessment.title, **msgspec.structs.asdict(result)} for assessment, result in pairs],
        "engagement": list(map(msgspec.structs.asdict, learner_summary.parts)),
        "reading_for_test": msgspec.structs.asdict(preparation)
        if (preparation := learner_summary.preparation)
        else None,
    }
