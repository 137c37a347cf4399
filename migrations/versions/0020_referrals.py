"""Adds referrals, students' requests for help, and the sessions of the student's own page."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("cases", sa.Column("help_requested_at", sa.BigInteger))
    op.create_table(
        "referrals",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("author_name", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("routed_to", sa.JSON, nullable=False),
        sa.Column("taken_up_at", sa.BigInteger),
        sa.Column("taken_up_by", sa.Integer),
        sa.Column("advisor_name", sa.Text),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("reply", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_referrals"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_referrals_course_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["learner_id"], ["learners.id"], "fk_referrals_learner_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_referrals_learner_id", "referrals", ["learner_id"])
    is_open = sa.text("closed_at IS NULL")
    op.create_index(
        "ix_referrals_open",
        "referrals",
        ["course_id", "learner_id"],
        unique=True,
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
    op.create_table(
        "student_sessions",
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("cookie_hash", sa.Text, nullable=False),
        sa.Column("platform_id", sa.Integer, nullable=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("locale", sa.Text, nullable=False),
        sa.Column("frame_ancestors", sa.JSON, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("token_hash", name="pk_student_sessions"),
        *(
            sa.ForeignKeyConstraint(
                [f"{name}_id"], [f"{name}s.id"], f"fk_student_sessions_{name}_id", ondelete="CASCADE"
            )
            for name in ("platform", "course", "learner")
        ),
    )
    op.create_index("ix_student_sessions_learner_id", "student_sessions", ["learner_id"])
    op.create_index("ix_student_sessions_expires_at", "student_sessions", ["expires_at"])
