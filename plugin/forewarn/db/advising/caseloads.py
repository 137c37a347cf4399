"""Who is in whose caseload. It is evaluated on every request, so a change applies to open sessions."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from forewarn.common.staff import SECTION_SEPARATOR
from forewarn.db.dialects import acquire_advisory_lock, build_insert, insert_rows
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.tables.advising import caseload_groups, caseload_imports, caseloads
from forewarn.db.tables.courses import batches, courses, enrolments, learners, staff

RETAINED_IMPORT_COUNT = 10

type _Query = sa.Select[*tuple[Any, ...]]
type Assignment = tuple[int, int]  # advisor id, learner id

_CURRENT_IMPORT_ID = sa.select(sa.func.max(caseload_imports.c.id)).scalar_subquery()


class CaseloadImport(NamedTuple):
    id: int
    at: datetime
    author: str
    file_name: str
    assignment_count: int


class CaseloadGroup(NamedTuple):
    id: int
    advisor_id: int
    course_id: int
    section: str
    hides_course: bool
    student_count: int


def build_assignments_query(advisor_id: int | None = None, person_ids: _Query | None = None) -> _Query:
    """Selects `advisor_id`, `person_id` and `learner_id` for every learner of every assigned person.

    An erased learner has no person, and a person with an excluded learner is omitted.
    """
    assigned, restricted, member = learners.alias("assigned"), learners.alias("restricted"), learners.alias("member")
    sources = _build_source_queries(assigned, advisor_id)
    if person_ids is not None:
        sources = [query.where(assigned.c.person_id.in_(person_ids)) for query in sources]
    pairs = sa.union(*(query.correlate(None) for query in sources)).subquery()
    excluded_ids = sa.select(restricted.c.person_id).where(
        restricted.c.id.in_(EXCLUDED_IDS_QUERY), restricted.c.person_id.is_not(None)
    )
    return (
        sa.select(pairs.c.advisor_id, pairs.c.person_id, member.c.id.label("learner_id"))
        .join_from(pairs, member, member.c.person_id == pairs.c.person_id)
        .where(pairs.c.person_id.not_in(excluded_ids))
    )


def build_caseload_query(advisor_id: int) -> _Query:
    """Selects the ids of the learners that the advisor may see."""
    return sa.select(build_assignments_query(advisor_id).subquery().c.learner_id)


def find_assigned_learner_id(connection: sa.Connection, advisor_id: int, learner_id: int) -> int | None:
    """The learner through whom the advisor has the person of `learner_id`, and keeps them if the person splits."""
    assigned, person_id = learners.alias("assigned"), sa.select(learners.c.person_id).filter_by(id=learner_id)
    queries = [
        query.add_columns(assigned.c.id).where(assigned.c.person_id.in_(person_id))
        for query in _build_source_queries(assigned, advisor_id)
    ]
    return min((row.id for row in connection.execute(sa.union(*queries))), default=None)


def count_caseloads(connection: sa.Connection) -> dict[int, int]:
    """The number of persons by advisor id."""
    rows = build_assignments_query().subquery()
    query = sa.select(rows.c.advisor_id, sa.func.count(rows.c.person_id.distinct())).group_by(rows.c.advisor_id)
    return dict(connection.execute(query).all())


def lock_caseloads(connection: sa.Connection) -> None:
    acquire_advisory_lock(connection, "caseloads")


def load_file_assignments(connection: sa.Connection) -> dict[Assignment, int]:
    """Maps each assignment of the import in force to its person id."""
    query = sa.select(*caseloads.c["advisor_id", "learner_id"], learners.c.person_id).join_from(caseloads, learners)
    rows = connection.execute(query.where(caseloads.c.import_id == _CURRENT_IMPORT_ID))
    return {(row.advisor_id, row.learner_id): row.person_id for row in rows if row.person_id}


def add_import(connection: sa.Connection, author: str, file_name: str, assignments: Collection[Assignment]) -> int:
    """Puts `assignments` in force, and deletes the imports beyond RETAINED_IMPORT_COUNT."""
    insert = sa.insert(caseload_imports).values(at=datetime.now(UTC), author=author, file_name=file_name)
    import_id: int = connection.execute(insert.returning(caseload_imports.c.id)).scalar_one()
    rows = [(import_id, *assignment) for assignment in sorted(assignments)]
    insert_rows(connection, caseloads, ["import_id", "advisor_id", "learner_id"], rows)
    newest = sa.select(caseload_imports.c.id).order_by(caseload_imports.c.id.desc()).limit(RETAINED_IMPORT_COUNT)
    connection.execute(sa.delete(caseload_imports).where(caseload_imports.c.id.not_in(newest.correlate(None))))
    return import_id


def list_imports(connection: sa.Connection) -> list[CaseloadImport]:
    """Ordered newest first."""
    row_count = sa.select(sa.func.count()).where(caseloads.c.import_id == caseload_imports.c.id).scalar_subquery()
    query = sa.select(caseload_imports, row_count).order_by(caseload_imports.c.id.desc())
    return list(map(CaseloadImport._make, connection.execute(query)))


def delete_import(connection: sa.Connection, import_id: int) -> None:
    connection.execute(sa.delete(caseload_imports).filter_by(id=import_id))


def list_groups(connection: sa.Connection) -> list[CaseloadGroup]:
    members = _build_group_members_query(learners.alias("assigned")).add_columns(caseload_groups.c.id, sa.func.count())
    counts = {row[0]: row[1] for row in connection.execute(members.group_by(caseload_groups.c.id))}
    rows = connection.execute(sa.select(caseload_groups).order_by(caseload_groups.c.id))
    return [CaseloadGroup._make((*row, counts.get(row.id, 0))) for row in rows]


def save_group(connection: sa.Connection, advisor_id: int, course_id: int, section: str, hides_course: bool) -> None:
    key = {"advisor_id": advisor_id, "course_id": course_id, "section": section}
    upsert = build_insert(connection, caseload_groups).values(**key, hides_course=hides_course)
    connection.execute(upsert.on_conflict_do_update(index_elements=list(key), set_={"hides_course": hides_course}))


def delete_group(connection: sa.Connection, /, **filters: int | str) -> bool:
    return connection.execute(sa.delete(caseload_groups).filter_by(**filters)).rowcount > 0


def build_enrolled_filter(now: datetime) -> sa.ColumnElement[bool]:
    has_joined = enrolments.c.joined.is_(None) | (enrolments.c.joined < now)
    return has_joined & (enrolments.c.left.is_(None) | (enrolments.c.left >= now))


def build_staff_filter(learner: sa.FromClause) -> sa.Exists:
    """Matches if `learner` teaches the course of the `batches` row, which Moodle's roster does not tell."""
    return (
        sa.exists()
        .where(staff.c.course_id == batches.c.course_id, staff.c.key == learner.c.key)
        .where(courses.c.id == staff.c.course_id, courses.c.realm == learner.c.realm)
        .correlate(batches, learner)
    )


