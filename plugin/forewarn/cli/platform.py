"""`forewarn platform`: the LMSs that may launch Forewarn."""

import json
from typing import Any

import click

from forewarn.cli.shared import CommandGroup, compose_decorators, course_option, echo_message, open_database
from forewarn.settings import load_settings
lazy from forewarn.db.lti.platforms import PlatformKind
lazy from forewarn.integrations.lti import configuration, keys, urls
lazy from forewarn.services.courses.links import set_staff_status
lazy from forewarn.services.lti import platforms, registration
lazy from forewarn.services.lti.courses import link_course
lazy from forewarn.services.lti.diagnostics import diagnose_platform
lazy from forewarn.services.lti.overview import LinkedCourse, list_platform_overviews
lazy from forewarn.services.lti.roles import set_confirmed_instructor
lazy from forewarn.services.student_page.settings import is_student_page_enabled, set_student_page_enabled
lazy from forewarn.services.sync.roster import sync_roster

url_option = click.option("--url", required=True, help="The LMS's address, as staff browse it.")
timezone_option = click.option("--timezone", help="For the courses that launches create, such as Europe/Dublin.")
registration_options = compose_decorators(
    click.option("--deployment", "deployments", multiple=True, metavar="ID", help="Repeatable. Canvas needs none."),
    timezone_option,
    click.option(
        "--origin", "other_origins", multiple=True, metavar="URL", help="Another address of the same LMS. Repeatable."
    ),
)
endpoint_options = compose_decorators(*map(click.option, ("--auth-url", "--token-url", "--jwks-url")))

manage_platforms = CommandGroup("platform", help="Register an LMS, and look after its courses' links and rosters.")


@manage_platforms.register_command("invite NAME")
@click.option("--lms", "kind", type=click.Choice(["moodle", "canvas"]), required=True)
@url_option
@timezone_option
def invite_platform_command(name: str, kind: PlatformKind, url: str, timezone: str | None) -> None:
    """Print a one-time address with which an LMS registers itself."""
    click.echo(registration.create_invitation(load_settings(), open_database(), name, kind, url, timezone or ""))
    echo_message(f"Paste this into {kind.title()}. It works once, within {registration.INVITATION_TTL.days} days.")


@manage_platforms.register_command("add NAME")
@click.option("--lms", "kind", type=click.Choice(["moodle", "canvas", "other"]), required=True)
@url_option
@click.option("--client-id", required=True)
@registration_options
@click.option("--self-hosted", is_flag=True, help="A Canvas that is not in Instructure's cloud.")
@click.option("--issuer", help="This and the three addresses below are known for Moodle and Canvas.")
@endpoint_options
def add_platform_command(deployments: tuple[str, ...], **fields: Any) -> None:
    """Register an LMS by hand."""
    platform = platforms.add_platform(open_database(), platforms.build_platform(**fields), deployments)
    echo_message(f"Added. Try it with `forewarn platform check {platform.settings.name}`.")


@manage_platforms.register_command("set NAME")
@registration_options
@endpoint_options
@click.option(
    "--administrators/--no-administrators",
    "admits_administrators",
    default=None,
    help="Let in the LMS's administrators who do not teach the course.",
)
@click.option(
    "--usernames/--no-usernames", "sends_usernames", default=None, help="Moodle's statements name people by username."
)
def update_platform_command(name: str, **fields: Any) -> None:
    """Change a registration. Deployments and origins replace those that it had."""
    changes = {key: value for key, value in fields.items() if value not in (None, ())}
    platforms.reconfigure_platform(open_database(), name, **changes)
    echo_message("Changed.")


@manage_platforms.register_command("list")
def list_platforms_command() -> None:
    """Show each registration with its courses."""
    overviews = list_platform_overviews(open_database())
    for overview in overviews:
        settings = overview.platform
        note = " (new ones are accepted)" if settings.learns_deployments else ""
        click.echo(f"{settings.name}: {settings.kind} at {', '.join(urls.list_platform_origins(settings))}")
        click.echo(f"  issuer {settings.issuer}, client id {settings.client_id}")
        click.echo(f"  deployments: {', '.join(overview.deployments) or 'none'}{note}")
        for course in overview.courses:
            click.echo(f"  course {course.key} (context {course.context}): {_format_roster_status(course)}")
    if not overviews:
        echo_message("No LMS is registered: start with `forewarn platform invite`.")


