"""Courses, learners, and the rows that files and rosters supply."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, build_id_column, metadata

courses = sa.Table(
    "courses",
    metadata,
    build_id_column(),
    sa.Column("key", sa.Text, nullable=False, unique=True),
    sa.Column("realm", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("changed_at", UtcTimestamp, nullable=False),  # if later than the course's run, it is scored again
)

# A key identifies one person within a realm: the institution's own ids, or one platform's.
learners = sa.Table(
    "learners",
    metadata,
    build_id_column(),
    sa.Column("realm", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("person_id", sa.Integer, index=True),  # references `persons`; NULL only after erasure
    sa.UniqueConstraint("realm", "key"),
)

# One import of one dataset of a course, such as its events.csv. It is active only while `course_id` is set.
batches = sa.Table(
    "batches",
    metadata,
    build_id_column(),
    sa.Column("course_id", sa.ForeignKey("courses.id", ondelete="SET NULL")),
    sa.Column("part", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sa.UniqueConstraint("course_id", "part", "origin"),
    sqlite_autoincrement=True,
)


def _build_batch_table(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    # No foreign keys: checking them row by row would be most of an import's time.
    return sa.Table(
        name,
        metadata,
        sa.Column("batch_id", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *columns,
        sqlite_with_rowid=False,
    )


enrolments = _build_batch_table(
    "enrolments",
    sa.Column("learner_id", sa.Integer, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("email", sa.Text),
    sa.Column("section", sa.Text),
    sa.Column("joined", UtcTimestamp),
    sa.Column("left", UtcTimestamp),
    sa.UniqueConstraint("batch_id", "learner_id"),
)

events = _build_batch_table(
    "events",
    sa.Column("learner_id", sa.Integer, nullable=False),
    sa.Column("time", UtcTimestamp, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("item", sa.Text),
    sa.Column("kind", sa.Text),
    sa.Column("page", sa.Integer),
    sa.Column("attempt", sa.Text),
    sa.Column("detail", sa.Text),
    sa.Column("count", sa.Integer),
)

items = _build_batch_table(
    "items",
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("pages", sa.Integer),
)

assessments = _build_batch_table(
    "assessments",
    sa.Column("assessment", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("due", UtcTimestamp),
    sa.Column("weight", sa.Double),
    sa.Column("max", sa.Double),
    sa.Column("optional", sa.Boolean),
)

scores = _build_batch_table(
    "scores",
    sa.Column("learner_id", sa.Integer, nullable=False),
    sa.Column("assessment", sa.Text, nullable=False),
    sa.Column("submitted", UtcTimestamp),
    sa.Column("score", sa.Double),
    sa.Column("graded", UtcTimestamp),
    sa.Column("excused", sa.Boolean),
    sa.Column("due", UtcTimestamp),
    sa.Column("is_assigned", sa.Boolean),
    sa.Column("lms_status", sa.Text),
    sa.Column("by_team", sa.Boolean),
    sa.Column("learner_weight", sa.Double),
    sa.Column("total_adjustment", sa.Double),
)

outcomes = _build_batch_table(
    "outcomes",
    sa.Column("learner_id", sa.Integer, nullable=False),
    sa.Column("outcome", sa.Text),
    sa.Column("grade", sa.Double),
)

# People known to teach a course, whom Moodle's roster may still list as learners.
staff = sa.Table(
    "staff",
    metadata,
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
)

PART_TABLES = {
    "roster": enrolments,
    "events": events,
    "items": items,
    "assessments": assessments,
    "scores": scores,
    "outcomes": outcomes,
}
