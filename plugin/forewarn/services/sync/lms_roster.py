"""Applies an LMS's member list to a discovered course's roster."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from forewarn.common.staff import SECTION_SEPARATOR, split_sections
from forewarn.db.courses import lms_people
from forewarn.db.courses.catalog import StoredCourse, load_staff_keys
from forewarn.db.courses.datasets import CourseUpdate, get_active_batch_ids, save_course_updates
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.courses.lms_people import LmsStudent
from forewarn.db.courses.records import load_part
from forewarn.db.database import Connection, Database
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.privacy.tombstones import load_tombstones
from forewarn.errors import ForewarnError
from forewarn.integrations.course_urls import LmsCourse
from forewarn.integrations.lms_types import Member
from forewarn.integrations.lti.claims import sanitize_claim
from forewarn.records import SCHEMAS
from forewarn.services.imports.history import CourseHistory
from forewarn.services.imports.learner_matching import LearnerMatcher, reject_duplicate_matches
from forewarn.services.sync.roster_diff import MASS_REMOVAL_THRESHOLD, RosterRow, collect_enrolled_keys


def is_roster_synced(course: StoredCourse, lms_course: LmsCourse) -> bool:
    """False for a roster that was imported with the institution's own keys, to which a sync adds nobody."""
    homes = [home.rstrip("/") for home in course.settings.account_homes]
    return course.realm == lms_course.site or (lms_course.kind == "moodle" and lms_course.site in homes)


def apply_roster(
    database: Database,
    course: StoredCourse,
    lms_course: LmsCourse,
    members: Sequence[Member],
    fetch_member_ids: Callable[[], set[str]],
) -> None:
    """`fetch_member_ids` confirms absences, since a removal during pagination can skip another member."""
    with database.begin_read() as connection:
        roster, batch_ids = load_part(connection, course, "roster"), get_active_batch_ids(connection, course.id)
        previous, staff_keys = (
            lms_people.load_lms_students(connection, course.id),
            load_staff_keys(connection, course.id),
        )
        members_by_key = _index_members_by_key(connection, course, lms_course, roster, members)
        students = {key: member for key, member in members_by_key.items() if member.role == "student"}
        rows = {row["learner"]: row for row in roster.to_dicts()}
        unlisted_keys = {key for key in students.keys() - rows.keys() if students[key].is_active}
        join_times = CourseHistory(connection, course).load_join_times(unlisted_keys)
    now, absent_keys = datetime.now(UTC), set[str]()
    today = course.settings.to_local_date(now)
    # Enrolments expire after the course, which is not a withdrawal.
    if is_roster_synced(course, lms_course) and not (rows and course.settings.is_finished(today)):
        # After the first sync, a student whom the LMS has never listed was added by hand.
        enrolled = {
            key for key in collect_enrolled_keys(list(rows.values())) - staff_keys if key in previous or not previous
        }
        if absent_keys := enrolled - members_by_key.keys():
            user_ids = fetch_member_ids()
            absent_keys = {
                key for key in absent_keys if (previous[key].user_id if key in previous else key) not in user_ids
            }
        inactive_keys = {key for key in enrolled & students.keys() if not students[key].is_active}
        _reject_mass_removal(len(absent_keys | inactive_keys), len(enrolled))
        left_at = course.settings.get_day_start(today) - timedelta(seconds=1)  # off today's lists too
        rows |= {key: rows[key] | {"left": left_at} for key in absent_keys}
        rows |= _build_active_rows(rows, students, previous, now, join_times)
    records = previous | {key: previous[key]._replace(is_active=False) for key in absent_keys & previous.keys()}
    records |= {key: _build_record(students[key], previous.get(key)) for key in students.keys() & rows.keys()}

    def save_records(connection: Connection) -> None:
        lms_people.replace_lms_students(connection, course, {key: records[key] for key in records.keys() & rows.keys()})
        if course.realm == lms_course.site:  # an account links to one learner, so other realms must not claim it
            _link_member_accounts(connection, lms_course, {key: students[key] for key in students.keys() & rows.keys()})

    parts = {"roster": pl.DataFrame(list(rows.values()), SCHEMAS["roster"])}
    update = CourseUpdate(course.settings, parts, keep_settings=True, base_batch_ids=batch_ids)
    save_course_updates(database, [update], save_records)


def list_section_names(member: Member) -> tuple[str, ...]:
    names = {sanitize_claim(name).replace(SECTION_SEPARATOR.strip(), "/") for name in member.sections or ()}
    return tuple(sorted(names - {""}))