@manage_platforms.register_command("remove NAME")
def remove_platform_command(name: str) -> None:
    """Stop an LMS's launches, sessions and roster syncs. Its courses stay."""
    platforms.remove_platform(open_database(), name)
    echo_message(f"Removed {name}. Delete the tool in the LMS too.")


@manage_platforms.register_command("link NAME CONTEXT")
@course_option
@click.option("--deployment", metavar="ID", help="Needed only where another LMS has several.")
def link_course_command(name: str, context: str, course_key: str, deployment: str | None) -> None:
    """Make launches from the LMS's course CONTEXT open an existing course."""
    link_course(open_database(), name, context, course_key, deployment)
    echo_message(f"Context {context} of {name} now opens {course_key}.")


@manage_platforms.register_command("check NAME")
def check_platform_command(name: str) -> None:
    """Try the LMS's keys, clock, token and roster, and explain what fails."""
    results = diagnose_platform(load_settings(), open_database(), name)
    for result in results:
        click.echo(f"{'ok    ' if result.is_ok else 'FAILED'} {result.check_name}: {result.message}")
    if failed_checks := [result.check_name for result in results if not result.is_ok]:
        raise click.ClickException(f"{name} needs attention ({', '.join(failed_checks)}): follow the advice above.")


@manage_platforms.register_command("sync")
@course_option
def sync_roster_command(course_key: str) -> None:
    """Fetch a course's roster from its LMS now."""
    report = sync_roster(load_settings(), open_database(), course_key)
    click.echo(f"{course_key}: {report.student_count} students, {report.joined_count} joined, {report.left_count} left")


@manage_platforms.register_command("staff LEARNER")
@course_option
@click.option("--undo", is_flag=True, help="Count them as a student again.")
def mark_staff_command(learner: str, course_key: str, undo: bool) -> None:
    """Leave out a member of staff whom the LMS lists as a learner."""
    set_staff_status(open_database(), course_key, learner, is_staff=not undo)
    echo_message(f"{learner} now counts as {'a student' if undo else 'staff'} in {course_key}.")


@manage_platforms.register_command("instructor USER_ID")
@course_option
@click.option("--undo", is_flag=True, help="Withdraw the confirmation, and end their sessions.")
def confirm_instructor_command(user_id: str, course_key: str, undo: bool) -> None:
    """Confirm an instructor whose role Moodle does not report."""
    set_confirmed_instructor(open_database(), course_key, user_id, is_confirmed=not undo)
    role = "an assistant" if undo else "an instructor"
    echo_message(f"Unless Moodle reports their role, {user_id} is now {role} in {course_key}.")


@manage_platforms.register_command("canvas-json")
def print_canvas_json_command() -> None:
    """Print the configuration for a Canvas developer key."""
    tool_url, admits_students = urls.require_public_url(load_settings()), is_student_page_enabled(open_database())
    click.echo(json.dumps(configuration.build_canvas_configuration(tool_url, admits_students), indent=2))


@manage_platforms.register_command("student-page")
@click.argument("state", type=click.Choice(["on", "off"]), required=False)
def set_student_page_command(state: str | None) -> None:
    """Turn the students' own page on or off in all courses, or show which it is.

    It shows a student their activity, missing work and next due dates, the staff's names and email addresses, and a
    button that puts them on the work list. It is off by default.
    """
    database = open_database()
    if state:
        set_student_page_enabled(database, state == "on")
    click.echo("on" if is_student_page_enabled(database) else "off")
    if state == "on":
        echo_message(
            "Students need a link. In Moodle, add Forewarn to each course as a visible activity. In Canvas, paste the "
            "output of `forewarn platform canvas-json` into the developer key, or invite Canvas again."
        )


@manage_platforms.register_command("public-key")
def print_public_key_command() -> None:
    """Print Forewarn's public key, for an LMS that cannot fetch it."""
    click.echo(keys.load_current_key(load_settings()).public_pem, nl=False)


@manage_platforms.register_command("rotate-key")
def rotate_key_command() -> None:
    """Withdraw Forewarn's signing key, and start to use the next one."""
    open_database()  # for the audit log
    key_id = keys.rotate_key(load_settings()).jwk["kid"]
    echo_message(f"Now signing with key {key_id}. An LMS with a pasted key needs `forewarn platform public-key`.")


def _format_roster_status(course: LinkedCourse) -> str:
    if not course.sync:
        return "roster not from the LMS"
    synced = f"roster synced {course.sync.synced_at:%Y-%m-%d %H:%M} UTC" if course.sync.synced_at else "no roster yet"
    return f"{synced}. {course.sync.error}" if course.sync.error else synced
