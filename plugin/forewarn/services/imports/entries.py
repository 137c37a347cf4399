"""Lists imports, and records those that have no history: statement files and bulk course setup."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Database
from forewarn.db.imports import entries
from forewarn.db.imports.entries import ImportSource
from forewarn.services.courses.settings import CourseChangePlan, apply_course_plans


def list_imports(database: Database, course_key: str | None, limit: int, offset: int = 0) -> list[entries.ImportEntry]:
    with database.begin_read() as connection:
        course_id = get_course_by_key(connection, course_key).id if course_key else None
        return entries.list_imports(connection, course_id, limit, offset)


def record_statement_import(database: Database, paths: Sequence[Path], actor: str, summary: str) -> None:
    source = ImportSource("statements", ", ".join(path.name for path in paths), actor)
    database.run_write(entries.insert_import, None, source, summary)


def import_course_plans(database: Database, plans: Sequence[CourseChangePlan], file_name: str, actor: str) -> None:
    apply_course_plans(database, plans)
    effects = Counter(plan.effect for plan in plans)
    summary = f"Courses: {effects['new']:,} added, {effects['changed']:,} changed."
    database.run_write(entries.insert_import, None, ImportSource("bulk", file_name, actor), summary)
