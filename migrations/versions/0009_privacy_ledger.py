"""Adds `ledger_entries`, `former_enrolments` and the id of the hash key.

Existing tombstones are keyed by the first ledger sync, because the key file may be absent during a restore.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("erasure_state", sa.Column("key_id", sa.Text))
    op.create_table(
        "ledger_entries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_ledger_entries"),
    )
    op.create_table(
        "former_enrolments",
        sa.Column("learner_id", sa.Integer(), nullable=False),
        sa.Column("course_id", sa.Integer(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["learner_id"], ["learners.id"], name="fk_former_enrolments_learner_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], name="fk_former_enrolments_course_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("learner_id", "course_id", name="pk_former_enrolments"),
    )
