"""Stores a fingerprint of each study's inputs, and whether they have changed since it ran."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("studies", sa.Column("inputs", sa.JSON(none_as_null=True)))
    op.add_column("studies", sa.Column("is_outdated", sa.Boolean))
    # Studies are scheduled when a course's findings are refreshed, so make all findings stale.
    op.execute("UPDATE class_findings SET made_at = 0")
