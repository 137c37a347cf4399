"""Keeps data frames on disk, so that a file of any size can be regrouped in bounded memory."""

import io
import os
from collections.abc import Hashable
from typing import BinaryIO

import polars as pl


class FrameSpool[Key: Hashable]:
    """Appends to `file`, which should be an unnamed temporary file, so that a killed process leaves no student data."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._extents: dict[Key, list[tuple[int, int]]] = {}  # offset and length of each frame
        self.row_counts: dict[Key, int] = {}

    def append_rows(self, key: Key, rows: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        rows.write_ipc(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())  # no shared string buffers
        offset = self._file.seek(0, os.SEEK_END)
        self._extents.setdefault(key, []).append((offset, self._file.write(buffer.getbuffer())))
        self.row_counts[key] = self.row_counts.get(key, 0) + rows.height

    def load_rows(self, key: Key) -> pl.DataFrame:
        """Returns the frames of `key`, concatenated in the order in which they were appended."""
        frames = []
        for offset, length in self._extents[key]:
            self._file.seek(offset)
            frames.append(pl.read_ipc(self._file.read(length)))
        return pl.concat(frames)
