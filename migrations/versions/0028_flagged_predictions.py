"""Indexes the flagged predictions by learner, for an advisor's term counts."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    is_flagged = sa.text("level IN ('high', 'medium')")
    columns = ["learner_id", "run_id", "level"]
    op.create_index(
        "ix_predictions_flagged", "predictions", columns, sqlite_where=is_flagged, postgresql_where=is_flagged
    )
