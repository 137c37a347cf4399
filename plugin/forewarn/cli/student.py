"""`forewarn student` and `forewarn retention`: data subject requests and retention periods."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from forewarn.cli.audit import flush_spool, get_cli_actor
from forewarn.cli.shared import CommandGroup, echo_message, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.db.database import Database
lazy from forewarn.db.persons.records import Person
lazy from forewarn.services.privacy import erasure, queries, retention
lazy from forewarn.services.privacy.audit_log import write_audit_entries
lazy from forewarn.services.privacy.export import export_student
lazy from forewarn.services.privacy.ledger_sync import reset_ledger
lazy from forewarn.services.privacy.lookup import SubjectQuery, format_learner, format_unjoined_warning
lazy from forewarn.services.privacy.restrictions import apply_restriction_choice

manage_retention = CommandGroup("retention", help="Set how long each kind of data is kept.")


@click.group("student")
def manage_students() -> None:
    """Export, exclude or erase one student. WHO is their key, student number or email address."""


def _add_query_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("who")
    @click.option("--realm", help="Whose key it is, where several have it: `imported`, or an LMS's address.")
    @click.option("--account-at", "home", metavar="HOME", help="WHO is the name of an xAPI account at this home page.")
    @wraps(command)
    def run_with_query(who: str, realm: str | None, home: str | None, **options: Any) -> None:
        command(open_database(), SubjectQuery(who.strip(), realm, home), **options)

    return run_with_query


@manage_students.command("show")
@_add_query_options
def show_student_command(database: Database, query: SubjectQuery) -> None:
    """Show the keys, student number, accounts and courses that are joined as one student."""
    subject = queries.resolve_subject(database, query)
    entries = get_cli_actor().build_entries("viewed", "student show", learner_ids=subject.learner_ids)
    write_audit_entries(database, entries)
    _print_subject(database, subject)


@manage_students.command("export")
@_add_query_options
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export_student_command(database: Database, query: SubjectQuery, file: Path) -> None:
    """Write everything held on a student: as JSON if FILE ends in .json, and else as a web page."""
    subject = queries.resolve_subject(database, query)
    flush_spool(database)
    content = export_student(database, get_cli_actor(), subject, file.suffix.lower() == ".json")
    file.touch(0o600)
    file.write_bytes(content)
    echo_message(f"Wrote {file}. Read staff's notes in it before you pass it on: they may name other people.")
    _warn_of_unjoined_keys(subject)


def _add_restriction_command(name: str, help_text: str) -> None:
    @manage_students.command(name, help=help_text)
    @_add_query_options
    def apply_choice(database: Database, query: SubjectQuery) -> None:
        subject = queries.resolve_subject(database, query)
        echo_message(apply_restriction_choice(database, get_cli_actor(), subject, name))
        _warn_of_unjoined_keys(subject)


_add_restriction_command("exclude", "Leave a student out of scoring, training, class figures, lists and studies.")
_add_restriction_command("include", "Take an excluded student back into analysis.")
_add_restriction_command("no-contact", "Stop all messages to a student, in every course.")
_add_restriction_command("allow-contact", "Undo no-contact.")


@manage_students.command("erase")
@_add_query_options
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase_student_command(database: Database, query: SubjectQuery, yes: bool) -> None:
    """Delete everything held on a student, and reject their data from now on."""
    subject = queries.resolve_subject(database, query)
    if not yes:
        _print_subject(database, subject)
        click.confirm("Erase this student? It cannot be undone.", abort=True, err=True)
    erasure_id = erasure.request_erasure(database, get_cli_actor(), subject)
    echo_message(
        f"Erasure {erasure_id} has begun. If this is cut short, the server or `forewarn student erasures` finishes it."
    )
    _warn_of_unjoined_keys(subject)
    _process_and_print_erasures(database, erasure_id)


@manage_students.command("erasures")
def process_erasures_command() -> None:
    """Finish any erasures that are under way, and list them all."""
    _process_and_print_erasures(open_database(), None)


@manage_students.command("readmit")
@_add_query_options
def readmit_student_command(database: Database, query: SubjectQuery) -> None:
    """Take in an erased student's data again. What was erased does not come back by itself."""
    erasure_id = erasure.readmit_student(database, get_cli_actor(), query)
    echo_message(f"New data of the student of erasure {erasure_id} is taken in again.")


@manage_students.command("reset-ledger")
@click.confirmation_option(prompt="Erased students will no longer be recognised, and their data can return. Go on?")
def reset_ledger_command() -> None:
    """Start a new privacy ledger, because the original vault.key is lost for good."""
    lost_count = reset_ledger(load_settings(), open_database(apply_ledger=False), get_cli_actor())
    echo_message(f"Erased students who are no longer recognised: {lost_count:,}. Erase again any who return.")


def _print_subject(database: Database, subject: Person) -> None:
    shared_email_note = "(a placeholder, or another student has it too, so it is left alone)"
    similar_note = "shares an identifier, but may be another student and is not included"
    rows = [
        *(("Name", name) for name in subject.full_names),
        *(("Student number", number) for number in filter(None, [subject.student_number])),
        *(("Key", format_learner(learner)) for learner in subject.learners),
        *(("Email", email) for email in subject.emails),
        *(("Shared email", f"{email} {shared_email_note}") for email in subject.shared_emails),
        *(("Course", course.settings.key) for course in subject.courses),
        *(("Account", f"{name} at {home}") for home, name in queries.list_subject_accounts(database, subject)),
        *(("Not joined", f"{format_learner(learner)} {similar_note}") for learner in subject.similar_learners),
        ("Analysis", "left out" if subject.is_excluded else "included"),
        ("Contact", "none" if subject.no_contact else "allowed"),
    ]
    print_table(("What", "Held"), rows)


def _warn_of_unjoined_keys(subject: Person) -> None:
    if warning := format_unjoined_warning(subject):
        echo_message(warning)


def _process_and_print_erasures(database: Database, erasure_id: int | None) -> None:
    erasure.process_pending_erasures(load_settings(), database)
    erasures = [row for row in queries.list_erasures(database) if erasure_id in (None, row.id)]
    rows = [(row.id, row.asked_at, erasure.ERASURE_STEP_MESSAGES[row.step]) for row in erasures]
    print_table(("Erasure", "Asked for", "State"), rows, "Nobody has been erased.")


@manage_retention.register_command("list")
def list_periods_command() -> None:
    """Show the kinds of data and their periods."""
    periods = queries.load_retention_periods(open_database())
    rows = [
        (name, *((period.days, period.due_at) if (period := periods.get(name)) else ("keep", None)), kind.description)
        for name, kind in retention.RETENTION_CATEGORIES.items()
    ]
    print_table(("Kind", "Days", "Next purge", "What and from when"), rows)


@manage_retention.register_command("set KIND DAYS")
def set_period_command(kind: str, days: str) -> None:
    """Purge that kind after DAYS, beginning in 24 hours. `keep` in place of DAYS stops it."""
    day_count = retention.parse_retention_days(days)
    retention.set_retention_periods(open_database(), get_cli_actor(), {kind: day_count})
    echo_message(f"{kind}: {f'purged after {day_count:,} days, beginning in 24 hours' if day_count else 'kept'}.")


@manage_retention.register_command("purge")
@click.confirmation_option(prompt="Delete everything that is past its period? It cannot be undone.")
def purge_expired_command() -> None:
    """Delete what is past its period now, without waiting for the server."""
    deleted_counts = retention.purge_expired_data(open_database(), get_cli_actor())
    print_table(("Kind", "Rows deleted"), deleted_counts.items(), "No period is set, so everything is kept.")
