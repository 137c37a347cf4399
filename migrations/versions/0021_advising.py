"""Stores advisors, their caseloads, and the baselines of their cases."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def _build_foreign_key(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], f"fk_{table}_{column}", ondelete="CASCADE")


def _allow_entries_without_course() -> None:
    # SQLite rebuilds a table to alter it. With the foreign key in place, that would cascade and delete queued mail.
    with op.batch_alter_table("outbox") as table:
        table.drop_constraint("fk_outbox_entry_id", type_="foreignkey")
        table.alter_column("course_id", existing_type=sa.Integer, nullable=True)
    with op.batch_alter_table("case_entries", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.alter_column("course_id", existing_type=sa.Integer, nullable=True)
    with op.batch_alter_table("outbox") as table:
        table.create_foreign_key("fk_outbox_entry_id", "case_entries", ["entry_id"], ["id"], ondelete="CASCADE")
    has_no_course = sa.text("course_id IS NULL")
    op.create_index(
        "ix_case_entries_learner_id_once",
        "case_entries",
        ["learner_id", "once"],
        unique=True,
        sqlite_where=has_no_course,
        postgresql_where=has_no_course,
    )


def upgrade() -> None:
    _allow_entries_without_course()
    op.create_table(
        "advisors",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("realm", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("lti_user_id", sa.Text),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("launch_email", sa.Text, nullable=False),
        sa.Column("locale", sa.Text, nullable=False),
        sa.Column("signed_in_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_advisors"),
        sa.UniqueConstraint("realm", "user_id", name="uq_advisors_realm_user_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "caseload_imports",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("file_name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_caseload_imports"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "caseloads",
        sa.Column("import_id", sa.Integer, nullable=False),
        sa.Column("advisor_id", sa.Integer, nullable=False),
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("import_id", "advisor_id", "learner_id", name="pk_caseloads"),
        _build_foreign_key("caseloads", "import_id", "caseload_imports"),
        _build_foreign_key("caseloads", "advisor_id", "advisors"),
        _build_foreign_key("caseloads", "learner_id", "learners"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_caseloads_learner_id", "caseloads", ["learner_id"])
    op.create_table(
        "caseload_groups",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("advisor_id", sa.Integer, nullable=False),
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("section", sa.Text, nullable=False),
        sa.Column("hides_course", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_caseload_groups"),
        sa.UniqueConstraint(
            "advisor_id", "course_id", "section", name="uq_caseload_groups_advisor_id_course_id_section"
        ),
        _build_foreign_key("caseload_groups", "advisor_id", "advisors"),
        _build_foreign_key("caseload_groups", "course_id", "courses"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "advising_cases",
        sa.Column("learner_id", sa.Integer, nullable=False),
        sa.Column("baseline_levels", sa.JSON, nullable=False),
        sa.Column("baseline_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("learner_id", name="pk_advising_cases"),
        _build_foreign_key("advising_cases", "learner_id", "learners"),
    )