def _index_members_by_key(
    connection: Connection, course: StoredCourse, lms_course: LmsCourse, roster: pl.DataFrame, members: Sequence[Member]
) -> dict[str, Member]:
    """Omits erased students, whom the LMS may still list."""
    keys = {member.user_id: member.user_id for member in members} if is_roster_synced(course, lms_course) else {}
    if not keys or lms_course.kind == "canvas":
        # A launch keys Canvas's learners by their LTI id, and links their Canvas id to that key.
        people = [(member.user_id, member.name, member.number, member.login, member.email) for member in members]
        frame = pl.DataFrame(
            people, dict.fromkeys(("user", "name", "number", "login", "email"), pl.String), orient="row"
        )
        matches = reject_duplicate_matches(LearnerMatcher(connection, course, roster).match(frame))
        linked_keys = lms_people.load_linked_keys(connection, lms_course.site, keys)
        keys |= dict(matches.select("user", "learner").drop_nulls().iter_rows()) | linked_keys
    tombstones = load_tombstones(connection)
    members_by_key = {
        keys[member.user_id]: member
        for member in sorted(members, key=lambda member: member.is_active)
        if member.user_id in keys
        and not tombstones.has_account((lms_course.site, _get_account_name(lms_course, member)))
    }
    emails = {key: sanitize_claim(member.email) for key, member in members_by_key.items()}
    erased_keys = tombstones.find_matching_keys(course.realm, course.settings.account_homes, emails)
    return {key: member for key, member in members_by_key.items() if key not in erased_keys}


def _reject_mass_removal(removal_count: int, enrolled_count: int) -> None:
    if removal_count >= MASS_REMOVAL_THRESHOLD and removal_count > enrolled_count / 2:
        raise ForewarnError(
            f"The LMS no longer lists {removal_count} of the {enrolled_count} students as active, so nothing was "
            "changed: check the token's permissions and the course's end date, or import a roster without them."
        )


def _build_active_rows(
    rows: Mapping[str, RosterRow],
    students: Mapping[str, Member],
    previous: Mapping[str, LmsStudent],
    now: datetime,
    join_times: Mapping[str, datetime | None],
) -> dict[str, RosterRow]:
    """Retains a section or a leave date that was set by hand."""
    lms_sections = {name for member in students.values() for name in split_sections(_format_sections(member))}
    # An LMS's member list has no join date. Members in the first sync count as enrolled from the course's start.
    empty_row: RosterRow = dict.fromkeys(SCHEMAS["roster"])
    updated = {}
    for key, member in sorted(students.items()):
        if not member.is_active:
            continue
        record = previous.get(key)
        # A student with a `record` but no row was removed by an import, and has not just joined.
        row = rows.get(key) or empty_row | {"joined": join_times.get(key, now if rows and not record else None)}
        fields = {"learner": key, "name": sanitize_claim(member.name), "email": sanitize_claim(member.email)}
        row = updated[key] = row | {name: value for name, value in fields.items() if value}
        is_lms_section = (
            row["section"] == record.section if record else lms_sections >= {*split_sections(row["section"])}
        )
        if member.sections is not None and (is_lms_section or not row["section"]):
            row["section"] = _format_sections(member)
        if not (record and record.is_active):
            row["left"] = None
    return updated


def _build_record(member: Member, previous: LmsStudent | None) -> LmsStudent:
    is_section_applied = member.is_active and member.sections is not None
    section = _format_sections(member) if is_section_applied else previous.section if previous else None
    return LmsStudent(member.user_id, sanitize_claim(member.number) or None, section, member.is_active)


def _format_sections(member: Member) -> str | None:
    return SECTION_SEPARATOR.join(list_section_names(member)) or None


def _get_account_name(lms_course: LmsCourse, member: Member) -> str:
    """The alias that the LMS's events may use. A numeric Moodle username may be another user's id, so it is not one."""
    if lms_course.kind == "canvas":
        return member.user_id
    return "" if (login := sanitize_claim(member.login)).isdigit() else login


def _link_member_accounts(connection: Connection, lms_course: LmsCourse, students: Mapping[str, Member]) -> None:
    names = {key: _get_account_name(lms_course, member) for key, member in students.items()}
    name_counts, ids = Counter(names.values()), find_learner_ids(connection, lms_course.site, students)
    ids_by_name = {name: ids[key] for key, name in names.items() if name and name_counts[name] == 1 and key in ids}
    link_accounts(connection, lms_course.site, ids_by_name)
