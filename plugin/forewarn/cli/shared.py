"""Options, parameter types and output helpers shared by the commands."""

import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.table import Column, Table

from forewarn.settings import load_settings
lazy from forewarn.cli.audit import record_command_audit
lazy from forewarn.db.database import Database
lazy from forewarn.services.privacy.ledger_sync import sync_ledger

CommandCallback = Callable[..., None]
Decorator = Callable[[CommandCallback], CommandCallback]


class _DateParamType(click.DateTime):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(value, param, ctx).date()


class CommandGroup(click.Group):
    def register_command(self, usage: str) -> Callable[[CommandCallback], click.Command]:
        """`usage` is the command's name and its leading string arguments, as in "link NAME CONTEXT"."""
        name, *argument_names = usage.lower().split()
        add_arguments = compose_decorators(*map(click.argument, argument_names))
        return lambda callback: self.command(name)(add_arguments(callback))


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Equivalent to stacking `decorators` in the given order."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


DATE_TYPE = _DateParamType(["%Y-%m-%d"])
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_DATE_ORDER_CHOICE = click.Choice(["day-first", "month-first", "year-first"])

course_option = click.option("--course", "course_key", required=True, metavar="KEY", help="The course's key.")
encoding_option = click.option(
    "--encoding", default="utf-8", metavar="NAME", help="The text encoding, such as windows-1252, if not UTF-8."
)
# Passes `order` and `year`, the fields of DateHints, to the command.
date_options = compose_decorators(
    click.option("--dates", "order", type=_DATE_ORDER_CHOICE, help="How to read a date such as 01/02/2027."),
    click.option("--year", type=click.IntRange(1970, 2199), help="The year of dates that have none."),
)


def open_database(apply_ledger: bool = True) -> Database:
    """Opens the configured database, audits the current command, and closes the database when the command ends."""
    settings, context = load_settings(), click.get_current_context()
    database = Database(settings)
    context.call_on_close(database.close)
    if apply_ledger and (applied_count := sync_ledger(settings, database)):
        echo_message(f"Requests that the database lacked, applied from the privacy ledger: {applied_count:,}.")
    record_command_audit(database, context)
    return database


def echo_message(message: str) -> None:
    """Writes to standard error, so that standard output contains only results."""
    click.echo(message, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str = "") -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_format_cell, row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400)
    console.print(table if table.row_count else empty_message)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %Z}"
    return "-" if value is None else "".join(filter(str.isprintable, str(value)))
