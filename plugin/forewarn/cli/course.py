"""`forewarn course`: courses' settings, calendars, assessments and links."""

from collections import Counter
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import click
import msgspec
lazy import tomli_w

from forewarn.cli import shared
from forewarn.cli.audit import get_cli_actor
from forewarn.cli.shared import CommandGroup, echo_message, open_database, print_table
from forewarn.course import Target
lazy from forewarn.files.datetimes import DateHints
lazy from forewarn.services.courses import links, queries, settings
lazy from forewarn.services.courses.assessments import adjust_assessments, list_assessments
lazy from forewarn.services.courses.bulk import build_plans_from_file
lazy from forewarn.services.courses.calendars import list_calendars_with_counts, remove_calendar, save_calendar
lazy from forewarn.services.courses.validation import parse_break
lazy from forewarn.services.imports.entries import import_course_plans

MAX_LISTED_ACTIVITIES = 200

term_options = shared.compose_decorators(
    click.option("--start", type=shared.DATE_TYPE, help="The first day."),
    click.option("--end", type=shared.DATE_TYPE, help="The last day."),
    click.option("--timezone", help="Such as Europe/Dublin."),
    click.option("--break", "breaks", multiple=True, metavar="FIRST..LAST", help="Repeatable; '' for none."),
)

settings_options = shared.compose_decorators(
    term_options,
    click.option("--title"),
    click.option("--series", help="The same for every term of one course."),
    click.option("--pass-mark", type=click.FloatRange(0, 100), metavar="PERCENT"),
    click.option("--expected-failure-rate", metavar="PERCENT", help="Who usually fail or withdraw; '' for the site's."),
    click.option("--activity", "activities", multiple=True, metavar="IRI", help="Repeatable; '' for none."),
    click.option("--account-home", "account_homes", multiple=True, metavar="URL", help="Repeatable; '' for none."),
    click.option("--calendar", metavar="NAME", help="Take and follow its dates; '' to stop following."),
    click.option("--copy-from", metavar="KEY", help="Take an earlier term's series, pass mark and assessments."),
)

manage_calendars = CommandGroup("calendar", help="Keep a term's dates once, for all the courses that follow it.")
manage_courses = CommandGroup("course", commands=[manage_calendars], help="Set courses up, and link their statements.")


def parse_settings_options(options: dict[str, Any]) -> dict[str, Any]:
    """Converts the options that were passed to `Course` fields. A repeatable option replaces the whole list."""
    settings = {name: value for name, value in options.items() if value not in (None, ())}
    if "breaks" in settings:
        settings["breaks"] = [parse_break(text) for text in settings["breaks"] if text]
    if (rate := settings.get("expected_failure_rate")) is not None:
        settings["expected_failure_rate"] = click.FLOAT(rate.removesuffix("%")) if rate else None
    return settings


@manage_calendars.register_command("add NAME")
@term_options
def add_calendar_command(name: str, **options: Any) -> None:
    """Add a calendar. It needs --start, --end and --timezone."""
    if missing := [f"--{option}" for option in ("start", "end", "timezone") if not options[option]]:
        raise click.UsageError(f"Give {' and '.join(missing)} too.")
    save_calendar(open_database(), name, is_new=True, **parse_settings_options(options))
    echo_message("Added. A course follows it after `forewarn course set KEY --calendar NAME`.")


@manage_calendars.register_command("set NAME")
@term_options
def update_calendar_command(name: str, **options: Any) -> None:
    """Change a calendar, and with it its courses."""
    changed_count = save_calendar(open_database(), name, is_new=False, **parse_settings_options(options))
    echo_message(f"Saved. Courses that changed with it: {changed_count:,}.")


@manage_calendars.register_command("remove NAME")
def remove_calendar_command(name: str) -> None:
    """Remove a calendar. Its courses keep their dates."""
    remove_calendar(open_database(), name)
    echo_message(f"Removed {name}.")


@manage_calendars.register_command("list")
def list_calendars_command() -> None:
    """Show the calendars."""
    calendars, course_counts = list_calendars_with_counts(open_database())
    rows = []
    for calendar_id, name, term in calendars:
        breaks = ", ".join(f"{first}..{last}" for first, last in term.breaks)
        rows.append((name, term.start, term.end, term.timezone, breaks or None, course_counts[calendar_id]))
    header = ("Name", "Start", "End", "Time zone", "Breaks", "Courses")
    print_table(header, rows, "No calendars: `forewarn course calendar add NAME` adds one.")