def _build_source_queries(assigned: sa.FromClause, advisor_id: int | None) -> list[_Query]:
    """Each selects `advisor_id` and `person_id`: one from the file in force, and one from LMS groups."""
    by_file = (
        sa.select(caseloads.c.advisor_id, assigned.c.person_id)
        .join_from(caseloads, assigned, assigned.c.id == caseloads.c.learner_id)
        .where(caseloads.c.import_id == _CURRENT_IMPORT_ID)
    )
    by_group = _build_group_members_query(assigned).add_columns(caseload_groups.c.advisor_id, assigned.c.person_id)
    if advisor_id is None:
        return [by_file, by_group]
    return [query.where(query.selected_columns.advisor_id == advisor_id) for query in (by_file, by_group)]


def _build_group_members_query(learner: sa.FromClause) -> _Query:
    # Not LIKE, which ignores case in SQLite and has wildcards.
    sections = sa.literal(SECTION_SEPARATOR) + enrolments.c.section + SECTION_SEPARATOR
    section = sa.literal(SECTION_SEPARATOR) + caseload_groups.c.section + SECTION_SEPARATOR
    # Redundant with the joins, but without it SQLite may scan `enrolments`.
    rosters, groups = batches.alias("rosters"), caseload_groups.alias("roster_groups")
    roster_ids = sa.select(rosters.c.id).join(groups, groups.c.course_id == rosters.c.course_id)
    is_in_section = (caseload_groups.c.section == "") | (sa.func.replace(sections, section, "") != sections)
    return (
        sa.select()
        .select_from(caseload_groups)
        .join(batches, (batches.c.course_id == caseload_groups.c.course_id) & (batches.c.part == "roster"))
        .join(enrolments, enrolments.c.batch_id == batches.c.id)
        .join(learner, learner.c.id == enrolments.c.learner_id)
        .where(enrolments.c.batch_id.in_(roster_ids.where(rosters.c.part == "roster")))
        .where(is_in_section, build_enrolled_filter(datetime.now(UTC)), ~build_staff_filter(learner))
    )
