"""The ledger file: one JSON entry per line, append-only. Order and duplicates are irrelevant, so copies concatenate."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from forewarn.common.durable_files import split_complete_lines, sync_directory
from forewarn.db.privacy.ledger import LedgerEntry
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

LEDGER_FILENAME = "privacy-ledger.jsonl"


def get_ledger_path(settings: Settings) -> Path:
    return settings.home / LEDGER_FILENAME


def read_ledger_file(settings: Settings) -> dict[str, LedgerEntry]:
    """Returns the entries by id."""
    path = get_ledger_path(settings)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ForewarnError(f"Cannot read {path} ({error.strerror}): check its owner and permissions.") from error
    entries = [_parse_entry(line) for line in content.split(b"\n")]
    for line_number, line in enumerate(split_complete_lines(content), 1):
        if line.strip() and not entries[line_number - 1]:
            raise ForewarnError(
                f"Line {line_number} of {path} is damaged: replace the file with a copy. Without a copy, delete the "
                "line, and Forewarn writes it again if the database has that request."
            )
    return {entry.id: entry for entry in entries if entry}


def append_to_ledger_file(settings: Settings, entries: Iterable[LedgerEntry]) -> None:
    """Returns once `entries` are durable."""
    path = get_ledger_path(settings)
    if not (lines := b"".join(msgspec.json.encode(entry) + b"\n" for entry in entries)):
        return
    try:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            content = file.read()
            tail = content.rpartition(b"\n")[2]
            if _parse_entry(tail):  # a text editor removed the last newline
                lines = b"\n" + lines
            elif tail:  # an interrupted append
                file.truncate(len(content) - len(tail))
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        sync_directory(path.parent)
    except OSError as error:
        raise ForewarnError(f"Cannot write to {path} ({error.strerror}): check the disk and try again.") from error


def _parse_entry(line: bytes) -> LedgerEntry | None:
    try:
        entry = msgspec.json.decode(line, type=LedgerEntry)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
    return entry if entry.is_intact else None
