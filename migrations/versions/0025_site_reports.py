"""Stores site reports, demographic groups, course categories and the cutoffs of purges."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"

MICROSECONDS_PER_DAY = 86_400_000_000


def upgrade() -> None:
    op.create_table(
        "site_reports",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("requested_at", sa.BigInteger, nullable=False),
        sa.Column("scope", sa.JSON, nullable=False),
        sa.Column("body", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_site_reports"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "course_categories",
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("category", sa.Text, nullable=False),
        sa.Column("term", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("course_id", name="pk_course_categories"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_course_categories_course_id", ondelete="CASCADE"),
    )
    op.create_table(
        "demographic_groups",
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("attribute", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("imported_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("learner_id", "attribute", name="pk_demographic_groups"),
        sa.ForeignKeyConstraint(
            ["learner_id"], ["learners.id"], "fk_demographic_groups_learner_id", ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    cutoffs = op.create_table(
        "purge_cutoffs",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("cutoff", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("kind", name="pk_purge_cutoffs"),
    )
    periods = sa.table("retention_periods", *map(sa.column, ("kind", "days", "purged_at"))).c
    cutoff = periods.purged_at - sa.cast(periods.days, sa.BigInteger) * sa.literal(MICROSECONDS_PER_DAY, sa.BigInteger)
    purged = sa.select(periods.kind, cutoff).where(periods.purged_at.is_not(None))
    op.execute(sa.insert(cutoffs).from_select(["kind", "cutoff"], purged))
