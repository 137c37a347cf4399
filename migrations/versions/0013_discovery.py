"""Adds the LMS's kind and the selected courses to each connection, and the tables that discovery fills."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("gradebook_sites", sa.Column("kind", sa.Text))
    op.add_column("gradebook_sites", sa.Column("selection", sa.JSON))
    op.add_column("gradebook_sites", sa.Column("discovery_due_at", sa.BigInteger))
    op.add_column("gradebook_sites", sa.Column("discovered_at", sa.BigInteger))
    op.add_column("gradebook_sites", sa.Column("discovery_error", sa.Text))
    op.create_table(
        "discovered_courses",
        sa.Column("site", sa.Text, sa.ForeignKey("gradebook_sites.site", ondelete="CASCADE"), primary_key=True),
        sa.Column("lms_id", sa.Text, primary_key=True),
        sa.Column("course_id", sa.Integer, sa.ForeignKey("courses.id", ondelete="SET NULL"), index=True),
        sa.Column("listing", sa.JSON, nullable=False),
        sa.Column("applied_settings", sa.JSON),
        sa.Column("last_full_sync", sa.JSON),
        sa.Column("due_at", sa.BigInteger, nullable=False),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "lms_staff",
        sa.Column("course_id", sa.Integer, sa.ForeignKey("courses.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("site", sa.Text, sa.ForeignKey("gradebook_sites.site", ondelete="CASCADE"), primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("lti_user_id", sa.Text),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("email", sa.Text),
        sa.Column("sections", sa.JSON),
    )
    op.create_index("ix_lms_staff_site_user_id", "lms_staff", ["site", "user_id"])
    op.create_table(
        "lms_students",
        sa.Column("course_id", sa.Integer, sa.ForeignKey("courses.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("learner_id", sa.Integer, sa.ForeignKey("learners.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("number", sa.Text),
        sa.Column("section", sa.Text),
        sa.Column("is_active", sa.Boolean, nullable=False),
    )