@manage_courses.register_command("add KEY")
@settings_options
@click.option("--platform", metavar="NAME", help="The LMS that will supply its roster; needs --activity.")
def add_course_command(key: str, **options: Any) -> None:
    """Create a course. It needs --calendar, or --start, --end and --timezone."""
    _, plan = settings.create_course(open_database(), _build_change_request(key, options))
    echo_message(f"Created {key}. {plan.note}".strip())


@manage_courses.register_command("set KEY")
@settings_options
@click.option("--target", metavar="ASSESSMENT", help="Aim performance risk at it; '' for the whole course.")
@click.option("--mark", type=click.FloatRange(0, 100), metavar="PERCENT", help="The mark to reach on the target.")
def update_course_command(key: str, target: str | None, mark: float | None, **options: Any) -> None:
    """Change a course's settings. A repeatable option replaces the whole list."""
    if bool(target) != (mark is not None):
        raise click.UsageError("Give --target and --mark together.")
    request = _build_change_request(key, options)
    if target is not None:
        request.settings["target"] = Target(target, mark or 0) if target else None
    plan = settings.update_course(open_database(), request)
    echo_message(f"{key} is {plan.effect}. {plan.note}".strip())


@manage_courses.register_command("remove KEY")
def remove_course_command(key: str) -> None:
    """Remove a course that has nothing but its settings."""
    settings.remove_course(open_database(), key)
    echo_message(f"Removed {key}.")


@manage_courses.register_command("list")
def list_courses_command() -> None:
    """Show the courses."""
    courses = [stored.settings for stored in queries.list_courses(open_database())]
    rows = [
        (course.key, course.title, course.series, course.start, course.end, ", ".join(course.unconfirmed))
        for course in courses
    ]
    header = ("Key", "Title", "Series", "Start", "End", "Guessed")
    print_table(header, rows, "No courses: add one, or open Forewarn from a course in the LMS.")


@manage_courses.register_command("show KEY")
def show_course_command(key: str) -> None:
    """Print a course's settings, as course.toml holds them."""
    course = queries.get_course(open_database(), key).settings
    click.echo(tomli_w.dumps(msgspec.to_builtins(course, builtin_types=[date])), nl=False)


@manage_courses.register_command("bulk")
@click.argument("file", type=shared.EXISTING_FILE)
@shared.date_options
@shared.encoding_option
@click.option("--dry-run", is_flag=True, help="Say what would happen, and save nothing.")
def upsert_courses_command(file: Path, dry_run: bool, encoding: str, **hints: Any) -> None:
    """Create or change a course for each row of a CSV, XLSX or ODS file: all of them or none."""
    database = open_database()
    plans, notes = build_plans_from_file(database, file, DateHints(**hints), encoding)
    if not dry_run:
        import_course_plans(database, plans, file.name, get_cli_actor().key)
    rows = [
        (plan.after.settings.key, plan.effect, plan.after.settings.start, plan.after.settings.end, plan.note)
        for plan in plans
    ]
    print_table(("Key", "Effect", "Start", "End", "Note"), rows, "The file has no courses.")
    effects = Counter(plan.effect for plan in plans)
    notes.append(f"{'Not saved' if dry_run else 'Saved'}: {effects['new']} new, {effects['changed']} changed.")
    echo_message("\n".join(notes))


def _build_change_request(key: str, options: dict[str, Any]) -> settings.CourseChangeRequest:
    references = {name: options.pop(name, None) for name in ("calendar", "copy_from", "platform")}
    return settings.CourseChangeRequest(key, parse_settings_options(options), **references)


@manage_courses.register_command("assessments KEY")
def list_assessments_command(key: str) -> None:
    """Show a course's assessments, with those that statements have brought."""
    course, configs = list_assessments(open_database(), key)
    rows = []
    for values in (config.effective for config in configs.values()):
        usage = "not counted" if not values.counted else "optional" if values.optional else "required"
        numbers = (None if number is None else f"{number:g}" for number in (values.weight, values.max))
        due = values.due and values.due.astimezone(course.zone)
        rows.append((values.assessment, values.title, usage, due, *numbers))
    print_table(("Assessment", "Title", "Use", "Due", "Weight", "Max"), rows, "It has no assessments yet.")


