"""`forewarn import` and `forewarn export`."""

import gc
import re
import sys
from pathlib import Path
from typing import Any

import click

from forewarn.cli import shared
from forewarn.cli.audit import get_cli_actor
from forewarn.cli.shared import CommandGroup, echo_message, open_database, print_table
from forewarn.settings import load_settings
lazy from forewarn.db.imports.entries import ImportSource
lazy from forewarn.files.datetimes import DateHints
lazy from forewarn.services.imports import entries, site_log, undo, upload
lazy from forewarn.services.imports.course_folder import export_course, import_course_folders
lazy from forewarn.services.imports.preview import ImportOptions
lazy from forewarn.services.scoring.export import write_risks_csv
lazy from forewarn.services.statements.file_import import import_statements

MAX_RANGE_LENGTH = 100_000

import_data = CommandGroup("import", help="Bring in courses, statements and exported files, and undo imports.")
export_data = CommandGroup("export", help="Write out risks or a whole course.")

_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")


@import_data.register_command("course")
@click.argument("folders", nargs=-1, required=True, type=shared.EXISTING_DIRECTORY)
@shared.date_options
@shared.encoding_option
@_dry_run_option
def import_course_command(folders: tuple[Path, ...], encoding: str, dry_run: bool, **hints: Any) -> None:
    """Create or update courses from course folders: all of them or none."""
    actor = get_cli_actor().key
    for line in import_course_folders(open_database(), folders, DateHints(**hints), actor, encoding, dry_run=dry_run):
        echo_message(line)


@import_data.register_command("statements")
@click.argument("files", nargs=-1, required=True, type=shared.EXISTING_FILE)
@click.option("--source", required=True, metavar="NAME", help="Whose statements these are; made if it is new.")
@shared.encoding_option
def import_statements_command(files: tuple[Path, ...], source: str, encoding: str) -> None:
    """Store statements from a JSON array or JSON Lines."""
    gc.set_threshold(100_000)  # each batch allocates many containers: collection takes 11% of the time by default
    database = open_database()
    summary = import_statements(load_settings(), database, source, files, encoding)
    entries.record_statement_import(database, files, get_cli_actor().key, summary)
    echo_message(summary)


_file_import_options = shared.compose_decorators(
    click.argument("file", type=shared.EXISTING_FILE),
    shared.course_option,
    _dry_run_option,
    shared.encoding_option,
    shared.date_options,
)


def _build_column_option(flag: str, name: str, value_name: str, help_text: str) -> shared.Decorator:
    def parse_pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
        if not all("=" in text for text in texts):
            raise click.BadParameter(f'write it as "COLUMN={value_name}"')
        # Both a column heading and a key that is a URL can contain "=".
        return dict(text.split("=", 1) if value_name == "KEY" else text.rsplit("=", 1) for text in texts)

    return click.option(flag, name, multiple=True, callback=parse_pairs, metavar=f"COLUMN={value_name}", help=help_text)


_max_score_option = _build_column_option("--max", "maxima", "POINTS", "What a column's marks are out of.")
_timezone_option = click.option(
    "--timezone", "zone", metavar="ZONE", help="The zone of the file's times, if not the course's."
)
_replace_option = click.option("--replace", is_flag=True, help="Forget what earlier files of this format supplied.")


@import_data.register_command("roster")
@_file_import_options
def import_roster_command(**options: Any) -> None:
    """A course folder's roster, or Moodle's or Canvas's list of students."""
    _import_file("roster", **options)


@import_data.register_command("gradebook")
@_file_import_options
@_max_score_option
@_build_column_option("--due", "due", "DATE", "When a column's work was due or sat.")
@click.option("--graded", default="", metavar="DATE", help="When the marks of columns with no due date were known.")
@_build_column_option("--same", "same", "KEY", "Which of the course's assessments a column is.")
@click.option("--skip", multiple=True, metavar="COLUMN", help="Leave a column out.")
@_replace_option
def import_gradebook_command(**options: Any) -> None:
    """Moodle's or Canvas's gradebook export."""
    _import_file("gradebook", **options)


@import_data.register_command("log")
@_file_import_options
@_timezone_option
@_replace_option
def import_log_command(**options: Any) -> None:
    """Moodle's log report, BookRoll's EventStream or ProgSnap2's main table."""
    _import_file("log", **options)


@import_data.register_command("site-log")
@click.argument("file", type=shared.EXISTING_FILE)
@click.option("--site", metavar="URL", help="The site that the log is from, if the courses are on several.")
@_timezone_option
@_dry_run_option
@shared.encoding_option
@shared.date_options
def import_site_log_command(file: Path, site: str | None, dry_run: bool, encoding: str, **hints: Any) -> None:
    """The log of a whole Moodle site, of any size, into all its courses."""
    database, options = open_database(), ImportOptions(DateHints(**hints), encoding=encoding)
    source = None if dry_run else ImportSource("site-log", file.name, get_cli_actor().key)
    result = site_log.import_site_log(database, load_settings(), site_log.SiteLogRequest(file, site, options, source))
    rows = [
        (
            *(course.course_key, course.row_count, course.inferred_count, course.import_id),
            f"Left out. {course.skip_reason}" if course.skip_reason else f"{course.lines[0]} {course.difference}",
        )
        for course in result.courses
    ]
    print_table(("Course", "Rows", "Inferred", "Import", "Result"), rows)
    lines = [result.format_summary(), *result.notes]
    lines += [f"WARNING: {course.course_key}: {loss}" for course in result.courses for loss in course.losses]
    import_ids = result.format_import_ids()
    recorded = f"Recorded as one import for each course: `forewarn import undo {import_ids}` reverses them."
    echo_message("\n".join([*lines, "Nothing was changed." if dry_run else recorded]))


