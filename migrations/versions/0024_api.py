"""Stores API tokens and the log of level changes."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.create_table(
        "api_tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("resources", sa.JSON, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("categories", sa.JSON, nullable=False),
        sa.Column("advisor_id", sa.Integer),
        sa.Column("requests_per_minute", sa.Integer, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
        sa.Column("window_started_at", sa.BigInteger),
        sa.Column("window_request_count", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_api_tokens"),
        sa.UniqueConstraint("name", name="uq_api_tokens_name"),
        sa.UniqueConstraint("token_hash", name="uq_api_tokens_token_hash"),
        sa.ForeignKeyConstraint(["advisor_id"], ["advisors.id"], "fk_api_tokens_advisor_id", ondelete="SET NULL"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "api_token_courses",
        sa.Column("token_id", sa.Integer, nullable=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("token_id", "course_id", name="pk_api_token_courses"),
        sa.ForeignKeyConstraint(["token_id"], ["api_tokens.id"], "fk_api_token_courses_token_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_api_token_courses_course_id", ondelete="CASCADE"),
    )
    op.create_table(
        "level_changes",
        sa.Column("position", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("day", sa.Date),
        sa.Column("recorded_at", sa.BigInteger, nullable=False),
        sa.Column("previous_level", sa.Text),
        sa.Column("level", sa.Text),
        sa.Column("is_stale", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("position", name="pk_level_changes"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_level_changes_course_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["learner_id"], ["learners.id"], "fk_level_changes_learner_id", ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_level_changes_course_id_position", "level_changes", ["course_id", "position"])
    op.create_index("ix_level_changes_learner_id", "level_changes", ["learner_id"])
    op.create_table(
        "level_change_ranges",
        sa.Column("last_position", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("first_position", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("last_position", name="pk_level_change_ranges"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "logged_runs",
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer),
        sa.Column("is_stale", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("course_id", name="pk_logged_runs"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], "fk_logged_runs_course_id", ondelete="CASCADE"),
    )
