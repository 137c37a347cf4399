"""The commands that run, monitor, back up and restore an installation."""

import signal
import time
from contextlib import closing, suppress
from datetime import date
from gettext import NullTranslations
from pathlib import Path

import click
import msgspec

from forewarn.cli.shared import DATE_TYPE, EXISTING_FILE, echo_message, open_database, print_table
from forewarn.errors import ForewarnError
from forewarn.settings import load_settings
lazy from forewarn.analytics.risk.reason_messages import format_reason
lazy from forewarn.db.admin.health import CourseHealth, SourceHealth
lazy from forewarn.db.admin.jobs import JobBusyError
lazy from forewarn.demo.running import run_demo
lazy from forewarn.services.operations.backup import apply_ledger_after_restore, create_backup, restore_backup
lazy from forewarn.services.operations.doctor import run_checks
lazy from forewarn.services.operations.health import load_cached_health_report
lazy from forewarn.services.privacy.ledger_sync import sync_ledger_before_fork
lazy from forewarn.services.scoring.job import run_scoring
lazy from forewarn.web import server

STATUS_CHECK_COUNT = 20  # each reads up to a week of one course's statements
RETRY_INTERVAL_SECONDS = 5


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def create_backup_command(file: Path) -> None:
    """Write the whole database to one file, while Forewarn runs."""
    row_count, home = create_backup(open_database(apply_ledger=False), file), load_settings().home
    echo_message(f"Wrote {row_count:,} rows to {file}.")
    echo_message(f"The key files and the privacy ledger in {home} are not in it: keep them apart.")


@click.command("restore")
@click.argument("file", type=EXISTING_FILE)
def restore_backup_command(file: Path) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup."""
    database = open_database(apply_ledger=False)
    row_count = restore_backup(database, file)
    echo_message(f"Restored {row_count:,} rows. `forewarn doctor` shows whether the keys are in place.")
    echo_message(apply_ledger_after_restore(load_settings(), database))


@click.command("doctor")
def run_doctor_command() -> None:
    """Check the installation, and say how to fix what is wrong."""
    failure_count = 0
    for check_name, error in run_checks(load_settings()):
        click.echo(f"FAULT  {check_name}: {error}" if error else f"ok     {check_name}")
        failure_count += bool(error)
    if failure_count:
        raise ForewarnError("Fix each check marked FAULT, and run this again.")


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True, type=click.IntRange(1, 65535))
def run_server_command(host: str, port: int) -> None:
    """Run the web server and the scheduler."""
    with closing(open_database(apply_ledger=False)) as database:
        sync_ledger_before_fork(load_settings(), database)
    server.run_server(load_settings(), host, port)


@click.command("demo")
@click.option("--port", default=8001, show_default=True, type=click.IntRange(0, 65535), help="The test LMS's port.")
def run_demo_command(port: int) -> None:
    """Try Forewarn on simulated students, in a small test LMS."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM, like SIGINT, must delete the demo's data
    with suppress(KeyboardInterrupt), run_demo(port, echo_message) as url:
        echo_message("Open this address. Ctrl+C stops the demo.")
        click.echo(url)
        signal.pause()


@click.command("run")
@click.option("--as-of", type=DATE_TYPE, help="Use only what happened before this date began.")
@click.option("--course", "course_key", metavar="KEY", help="Score this course alone, even if it is not running.")
def run_nightly_job_command(as_of: date | None, course_key: str | None) -> None:
    """Do the nightly job now: retrain, and score every running course."""
    settings, database = load_settings(), open_database()
    while True:
        try:
            report = run_scoring(settings, database, as_of, course_key)
            break
        except JobBusyError:
            echo_message("Waiting for another nightly job to finish.")
            time.sleep(RETRY_INTERVAL_SECONDS)
    for line in report.lines:
        echo_message(line)
    report.raise_failures()
    if not report.lines:
        echo_message("No course is running on that date: name one with --course to score it anyway.")


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option(
    "--check-all",
    is_flag=True,
    help=f"Check the latest statements of every course now. Otherwise {STATUS_CHECK_COUNT} courses are checked, "
    "and the others show their last check.",
)
def show_status_command(as_json: bool, check_all: bool) -> None:
    """Show the health of sources, courses and jobs."""
    health = load_cached_health_report(open_database(), None if check_all else STATUS_CHECK_COUNT)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(health)))
        return
    click.echo(f"{health.statements:,} statements stored, {health.set_aside:,} set aside.")
    for target in health.paused:
        click.echo(f"Paused: {target}.")
    click.echo()
    header = ("Source", "State", "Credentials", "Statements", "Latest", "Set aside", "Problem")
    print_table(header, map(_build_source_row, health.sources), "No sources: `forewarn source add NAME` makes one.")
    click.echo()
    columns = ("Course", "State", "Roster", "Latest statement", "Matched", "Latest file", "Latest run", "Problem")
    empty_message = "No courses: import one, or open Forewarn from a course in the LMS."
    print_table(columns, map(_build_course_row, health.courses), empty_message)
    if not check_all and len(health.courses) > STATUS_CHECK_COUNT:
        click.echo(f"Latest statement and Matched are new for {STATUS_CHECK_COUNT} courses: --check-all renews all.")
    for job in health.jobs:
        if job.error:
            click.echo(f"The {job.name} job failed. {job.error}")


def _build_source_row(source: SourceHealth) -> tuple[object, ...]:
    credentials = "yes" if source.has_credentials else "no"
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in list(source.set_aside.items())[:3]) or None
    state, statement_count = source.state.replace("_", " "), f"{source.statements:,}"
    return source.name, state, credentials, statement_count, source.last_statement_at, reasons, source.problem


def _build_course_row(course: CourseHealth) -> tuple[object, ...]:
    match_rate = None if course.matched_share is None else f"{course.matched_share:.0%}"
    warning = f"{format_reason(course.warning, NullTranslations())}." if course.warning else None
    problems = " ".join(filter(None, (course.problem, warning, course.roster_error, course.gradebook_error))) or None
    ingestion = course.last_statement_at if course.checked_at else "not checked", match_rate, course.last_file_at
    return course.key, course.state, course.roster, *ingestion, course.last_run, problems
