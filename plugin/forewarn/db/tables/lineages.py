"""Which earlier course each course continues, and the choices that it took from that course."""

import sqlalchemy as sa

from forewarn.db.tables.base import UtcTimestamp, build_foreign_key, define_table

course_lineages = define_table(
    "course_lineages",
    build_foreign_key("course_id", "courses", primary_key=True),
    sa.Column("copied_from", sa.JSON(none_as_null=True)),  # the URLs of the source courses; NULL until the LMS says
    sa.Column("previous_id", sa.ForeignKey("courses.id", ondelete="SET NULL")),
    sa.Column("is_guess", sa.Boolean, nullable=False, default=False),
    sa.Column("is_undone", sa.Boolean, nullable=False, default=False),
    sa.Column("choices", sa.JSON, nullable=False, default=[]),
    sa.Column("checked_at", UtcTimestamp),
)
