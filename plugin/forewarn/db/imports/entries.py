"""The list of imports: who imported which file, when, and what it changed."""

from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.courses.setup import MAX_ID
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import courses
from forewarn.db.tables.imports import import_steps, imports
from forewarn.errors import ForewarnError


class ImportSource(NamedTuple):
    kind: str
    file_name: str
    actor: str


class ImportEntry(msgspec.Struct, frozen=True):
    id: int
    course_id: int | None
    course_key: str | None
    kind: str
    file_name: str
    actor: str
    created_at: datetime
    summary: str
    undone_at: datetime | None
    undone_by: str | None
    is_reversible: bool


_ENTRIES_QUERY = sa.select(
    imports,
    courses.c.key.label("course_key"),
    sa.exists().where(import_steps.c.import_id == imports.c.id).label("is_reversible"),
).outerjoin_from(imports, courses)


def insert_import(connection: sa.Connection, course_id: int | None, source: ImportSource, summary: str) -> int:
    # A file name that is not valid in the locale's encoding has surrogates, which a database cannot store.
    texts = {name: text.encode(errors="replace").decode() for name, text in source._asdict().items()}
    insert = sa.insert(imports).values(course_id=course_id, created_at=datetime.now(UTC), summary=summary, **texts)
    return int(connection.execute(insert.returning(imports.c.id)).scalar_one())


def mark_import_undone(connection: sa.Connection, import_id: int, actor: str) -> None:
    connection.execute(sa.update(imports).filter_by(id=import_id).values(undone_at=datetime.now(UTC), undone_by=actor))


def list_imported_course_ids(connection: sa.Connection, kind: str) -> set[int]:
    """The courses with an import of `kind` that has not been undone."""
    return set(connection.scalars(sa.select(imports.c.course_id).filter_by(kind=kind, undone_at=None)))


def list_imports(
    connection: sa.Connection, course_id: int | None, limit: int, offset: int = 0, active_kind: str | None = None
) -> list[ImportEntry]:
    """The newest first. `course_id=None` lists all imports. `active_kind` omits other kinds and undone imports."""
    query = _ENTRIES_QUERY if course_id is None else _ENTRIES_QUERY.where(imports.c.course_id == course_id)
    if active_kind:
        query = query.where(imports.c.kind == active_kind, imports.c.undone_at.is_(None))
    query = query.order_by(imports.c.id.desc()).limit(limit).offset(offset)
    return convert_rows(ImportEntry, connection.execute(query))


def get_import(connection: sa.Connection, import_id: int) -> ImportEntry:
    query = _ENTRIES_QUERY.where(imports.c.id == import_id)
    if 0 < import_id <= MAX_ID and (entries := convert_rows(ImportEntry, connection.execute(query))):
        return entries[0]
    raise ForewarnError(f"There is no import {import_id}: `forewarn import list` shows the ids.")
