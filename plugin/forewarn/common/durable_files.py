"""File writes that survive a power failure."""

import os
from pathlib import Path


def sync_directory(directory: Path) -> None:
    """Makes the creation of a file in `directory` durable, which an fsync of the file alone does not guarantee."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def split_complete_lines(content: bytes) -> list[bytes]:
    """Omits a last line without a newline, which an interrupted or concurrent append leaves."""
    return content.split(b"\n")[:-1]
