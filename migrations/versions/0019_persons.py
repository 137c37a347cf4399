"""Adds persons, and the indexes that find one person's rows. env.py joins the learners after the last migration."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

LEARNER_TABLES = (
    *("cases", "case_entries", "identities", "import_snapshot_learners", "learner_evidence"),
    *("learner_findings", "lms_enrolments", "lms_students", "predictions"),
)


def upgrade() -> None:
    _create_tables()
    op.add_column("learners", sa.Column("person_id", sa.Integer))
    op.add_column("former_enrolments", sa.Column("name", sa.Text))
    op.add_column("erasures", sa.Column("accounts", sa.JSON))
    op.execute("UPDATE learners SET person_id = id WHERE realm <> 'erased'")
    op.execute("INSERT INTO persons (id) SELECT id FROM learners WHERE realm <> 'erased'")
    for table in ("enrolments", "events", "scores", "outcomes"):
        op.execute(
            f"INSERT INTO batch_learners (batch_id, learner_id) SELECT DISTINCT batch_id, learner_id FROM {table} "
            "WHERE batch_id IN (SELECT id FROM batches)"
        )
    # Release 0.1.0 recorded nothing when a key left a roster, but the key's predictions and case name the course.
    op.execute(
        "INSERT INTO former_enrolments (course_id, learner_id, email) SELECT course_id, learner_id, '' FROM ("
        "SELECT course_id, learner_id FROM predictions JOIN runs ON runs.id = run_id "
        "UNION SELECT course_id, learner_id FROM cases "
        "EXCEPT SELECT course_id, learner_id FROM enrolments JOIN batches ON batches.id = batch_id "
        "EXCEPT SELECT course_id, learner_id FROM former_enrolments) AS dropped"
    )
    _create_indexes()


def _create_tables() -> None:
    op.create_table(
        "persons",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("student_number", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_persons"),
    )
    op.create_table(
        "learner_identifiers",
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
        sa.Column("home", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("full_name", sa.Text),
        sa.PrimaryKeyConstraint("learner_id", "course_id", "kind", "digest", name="pk_learner_identifiers"),
        sa.ForeignKeyConstraint(
            ["learner_id"], ["learners.id"], "fk_learner_identifiers_learner_id", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "batch_learners",
        sa.Column("batch_id", sa.Integer, nullable=False),
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("batch_id", "learner_id", name="pk_batch_learners"),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], "fk_batch_learners_batch_id", ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )


def _create_indexes() -> None:
    for table, column in (
        *((table, "learner_id") for table in (*LEARNER_TABLES, "batch_learners")),
        ("learners", "key"),
        ("learners", "person_id"),
        ("former_enrolments", "course_id"),
        ("learner_identifiers", "course_id"),
        ("learner_identifiers", "digest"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_identities_name", "identities", ["name"], postgresql_ops={"name": "text_pattern_ops"})
    for table, column in (("places", "item"), ("place_activities", "activity")):
        is_personal = sa.text(f"({column} LIKE '%/user%' OR {column} LIKE '%@%')")
        op.create_index(f"ix_{table}_personal", table, [column], sqlite_where=is_personal, postgresql_where=is_personal)
