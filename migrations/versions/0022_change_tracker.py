"""Tracks which days of which courses have changed."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    _create_course_table(
        "course_activities", sa.Column("activity", sa.Text, nullable=False), key=("activity", "course_id")
    )
    _create_course_table(
        "course_changes",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("changed_at", sa.BigInteger, nullable=False),
        sa.Column("facts_pending_since", sa.BigInteger),
        sa.Column("rescoring_pending_since", sa.BigInteger),
        key=("course_id", "kind", "day"),
    )
    _create_course_table(
        "late_rescorings",
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("request_count", sa.Integer, nullable=False),
        sa.Column("requested_at", sa.BigInteger, nullable=False),
        key=("course_id",),
    )
    op.add_column("voided", sa.Column("is_tracked", sa.Boolean, nullable=False, server_default=sa.false()))
    for table, column in (
        ("course_activities", "course_id"),
        ("course_changes", "facts_pending_since"),
        ("course_changes", "rescoring_pending_since"),
        ("place_activities", "place_id"),
        ("voided", "is_tracked"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.execute("UPDATE voided SET is_tracked = TRUE")
    op.execute(
        "INSERT INTO statement_cursors (name, row_id)"
        " SELECT 'change tracker', id FROM statements ORDER BY id DESC LIMIT 1"
    )
    op.execute(
        "INSERT INTO course_changes (course_id, kind, day, revision, changed_at, facts_pending_since)"
        " SELECT id, 'course', '0001-01-01', 1, changed_at, changed_at FROM courses"
    )
    _index_course_activities()


def _create_course_table(name: str, *columns: sa.schema.SchemaItem, key: tuple[str, ...]) -> None:
    op.create_table(
        name,
        sa.Column("course_id", sa.Integer, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name=f"fk_{name}_course_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"),
    )


def _index_course_activities() -> None:
    courses, rows = sa.table("courses", sa.column("id"), sa.column("settings", sa.JSON)), []
    for course_id, settings in op.get_bind().execute(sa.select(courses)):
        activities = set(settings.get("activities", ()))
        moodle_ids = [match[1] for url in activities if (match := re.search(r"/course/view\.php\?id=(\d+)$", url))]
        homes = [home.rstrip("/") for home in settings.get("account_homes", ())]
        activities.update(f"{home}#context_id={id_}" for home in homes for id_ in moodle_ids)
        rows += [{"activity": activity, "course_id": course_id} for activity in activities]
    op.bulk_insert(sa.table("course_activities", sa.column("activity"), sa.column("course_id")), rows)
