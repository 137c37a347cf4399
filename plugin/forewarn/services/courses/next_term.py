"""Applies the previous term's choices to a course as its assessments appear, and reverts them on request."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from forewarn.common.http import BACKGROUND_TIMEOUT_SECONDS, HttpSession
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, list_courses
from forewarn.db.courses.lineages import InheritedChoice, list_unchecked_course_ids, load_lineage, update_lineage
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError
from forewarn.integrations.canvas.client import CanvasClient
from forewarn.integrations.canvas.copies import fetch_source_course_ids
from forewarn.integrations.course_urls import list_lms_courses
from forewarn.services.courses.choices import Choices, load_choices, save_choices
from forewarn.services.courses.copy import compute_inheritable_choices
from forewarn.services.courses.recognition import PreviousTerm, is_earlier_term, recognise_previous_term
from forewarn.services.courses.validation import lock_course_settings
from forewarn.services.sync.connections import load_site_registry
from forewarn.services.transactions import with_read_transaction
from forewarn.settings import Settings

log = logging.getLogger(__name__)

RECHECK_INTERVAL = timedelta(hours=6)  # statements add assessments without marking the course as changed


class Inheritance(NamedTuple):
    previous_term: PreviousTerm
    is_undone: bool
    choices: Choices  # those that still have the inherited value


def continue_due_courses(settings: Settings, database: Database) -> None:
    """One course's failure does not stop the others."""
    now = datetime.now(UTC)
    with database.begin_read() as connection:
        unchecked_ids = list_unchecked_course_ids(connection, now - RECHECK_INTERVAL)
        courses = list_courses(connection) if unchecked_ids else []
    for course in courses:
        if course.id in unchecked_ids:
            database.run_write(update_lineage, course.id, checked_at=now)
            try:
                if not course.settings.is_finished(course.settings.to_local_date(now)):
                    _pull_copy_sources(settings, database, course, courses)
                    _continue_course(database, course, courses)
            except Exception:
                log.exception("The previous term of course %d was not applied.", course.id)


def _pull_copy_sources(
    settings: Settings, database: Database, course: StoredCourse, courses: Sequence[StoredCourse]
) -> None:
    """Asks Canvas once, if an earlier course exists. Moodle reports a copy only in a launch."""
    lms_courses = list_lms_courses(course.settings, "canvas")
    if not lms_courses or not any(is_earlier_term(other, course) for other in courses):
        return
    if database.run_read(load_lineage, course.id).copied_from is not None:
        return
    sites, lms_course = load_site_registry(settings, database), lms_courses[0]
    if lms_course in sites.list_connected_courses(course):
        try:
            with HttpSession(BACKGROUND_TIMEOUT_SECONDS) as session:
                client = CanvasClient(session, lms_course.site, sites.get_site("canvas", lms_course.site).token)
                urls = [replace(lms_course, id=key).url for key in fetch_source_course_ids(client, lms_course.id)]
            database.run_write(update_lineage, course.id, copied_from=urls)
        except ForewarnError as error:
            log.warning("The source of course %d was not read. %s", course.id, error)


def _continue_course(database: Database, course: StoredCourse, courses: Sequence[StoredCourse]) -> None:
    with database.begin_read() as connection:
        lineage = load_lineage(connection, course.id)
        if lineage.previous_id:
            previous = PreviousTerm(get_course_by_id(connection, lineage.previous_id), lineage.is_guess)
        elif recognised := recognise_previous_term(connection, course, lineage.copied_from or (), courses):
            previous = recognised
        else:
            return
        inheritable = compute_inheritable_choices(connection, previous.course, course)
    with lock_course_settings(database) as connection:
        # Read again under the lock, since staff may have edited the course or pressed Undo meanwhile.
        course, lineage = get_course_by_id(connection, course.id), load_lineage(connection, course.id)
        if lineage.is_undone:
            return
        own_choices, known_paths = load_choices(connection, course), {choice.path for choice in lineage.choices}
        new_choices = [
            InheritedChoice(path, None if _conflicts_with_choices(path, value, own_choices) else value)
            for path, value in inheritable.items()
            if path not in known_paths
        ]
        save_choices(connection, course, {row.path: row.value for row in new_choices if row.value is not None})
        choices = msgspec.to_builtins([*lineage.choices, *new_choices])
        update_lineage(
            connection, course.id, previous_id=previous.course.id, is_guess=previous.is_guess, choices=choices
        )


def _conflicts_with_choices(path: tuple[str, ...], value: object, own_choices: Choices) -> bool:
    """A course's target must be an assessment that it counts."""
    match path, value:
        case ("target",), {"assessment": str(key)} if ("assessment", key, "counted") in own_choices:
            return True
        case ("assessment", key, "counted"), _ if own_choices.get(("target",), {}).get("assessment") == key:
            return True
    return path in own_choices


def query_inheritance(connection: Connection, course_id: int) -> Inheritance | None:
    lineage = load_lineage(connection, course_id)
    if not lineage.previous_id:
        return None
    current = load_choices(connection, get_course_by_id(connection, course_id))
    choices = {row.path: row.value for row in lineage.choices if row.path in current and current[row.path] == row.value}
    previous = PreviousTerm(get_course_by_id(connection, lineage.previous_id), lineage.is_guess)
    return Inheritance(previous, lineage.is_undone, choices)


load_inheritance = with_read_transaction(query_inheritance)


def undo_inheritance(database: Database, course_id: int) -> None:
    """Keeps the choices that staff have edited since, and stops inheriting."""
    with lock_course_settings(database) as connection:
        if inheritance := query_inheritance(connection, course_id):
            save_choices(connection, get_course_by_id(connection, course_id), dict.fromkeys(inheritance.choices))
            update_lineage(connection, course_id, is_undone=True, choices=[])


def restore_inheritance(database: Database, course_id: int) -> None:
    with database.begin_write() as connection:
        update_lineage(connection, course_id, is_undone=False)
        course = get_course_by_id(connection, course_id)
    _continue_course(database, course, courses=())
