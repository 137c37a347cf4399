"""`forewarn lms`: connects an LMS with a token, and selects the courses to follow there."""

from collections import Counter
from typing import Any

import click

from forewarn.cli.feed import connect_site_command, disconnect_site_command
from forewarn.cli.shared import CommandGroup, compose_decorators, echo_message, open_database, print_table
from forewarn.errors import ForewarnError
from forewarn.settings import load_settings
lazy from forewarn.integrations.check_types import FEATURES
lazy from forewarn.integrations.lms_types import Selection
lazy from forewarn.services.scoring.job import rescore_due_courses
lazy from forewarn.services.sync import activity_schedule, connection_checks, discovery, gradebook_sites
lazy from forewarn.services.sync.gradebook_status import load_connection_statuses

manage_lms = CommandGroup("lms", help="Follow the courses of a Moodle or Canvas site with one token.")
manage_lms.add_command(connect_site_command)
manage_lms.add_command(disconnect_site_command)

_selection_options = compose_decorators(
    click.option(
        "--category", "category_ids", multiple=True, metavar="ID", help="A Moodle category, with those below."
    ),
    click.option("--account", "account_ids", multiple=True, metavar="ID", help="A Canvas account, with those below."),
    click.option("--term", "term_ids", multiple=True, metavar="ID", help="A Canvas term."),
    click.option("--timezone", default="", metavar="ZONE", help="The courses' time zone, if not the LMS's."),
)


@manage_lms.register_command("check SITE")
def check_connection_command(site: str) -> None:
    """Test the token for SITE against each function, capability or permission that Forewarn uses."""
    result = connection_checks.check_connection(load_settings(), open_database(), site)
    if result.error:
        raise ForewarnError(result.error)
    rows = [
        (state, row.name, ", ".join(row.features), "optional" if row.is_optional else "required", row.purpose)
        for state, requirements in (("ok", result.granted), ("untested", result.untested), ("missing", result.missing))
        for row in requirements
    ]
    print_table(("Result", "Name", "Used by", "Need", "Purpose"), rows)
    echo_message(result.note)
    if problem := connection_checks.describe_problem(result, FEATURES):
        raise ForewarnError(problem)


@manage_lms.register_command("scopes SITE")
def list_scopes_command(site: str) -> None:
    """List the categories, or the terms and accounts, that can be selected at SITE."""
    scopes = discovery.fetch_scopes(load_settings(), open_database(), site)
    print_table(("Kind", "Id", "Name"), scopes, "The token's user can see none.")


@manage_lms.register_command("preview SITE")
@_selection_options
def preview_selection_command(site: str, **selection: Any) -> None:
    """Show the courses that a selection covers. Only the running ones would be synced."""
    rows = [
        (listing.id, course.title, course.start, course.end, ", ".join(course.unconfirmed), status, existing_key)
        for listing, course, status, existing_key in discovery.preview_selection(
            load_settings(), open_database(), site, Selection(**selection)
        )
    ]
    print_table(("Id", "Title", "Start", "End", "Guessed", "Status", "Already set up as"), rows, "No courses.")


@manage_lms.register_command("select SITE")
@_selection_options
def save_selection_command(site: str, **selection: Any) -> None:
    """Follow these courses every night. This replaces the earlier selection for SITE."""
    rows = discovery.save_selection(load_settings(), open_database(), site, Selection(**selection))
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(row.status for row in rows).most_common())
    echo_message(f"Courses: {counts or 'none'}. The server now syncs the running ones, as `forewarn lms sync` does.")


@manage_lms.register_command("deselect SITE")
def clear_selection_command(site: str) -> None:
    """Stop following the courses, rosters and teachers of SITE. The courses stay, and their marks are still pulled."""
    discovery.clear_selection(load_settings(), open_database(), site)
    echo_message(f"No course of {site} is selected now.")


@manage_lms.register_command("sync")
def sync_courses_command() -> None:
    """List the selected courses, sync every running course, and score those that changed."""
    settings, database = load_settings(), open_database()
    report = gradebook_sites.sync_all_courses(settings, database)
    errors = [*report.errors, *activity_schedule.pull_all_activity(settings, database)]
    for line in (*errors, f"Courses synced: {report.synced_count:,}.", *rescore_due_courses(settings, database)):
        echo_message(line)
    if errors:
        raise ForewarnError(f"Syncs that failed: {len(errors):,}. The causes are listed above.")


@manage_lms.register_command("list")
def list_connections_command() -> None:
    """Show each connection, and the progress of its sync."""
    rows = [
        (
            row.site,
            row.kind,
            row.discovered_at,
            status.synced_count,
            status.waiting_count,
            len(status.errors),
            row.discovery_error,
        )
        for status in load_connection_statuses(open_database())
        for row in [status.connection]
    ]
    header = ("Site", "Kind", "Last listed", "Synced", "Waiting", "Failed", "Problem")
    print_table(header, rows, "No site has a token: add one with `forewarn lms connect SITE`.")
