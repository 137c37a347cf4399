"""Key files that are generated on first use."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from forewarn.common.durable_files import sync_directory


def load_or_create_key_file(file: Path, generate_key: Callable[[], bytes]) -> bytes:
    """Reads `file`, creating it with `generate_key` if it is missing. Concurrent processes get the same key."""
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The temporary file has mode 0600. The hard link publishes it atomically, and fails if another process won.
        with tempfile.NamedTemporaryFile(dir=file.parent) as temporary_file, suppress(FileExistsError):
            temporary_file.write(generate_key())
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            file.hardlink_to(temporary_file.name)
        sync_directory(file.parent)
    return file.read_bytes()
