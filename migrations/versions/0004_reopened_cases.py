"""Stores when a closed case reopened, and the student's coursework when staff last acted."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("cases", sa.Column("baseline_work", sa.JSON(none_as_null=True)))
    op.add_column("cases", sa.Column("reopened_on", sa.Date))
    # Only a run sets `reopened_on`, so make the courses that have closed cases due for scoring.
    closed_cases = "SELECT course_id FROM cases WHERE state IN ('resolved', 'wrong_flag')"
    update = sa.text(f"UPDATE courses SET changed_at = :now WHERE id IN ({closed_cases})")
    op.execute(update.bindparams(sa.bindparam("now", time.time_ns() // 1000, type_=sa.BigInteger)))