@manage_courses.register_command("adjust KEY ASSESSMENT")
@click.option("--counted/--not-counted", default=None, help="One that is not counted is left out, with its scores.")
@click.option("--optional/--required", default=None, help="Missing an optional one raises no risk.")
@click.option("--title")
@click.option("--due", metavar="DATE[THH:MM]", help="In the course's time zone. A date alone is that day's end.")
@click.option("--weight", type=click.FloatRange(0))
@click.option("--max", type=click.FloatRange(0, min_open=True))
@click.option("--add", "is_new", is_flag=True, help="It is not known yet: add it.")
@click.option("--reset", is_flag=True, help="Clear all of its overrides.")
def adjust_assessment_command(key: str, assessment: str, is_new: bool, reset: bool, **options: Any) -> None:
    """Override the values that an assessment has from its files, gradebook or statements."""
    database, overrides = open_database(), {name: value for name, value in options.items() if value is not None}
    course, configs = list_assessments(database, key)
    if not is_new and assessment not in configs:
        raise click.ClickException(f"{key} has no assessment {assessment!r}: check the key, or pass --add.")
    if "due" in overrides:
        overrides["due"] = _parse_due_time(overrides["due"]).replace(tzinfo=course.zone)
    adjust_assessments(database, key, {assessment: None if reset else overrides})
    echo_message("Saved.")


def _parse_due_time(text: str) -> datetime:
    due: datetime = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"])(text)
    return due if ":" in text else datetime.combine(due, time(23, 59, 59))


@manage_courses.register_command("unmatched KEY")
@click.option("--all", "whole_course", is_flag=True, help="Of the whole course, not only its latest week.")
def list_unmatched_command(key: str, whole_course: bool) -> None:
    """Show the actors in a course's statements who match no learner on its roster."""
    actors = links.list_unmatched_actors(open_database(), key, whole_course)
    rows = [(account.home, account.name, count, last_at, account.learner) for account, count, last_at in actors]
    print_table(("Home", "Name", "Statements", "Latest", "Linked to"), rows, "There are no unmatched actors.")


@manage_courses.register_command("link-actor KEY HOME NAME")
@click.argument("learner", required=False)
@click.option("--staff", is_flag=True, help="The actor teaches the course, and is no learner.")
def link_actor_command(key: str, home: str, name: str, learner: str | None, staff: bool) -> None:
    """Say which LEARNER on the roster an actor is. The link holds in all of their courses."""
    if staff == bool(learner):
        raise click.UsageError("Give either a LEARNER or --staff.")
    if learner:
        links.link_actor(open_database(), key, home, name, learner)
    else:
        links.mark_account_as_staff(open_database(), key, home, name)
    echo_message(f"{name} is now {f'the learner {learner}' if learner else 'staff'}.")


@manage_courses.register_command("unlink-actor HOME NAME")
def unlink_actor_command(home: str, name: str) -> None:
    """Undo an actor's link."""
    links.unlink_actor(open_database(), home, name)
    echo_message(f"Unlinked {name}.")


@manage_courses.register_command("unclaimed")
@click.argument("containing", default="")
def list_unclaimed_command(containing: str) -> None:
    """Show the 200 largest activities that no course claims, or those CONTAINING some text."""
    activities = links.list_unclaimed_activities(open_database(), containing, MAX_LISTED_ACTIVITIES)
    rows = [(row.activity, row.place_count, "; ".join(row.example_titles)) for row in activities]
    print_table(("Activity", "Places", "Such as"), rows, "There are no unclaimed activities.")


@manage_courses.register_command("link-activity KEY")
@click.argument("activities", nargs=-1, required=True)
def link_activity_command(key: str, activities: tuple[str, ...]) -> None:
    """Add to the activities whose statements count for a course."""
    links.add_links(open_database(), key, activities)
    echo_message(f"Linked. Their statements, earlier ones too, now count for {key}.")
