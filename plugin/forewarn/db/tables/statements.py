"""Statements and their sources. They are linked to courses and rosters at read time, not here."""

import sqlalchemy as sa

from forewarn.common.statement_kind import StatementKind
from forewarn.db.tables.base import BigId, UtcTimestamp, build_foreign_key, build_id_column, define_table

sources = define_table(
    "sources",
    build_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("key", sa.Text, unique=True),  # NULL for a source that is revoked or only imports files
    sa.Column("secret_hash", sa.LargeBinary),
    sa.Column("sites", sa.JSON, nullable=False),  # if not empty, only statements about these sites are accepted
    sa.Column("created_at", UtcTimestamp, nullable=False),
    sa.Column("revoked_at", UtcTimestamp),
)

# A source's count is the sum of its rows. It has as many as it has had concurrent writers.
statement_counts = define_table(
    "statement_counts",
    build_id_column(),
    build_foreign_key("source_id", "sources"),
    sa.Column("statement_count", sa.BigInteger, nullable=False),
    sa.Column("last_statement_at", UtcTimestamp),
)

# An actor or a mentioned person. `home` is an account's home page, or else "mbox", "mbox_sha1sum" or "openid".
identities = define_table(
    "identities",
    build_id_column(),
    sa.Column("home", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("learner_id", sa.ForeignKey("learners.id", ondelete="SET NULL")),  # a link made by an admin
    sa.UniqueConstraint("home", "name"),
    sqlite_autoincrement=True,
)

# A statement's activity context: its item and the enclosing activities. Many statements share one row.
places = define_table(
    "places",
    build_id_column(),
    sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("item", sa.Text),
    sa.Column("title", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sqlite_autoincrement=True,
)

place_activities = define_table(
    "place_activities",
    sa.Column("activity", sa.Text, primary_key=True),
    build_foreign_key("place_id", "places", primary_key=True),
    sa.Index(None, "place_id"),
    sqlite_with_rowid=False,
)

# Predicate of the partial index `ix_statements_work`. A query must contain this literal for the planner to use it.
IS_RESULT = sa.text(f"meaning >= {StatementKind.SUBMISSION:d}")

# An index by identity alone would rewrite a page for each statement of a batch. With `segment` (id // SEGMENT_SIZE)
# first, inserts share a few pages, and a lookup probes every segment. Rows older than the column are in segment 0.
SEGMENT_SIZE = 8_192

# No foreign keys: at 100 million rows each would need an index of its own.
statements = define_table(
    "statements",
    sa.Column("id", BigId, primary_key=True),
    sa.Column("uuid", sa.LargeBinary, nullable=False),  # not indexed: see `db.statements.keys`
    sa.Column("fingerprint", sa.BigInteger, nullable=False),
    sa.Column("source_id", sa.Integer, nullable=False),
    sa.Column("received_at", UtcTimestamp, nullable=False),
    sa.Column("time", UtcTimestamp, nullable=False),
    sa.Column("identity_id", sa.Integer),
    sa.Column("place_id", sa.Integer, nullable=False),
    sa.Column("meaning", sa.SmallInteger, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("page", sa.Integer),
    sa.Column("attempt", sa.Text),
    sa.Column("detail", sa.Text),
    sa.Column("score", sa.Double),
    sa.Column("score_max", sa.Double),
    sa.Column("original", sa.LargeBinary, nullable=False),
    sa.Column("segment", sa.Integer, nullable=False, server_default="0"),
    sa.Index(None, "segment", "identity_id"),
    sa.Index(None, "place_id", "time"),
    sa.Index("ix_statements_work", "place_id", "id", sqlite_where=IS_RESULT, postgresql_where=IS_RESULT),
)

statement_keys, recent_statement_keys = (
    define_table(
        name,
        sa.Column("uuid", sa.LargeBinary, primary_key=True),
        sa.Column("statement_id", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    for name in ("statement_keys", "recent_statement_keys")
)

# Named row ids: the highest id ever used, and how far each table's mentions have been backfilled.
statement_cursors = define_table(
    "statement_cursors",
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("row_id", sa.BigInteger, nullable=False),
)

# The ids that have been voided, whether or not their statements have arrived.
voided = define_table(
    "voided",
    sa.Column("uuid", sa.LargeBinary, primary_key=True),
    sa.Column("source_id", sa.Integer, primary_key=True),  # a limited source voids only its own statements
    sa.Column("is_tracked", sa.Boolean, nullable=False, server_default=sa.false(), index=True),  # see `db.changes`
)
ANY_SOURCE_ID = 0

set_aside = define_table(
    "set_aside",
    build_id_column(),
    build_foreign_key("source_id", "sources"),
    sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("received_at", UtcTimestamp, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("original", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

# The people whom a statement names. For a set-aside statement, they include its actor.
statement_mentions, set_aside_mentions = (
    define_table(
        name,
        build_foreign_key("row_id", parent, primary_key=True),
        sa.Column("identity_id", sa.Integer, primary_key=True),
        sa.Column("segment", sa.Integer, nullable=False),
        sa.Index(None, "segment", "identity_id"),
        sqlite_with_rowid=False,
    )
    for name, parent in (("statement_mentions", "statements"), ("set_aside_mentions", "set_aside"))
)
