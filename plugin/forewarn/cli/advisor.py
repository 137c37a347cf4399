"""`forewarn advisor`: advisors and their caseloads."""

from pathlib import Path

import click

from forewarn.cli import shared
from forewarn.cli.shared import CommandGroup, echo_message, open_database, print_table
lazy from forewarn.cli.audit import get_cli_actor
lazy from forewarn.files.caseloads import read_caseload_file
lazy from forewarn.services.advising import advisors, caseload_import

manage_advisors = CommandGroup(
    "advisor", help="Manage advisors and their caseloads. ADVISOR is an LMS user id, or an address that you gave."
)

_platform_option = click.option(
    "--platform", "platform_name", metavar="NAME", help="The advisors' LMS, if several are registered."
)
_group_options = shared.compose_decorators(
    shared.course_option,
    click.option("--group", default="", metavar="NAME", help="A Moodle group or Canvas section. Default: everyone."),
)


@manage_advisors.register_command("add USER_ID")
@click.option("--name", "full_name", default="", help="Default: the name in their first launch.")
@click.option("--email", default="", help="For referrals and replies, and to name them in caseload files.")
@_platform_option
def add_advisor_command(user_id: str, full_name: str, email: str, platform_name: str | None) -> None:
    """Add or update an advisor. USER_ID is the number in the address of their LMS profile."""
    advisor = advisors.add_advisor(open_database(), user_id, full_name, email, platform_name)
    echo_message(f"Saved {advisor.display_name}.")


@manage_advisors.register_command("remove ADVISOR")
def remove_advisor_command(advisor: str) -> None:
    """End an advisor's access at once. Their notes stay with the students."""
    database = open_database()
    advisors.remove_advisor(database, advisors.get_advisor(database, advisor).id)
    echo_message(f"Removed {advisor}.")


@manage_advisors.register_command("list")
def list_advisors_command() -> None:
    """Show the advisors, the sizes of their caseloads, and their groups."""
    overview = advisors.load_overview(open_database())
    rows = []
    for advisor in overview.advisors:
        groups = [
            f"{overview.courses[group.course_id].settings.key}: {group.section or 'everyone'}"
            for group in overview.groups
            if group.advisor_id == advisor.id
        ]
        student_count = overview.student_counts.get(advisor.id, 0)
        rows.append(
            (advisor.user_id, advisor.name, advisor.email, student_count, "; ".join(groups), advisor.signed_in_at)
        )
    header = ("LMS user id", "Name", "Email", "Students", "Groups", "Last launch")
    print_table(header, rows, "No advisors: `forewarn advisor import FILE` adds them.")


@manage_advisors.command("import")
@click.argument("path", metavar="FILE", type=shared.EXISTING_FILE)
@click.option("--add", "keeps_existing", is_flag=True, help="Keep the assignments of earlier files, and add these.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and save nothing.")
@_platform_option
@shared.encoding_option
def import_caseloads_command(
    path: Path, keeps_existing: bool, dry_run: bool, platform_name: str | None, encoding: str
) -> None:
    """Replace the caseloads of earlier files by those in a CSV, XLSX or ODS file.

    Each row has a `student` (student number, email address or roster key) and an `advisor_lms_id`, with an optional
    `advisor_name` and `advisor_email`. For an existing advisor, `advisor_email` is enough.
    """
    database = open_database()
    request = caseload_import.ImportRequest(read_caseload_file(path, encoding), keeps_existing, platform_name)
    if dry_run:
        plan = caseload_import.preview_caseloads(database, request)
    else:
        plan = caseload_import.import_caseloads(database, request, path.name, get_cli_actor().key)
    rows = [(row.user_id, row.name, "yes" if row.is_new else "no", *row[3:]) for row in plan.list_changes()]
    print_table(("LMS user id", "Advisor", "New", "Students", "Added", "Removed"), rows)
    for message in (*request.file.notes, *plan.problems):
        echo_message(message)
    outcome = "Nothing was saved." if dry_run else "`forewarn advisor undo` takes back the newest import."
    echo_message(f"Rows matched: {plan.matched_count:,}. Rows left out: {len(plan.problems):,}. {outcome}")


@manage_advisors.register_command("undo")
def undo_import_command() -> None:
    """Restore the caseloads as they were before the newest import."""
    echo_message(f"Undid the import of {caseload_import.undo_import(open_database())}.")


@manage_advisors.register_command("assign ADVISOR")
@_group_options
@click.option("--hide-course", is_flag=True, help="The course only holds the groups: leave it off advisors' pages.")
def assign_group_command(advisor: str, course_key: str, group: str, hide_course: bool) -> None:
    """Add an LMS group to a caseload. Its members follow the course's roster at every sync."""
    database = open_database()
    advisors.assign_group(database, advisors.get_advisor(database, advisor).id, course_key, group, hide_course)
    echo_message("Assigned.")


@manage_advisors.register_command("unassign ADVISOR")
@_group_options
def unassign_group_command(advisor: str, course_key: str, group: str) -> None:
    """Remove an LMS group from a caseload."""
    database = open_database()
    advisors.unassign_group(database, advisors.get_advisor(database, advisor).id, course_key, group)
    echo_message("Unassigned.")
