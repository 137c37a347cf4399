"""Collects what is known about a Moodle site's courses and their modules, for splitting its log."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import polars as pl

from forewarn.db.courses.catalog import StoredCourse, list_courses
from forewarn.db.courses.gradebooks import load_encrypted_tokens
from forewarn.db.courses.records import load_roster
from forewarn.db.courses.setup import load_known_assessments
from forewarn.db.database import Connection, Database
from forewarn.errors import ForewarnError
from forewarn.files.moodle_site_log import SiteCatalog
from forewarn.files.report import format_names
from forewarn.integrations.course_urls import list_lms_courses
from forewarn.integrations.moodle.modules import fetch_module_ids
from forewarn.services.sync.connections import load_site_registry
from forewarn.settings import Settings

SITE_HINT = "pass --site"  # the console replaces it with the name of its field
_ID_PATTERN = "[0-9]{1,9}"


def list_courses_by_site(database: Database) -> dict[str, list[StoredCourse]]:
    courses_by_site = defaultdict(list)
    for course in database.run_read(list_courses):
        for site in {lms_course.site for lms_course in list_lms_courses(course.settings, "moodle")}:
            courses_by_site[site].append(course)
    return dict(sorted(courses_by_site.items()))


def select_site(database: Database, site: str | None) -> tuple[str, list[StoredCourse]]:
    """A log does not name its site, so `site` is optional only if all Moodle courses are on one."""
    if not (courses_by_site := list_courses_by_site(database)):
        raise ForewarnError(
            "No course has a Moodle course page among its activities: connect the site and select its courses first."
        )
    site = site.rstrip("/") if site else next(iter(courses_by_site)) if len(courses_by_site) == 1 else None
    if site not in courses_by_site:
        raise ForewarnError(f"Say which site the log is from: {SITE_HINT} ({format_names(courses_by_site)}).")
    return site, courses_by_site[site]


def load_site_catalog(
    settings: Settings, database: Database, site: str, courses: Sequence[StoredCourse]
) -> tuple[SiteCatalog, list[str]]:
    """Also returns notes for the user. The site's own answer outranks the stored assessments."""
    course_keys: dict[int, list[str]] = defaultdict(list)
    stored_courses: dict[int, set[int]] = defaultdict(set)
    enrolments = []
    for course in courses:
        lms_courses = list_lms_courses(course.settings, "moodle")
        course_ids = {int(row.id) for row in lms_courses if row.site == site and re.fullmatch(_ID_PATTERN, row.id)}
        module_ids, user_ids = database.run_read(_load_course_ids, course, site)
        for course_id in course_ids:
            course_keys[course_id].append(course.settings.key)
            enrolments.append(user_ids.to_frame("user").select(pl.lit(course_id, pl.UInt32).alias("course"), "user"))
            for module_id in module_ids:
                stored_courses[module_id].add(course_id)
    listed_modules, notes = _fetch_listed_modules(settings, database, site, course_keys)
    module_courses = {
        module_id: min(course_ids)
        for module_id, course_ids in stored_courses.items()
        if len({tuple(course_keys[course_id]) for course_id in course_ids}) == 1
    }
    module_courses |= {module_id: course_id for course_id, ids in listed_modules.items() for module_id in ids}
    no_enrolments = pl.DataFrame(schema={"course": pl.UInt32, "user": pl.UInt32})
    return SiteCatalog(course_keys, module_courses, listed_modules, pl.concat([no_enrolments, *enrolments])), notes


def _load_course_ids(connection: Connection, course: StoredCourse, site: str) -> tuple[list[int], pl.Series]:
    """Returns the module ids of the course's assessments, and the roster keys that may be user ids."""
    pattern = re.compile(rf"{re.escape(site)}/mod/\w+/view\.php\?id=({_ID_PATTERN})")
    matches = map(pattern.fullmatch, load_known_assessments(connection, course)["assessment"])
    user_ids = load_roster(connection, course)["learner"].cast(pl.UInt32, strict=False).drop_nulls()
    return [int(match[1]) for match in matches if match], user_ids


def _fetch_listed_modules(
    settings: Settings, database: Database, site: str, course_ids: Collection[int]
) -> tuple[dict[int, list[int]], list[str]]:
    if site not in database.run_read(load_encrypted_tokens):
        return {}, []
    try:
        modules = fetch_module_ids(load_site_registry(settings, database).get_site("moodle", site), course_ids)
    except ForewarnError as error:
        return {}, [f"The site did not list its courses' activities. {error}"]
    if unlisted_count := len(course_ids) - len(modules):
        return modules, [
            f"Courses whose activities the site did not list (core_course_get_contents): {unlisted_count:,}."
        ]
    return modules, []
