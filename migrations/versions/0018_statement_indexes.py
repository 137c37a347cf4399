"""Indexes statements by actor and mention, and replaces the uuid index and the counter that limited writers."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    _create_key_tables()
    _create_count_table()
    with op.batch_alter_table("statements") as table:
        table.drop_constraint("uq_statements_uuid", type_="unique")
        table.add_column(sa.Column("segment", sa.Integer, nullable=False, server_default="0"))
    op.create_index("ix_statements_segment_identity_id", "statements", ["segment", "identity_id"])
    op.create_table(
        "statement_cursors",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("row_id", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_statement_cursors"),
    )
    _create_mention_table("statement_mentions", "statements", sa.BigInteger().with_variant(sa.Integer(), "sqlite"))
    _create_mention_table("set_aside_mentions", "set_aside", sa.Integer())


def _create_key_tables() -> None:
    for name in ("statement_keys", "recent_statement_keys"):
        op.create_table(
            name,
            sa.Column("uuid", sa.LargeBinary, nullable=False),
            sa.Column("statement_id", sa.BigInteger, nullable=False),
            sa.PrimaryKeyConstraint("uuid", name=f"pk_{name}"),
            sqlite_with_rowid=False,
        )
    op.execute("INSERT INTO statement_keys SELECT uuid, id FROM statements ORDER BY uuid")


def _create_count_table() -> None:
    op.create_table(
        "statement_counts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("source_id", sa.Integer, nullable=False),
        sa.Column("statement_count", sa.BigInteger, nullable=False),
        sa.Column("last_statement_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_statement_counts"),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], "fk_statement_counts_source_id", ondelete="CASCADE"),
    )
    op.execute(
        "INSERT INTO statement_counts (source_id, statement_count, last_statement_at)"
        " SELECT id, statement_count, last_statement_at FROM sources"
    )
    # Not in batch mode: on SQLite it drops the table, which would cascade to the feeds and set-aside statements.
    op.drop_column("sources", "statement_count")
    op.drop_column("sources", "last_statement_at")


def _create_mention_table(name: str, parent: str, id_type: sa.Integer) -> None:
    op.create_table(
        name,
        sa.Column("row_id", id_type, nullable=False),
        sa.Column("identity_id", sa.Integer, nullable=False),
        sa.Column("segment", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("row_id", "identity_id", name=f"pk_{name}"),
        sa.ForeignKeyConstraint(["row_id"], [f"{parent}.id"], f"fk_{name}_row_id", ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )
    op.create_index(f"ix_{name}_segment_identity_id", name, ["segment", "identity_id"])
    # The mentions themselves are indexed later, in short transactions.
    op.execute(f"INSERT INTO statement_cursors SELECT '{parent}', id FROM {parent} ORDER BY id DESC LIMIT 1")
