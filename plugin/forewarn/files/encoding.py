"""Opens a user's text file in the encoding that the user named. Nothing is detected."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

from forewarn.errors import ForewarnError

DEFAULT_ENCODING = "utf-8"
ENCODING_HINT = "pass --encoding"  # the console replaces it with the name of its field


@contextmanager
def open_text_file(path: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[TextIOWrapper]:
    """Leaves line endings unchanged. A decoding error inside the block becomes a ForewarnError."""
    try:
        codec = codecs.lookup(encoding).name
        file = path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError, ValueError:
        raise ForewarnError(f"{encoding!r} is not a text encoding: write it as windows-1252 or utf-16.") from None
    with file:
        try:
            yield file
        except UnicodeError as error:
            raise build_encoding_error(path, encoding) from error


def build_encoding_error(path: Path, encoding: str) -> ForewarnError:
    return ForewarnError(
        f"{path} is not {encoding.upper()} text: {ENCODING_HINT} with the one it was saved in, "
        "such as windows-1252, utf-16 or cp932."
    )
