"""`forewarn audit`, and the hook that records commands in the audit log."""

import os
import pwd
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import click

from forewarn.cli.audit_rules import NON_ATOMIC_COMMANDS, describe_command, find_command_action
from forewarn.cli.shared import DATE_TYPE, echo_message, open_database, print_table
from forewarn.common.audit_actions import AUDIT_ACTIONS
from forewarn.errors import ForewarnError
from forewarn.settings import load_settings
lazy from forewarn.common.csv_writer import write_csv
lazy from forewarn.db.database import Database
lazy from forewarn.db.privacy.audit import AuditActor, AuditEntry, AuditFilter
lazy from forewarn.services.privacy.audit_log import find_learner_ids_by_key, search_audit_log, write_audit_entries
lazy from forewarn.services.privacy.audit_spool import SpoolFile, drain_spool
lazy from forewarn.services.privacy.lookup import SubjectQuery


@click.command("audit")
@click.option("--student", metavar="WHO", help="Only about the student with this key or email address.")
@click.option("--realm", help="Whose key that is, where several have it.")
@click.option("--actor", help="Only by this user id or admin, or by staff with this in their name.")
@click.option("--action", type=click.Choice(AUDIT_ACTIONS))
@click.option("--course", metavar="KEY")
@click.option("--since", type=DATE_TYPE, help="The first day, in UTC.")
@click.option("--until", type=DATE_TYPE, help="The last day, in UTC.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="As CSV.")
def show_audit_log_command(student: str | None, realm: str | None, limit: int, as_csv: bool, **filters: Any) -> None:
    """Show who signed in, and who viewed, exported, changed or erased what, the newest first."""
    query = SubjectQuery(student, realm) if student else None
    database = open_database()
    flush_spool(database)
    entries = search_audit_log(database, AuditFilter(**filters), limit, student=query)
    header = ("at", "route", "actor", "actor_name", "action", "what", "course", "learner", "students")
    rows = [[getattr(entry, name) for name in header] for entry in entries]
    if as_csv:
        write_csv(sys.stdout, header, rows)
    else:
        print_table(header, rows, "No entries.")


def get_cli_actor() -> AuditActor:
    """Identifies the operating system user, or the user who invoked sudo."""
    name = str(os.getuid())
    with suppress(KeyError):  # a container's UID may have no passwd entry
        name = pwd.getpwuid(os.getuid()).pw_name
    return AuditActor("command", os.environ.get("SUDO_USER") or name)


def flush_spool(database: Database) -> None:
    """Only warns on failure, since the entries stay in the spool."""
    try:
        drain_spool(load_settings(), database)
    except ForewarnError as error:
        echo_message(f"Entries for the audit log wait on disk. {error}")


def record_command_audit(database: Database, context: click.Context) -> None:
    """Logs an export before it runs, and any other command when it ends."""
    command, parameters = context.command_path.removeprefix(context.find_root().command_path).strip(), context.params
    if not (action := find_command_action(command, parameters)):
        return
    course_key = parameters.get("course_key") or parameters.get("key")
    learner_ids = find_learner_ids_by_key(database, course_key, parameters.get("learner") or "") if course_key else []
    entries = get_cli_actor().build_entries(action, describe_command(command, parameters), course_key, learner_ids)
    if command.startswith("export "):
        write_audit_entries(database, entries)
    else:
        context.with_resource(_spool_command_entries(database, entries, command in NON_ATOMIC_COMMANDS))


@contextmanager
def _spool_command_entries(database: Database, entries: list[AuditEntry], is_non_atomic: bool) -> Iterator[None]:
    """A kill or an unexpected exception leaves the provisional entries. A full disk must not fail a backup."""
    with ExitStack() as stack:
        spool_file = None
        with suppress(OSError):
            spool_file = stack.enter_context(closing(SpoolFile(load_settings())))
            spool_file.write_provisional(entries)
        try:
            yield
        except ForewarnError, click.ClickException, click.Abort:
            if spool_file and not is_non_atomic:
                spool_file.discard()
            raise
        try:
            (spool_file or stack.enter_context(closing(SpoolFile(load_settings())))).write(entries)
        except OSError as error:
            echo_message(f"This command may be missing from the audit log: cannot write to disk ({error.strerror}).")
    flush_spool(database)
