"""Adds `lms_enrolments`: who on a roster the LMS reports as staff or as inactive. Adds a pull's `warning`."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("gradebook_pulls", sa.Column("warning", sa.Text))
    op.create_table(
        "lms_enrolments",
        sa.Column("course_id", sa.Integer(), nullable=False),
        sa.Column("learner_id", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_lms_enrolments_course_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["learner_id"], ["learners.id"], name="fk_lms_enrolments_learner_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("course_id", "learner_id", name="pk_lms_enrolments"),
    )
