"""Links from LTI contexts to courses."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from forewarn.db.dialects import build_insert
from forewarn.db.tables.lti import course_links

_KEY_COLUMNS = ("platform_id", "context", "deployment")


@dataclass(frozen=True)
class CourseLink:
    platform_id: int
    deployment: str
    context: str
    course_id: int
    members_url: str | None = None


def find_links(connection: sa.Connection, **filters: int | str) -> list[CourseLink]:
    """`filters` are equality conditions on `CourseLink` fields. Orders by most recent use."""
    query = sa.select(*(course_links.c[name] for name in CourseLink.__dataclass_fields__)).filter_by(**filters)
    return [CourseLink(*row) for row in connection.execute(query.order_by(course_links.c.used_at.desc()))]


def save_link(connection: sa.Connection, link: CourseLink) -> None:
    values = asdict(link) | {"used_at": datetime.now(UTC)}
    insert = build_insert(connection, course_links).values(values)
    connection.execute(insert.on_conflict_do_update(index_elements=_KEY_COLUMNS, set_=values))


def delete_link(connection: sa.Connection, link: CourseLink) -> None:
    connection.execute(sa.delete(course_links).filter_by(**{name: getattr(link, name) for name in _KEY_COLUMNS}))