@import_data.register_command("outcomes")
@_file_import_options
@_max_score_option
@click.option("--replace", is_flag=True, help="Delete the outcomes of the learners that the file lacks.")
def import_outcomes_command(**options: Any) -> None:
    """Final outcomes or grades, or the totals of a gradebook export."""
    _import_file("outcomes", **options)


def _import_file(kind: str, file: Path, course_key: str, dry_run: bool, **options: Any) -> None:
    hints = DateHints(options.pop("order"), options.pop("year"), options.pop("zone", None))
    database = open_database()
    preview = upload.preview_import(database, kind, file, course_key, ImportOptions(hints, **options))
    lines = upload.format_import_summary(preview)
    lines += preview.plan.difference.format_lines() if preview.plan else [upload.format_missing_options(preview)]
    if not dry_run:
        import_id = upload.commit_import(database, preview, ImportSource(kind, file.name, get_cli_actor().key))
        lines.append(f"Recorded as import {import_id}: `forewarn import undo {import_id}` reverses it.")
        echo_message("\n".join(lines))
        return
    print_table(("Name", "Ids in the file", "Learner", "Match"), preview.list_matches(), "The file names nobody.")
    columns = [
        (column.name, column.score_count, column.max, column.due, column.exclusion_reason, column.matched_title)
        for column in preview.columns
    ]
    if columns:
        print_table(("Column", "Marks", "Out of", "Due", "Left out", "Same as"), columns)
    echo_message("\n".join([*lines, "Nothing was changed."]))


@import_data.register_command("list")
@click.option("--course", "course_key", metavar="KEY", help="Only this course's imports.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
def list_imports_command(course_key: str | None, limit: int) -> None:
    """Show who imported which file, when, and what it changed, the newest first."""
    rows = [
        (
            *(entry.id, entry.created_at, entry.actor, entry.course_key, entry.kind, entry.file_name, entry.summary),
            f"undone by {entry.undone_by}" if entry.undone_at else "possible" if entry.is_reversible else None,
        )
        for entry in entries.list_imports(open_database(), course_key, limit)
    ]
    print_table(("Id", "When", "Who", "Course", "Kind", "File", "Difference", "Undo"), rows, "No imports.")


def _parse_id_ranges(id_ranges: str) -> list[int]:
    import_ids: set[int] = set()
    for text in id_ranges.split(" "):
        match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", text)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < MAX_RANGE_LENGTH:
            raise click.BadParameter(f"{text!r} is neither an id such as 12, nor a range such as 12-31")
        import_ids.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(import_ids, reverse=True)


@import_data.register_command("undo")
@click.argument("id_ranges", metavar="ID...", nargs=-1, required=True, callback=lambda _, __, texts: " ".join(texts))
@_dry_run_option
def undo_import_command(id_ranges: str, dry_run: bool) -> None:
    """Reverse imports, such as 12 or 12-31, and score their courses again. Later imports stay."""
    import_ids, database = _parse_id_ranges(id_ranges), open_database()
    undo.require_reversible(database, import_ids)
    for import_id in import_ids:
        plan = undo.preview_undo(database, import_id)
        if dry_run:
            heading = [f"Import {import_id} ({plan.entry.course_key}):"] if len(import_ids) > 1 else []
            echo_message("\n".join([*heading, *plan.difference.format_lines()]))
            continue
        undo.commit_undo(database, plan, get_cli_actor().key)
        lines = [f"Undid import {import_id} ({plan.entry.file_name}).", *plan.difference.format_lines()]
        echo_message("\n".join(lines))
        for line in undo.rescore_course(load_settings(), database, plan.update.course.key):
            echo_message(line)
    if dry_run:
        echo_message("Nothing was changed.")


@export_data.register_command("risks")
@click.option("--course", "course_key", metavar="KEY", help="The course's key.")
@click.option("--all", "is_all", is_flag=True, help="Every course that has a run. Adds course and student_number.")
def export_risks_command(course_key: str | None, is_all: bool) -> None:
    """The run with the latest date, as CSV."""
    if is_all == (course_key is not None):
        raise click.UsageError("Give either --course KEY or --all.")
    for key, warning in write_risks_csv(open_database(), course_key, sys.stdout).items():
        echo_message(f"Data warning for {key}: {warning}" if is_all else f"Data warning: {warning}")


@export_data.register_command("course KEY")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export_course_command(key: str, folder: Path) -> None:
    """A course folder, including what arrived as statements."""
    export_course(open_database(), key, folder)
    echo_message(f"Wrote {key} to {folder}.")
