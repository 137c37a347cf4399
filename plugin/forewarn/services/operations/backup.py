"""Backup and restore, also used to migrate from SQLite to PostgreSQL.

A backup is a zip archive of manifest.json and numbered MessagePack table chunks.
"""

import os
import tempfile
import zipfile
import zlib
from pathlib import Path

import msgspec

from forewarn.common.encryption import KEY_FILENAME
from forewarn.db.database import Database, find_schema_revision
from forewarn.db.dump import TableChunk, iter_table_chunks, restore_tables
from forewarn.errors import ForewarnError
from forewarn.services.privacy.ledger_file import get_ledger_path
from forewarn.services.privacy.ledger_sync import sync_ledger
from forewarn.settings import Settings

MANIFEST_FILENAME = "manifest.json"


class Manifest(msgspec.Struct):
    revision: str  # the schema revision
    chunk_count: int = msgspec.field(name="pieces")
    row_count: int = msgspec.field(name="rows")


def create_backup(database: Database, file: Path) -> int:
    """Writes a consistent snapshot to `file` atomically, with mode 0600. Returns the row count."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as directory:
        temp_path = Path(directory) / "backup.zip"
        temp_path.touch(0o600)
        archive = zipfile.ZipFile(temp_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, database.begin_read() as connection:
            manifest = Manifest(find_schema_revision(connection) or "", 0, 0)
            for chunk in iter_table_chunks(connection):
                archive.writestr(f"{manifest.chunk_count}.msgpack", msgspec.msgpack.encode(chunk))
                manifest.chunk_count += 1
                manifest.row_count += len(chunk.rows)
            archive.writestr(MANIFEST_FILENAME, msgspec.json.encode(manifest))
        with temp_path.open("rb") as stream:
            os.fsync(stream.fileno())
        temp_path.replace(file)
    return manifest.row_count


def restore_backup(database: Database, file: Path) -> int:
    """Loads `file` into an empty database in one transaction. Returns the row count."""
    try:
        with zipfile.ZipFile(file) as archive, database.begin_write() as connection:
            manifest = msgspec.json.decode(archive.read(MANIFEST_FILENAME), type=Manifest)
            names = (f"{index}.msgpack" for index in range(manifest.chunk_count))
            chunks = (msgspec.msgpack.decode(archive.read(name), type=TableChunk) for name in names)
            restore_tables(connection, manifest.revision, chunks)
    except (zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError) as error:
        raise ForewarnError(f"{file} is damaged or is no Forewarn backup: use another copy.") from error
    return manifest.row_count


def apply_ledger_after_restore(settings: Settings, database: Database) -> str:
    """Returns a message that says whether the requests made after the backup are in force."""
    ledger_path = get_ledger_path(settings)
    if not ledger_path.exists():
        # No sync: it could generate a key, which the original would then replace.
        return (
            f"Warning: there is no {ledger_path}, so a student who was erased or restricted after this backup is back. "
            f"Before you run another command, put the latest copy of that file there, with the original {KEY_FILENAME}."
        )
    try:
        applied_count = sync_ledger(settings, database)
    except ForewarnError as error:
        raise ForewarnError(f"The privacy ledger is not applied, so Forewarn will not start yet. {error}") from error
    return f"Students' requests made after this backup, applied from the privacy ledger: {applied_count:,}."
