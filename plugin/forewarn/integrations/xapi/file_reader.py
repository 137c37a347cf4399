"""Streams statements from a JSON or JSON Lines file, in constant memory."""

from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path

import ijson
import msgspec

from forewarn.errors import ForewarnError
from forewarn.files.encoding import DEFAULT_ENCODING, ENCODING_HINT, open_text_file
from forewarn.integrations.xapi import nesting, request_parser

CHUNK_LENGTH = 2**16
MAX_FIRST_LINE_LENGTH = 2**20  # a file with a longer first line is not read as JSON Lines

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def count_file_statements(path: Path, encoding: str = DEFAULT_ENCODING) -> int:
    """Raises ForewarnError unless `decode_statements` accepts every text of `read_json_texts`."""
    if not path.is_file():
        raise ForewarnError(f"{path} is not a regular file: save the statements to one first.")
    statement_count = line_number = 0
    with open_text_file(path, encoding) as file:
        try:
            for line_number, text in _split_json_texts(file):  # noqa: B007 (the error message reads line_number)
                statement_count += request_parser.count_statements(text)
        except RecursionError as error:
            cause = f"statement {statement_count + 1} is nested more than {nesting.MAX_DEPTH} levels deep"
            raise ForewarnError(f"{path}: {cause}; remove it.") from error
        except (request_parser.InvalidBodyError, ijson.JSONError, ValueError, ArithmeticError) as error:
            location = f"line {line_number}" if line_number else f"after {statement_count} statements"
            cause = str(error).partition("\n")[0][:150]
            is_encoding_error = isinstance(error.__cause__ or error, UnicodeError) or "UTF8" in cause
            fix = f"{ENCODING_HINT}, such as windows-1252 or utf-16" if is_encoding_error else "correct the JSON"
            raise ForewarnError(f"{path}, {location}: {cause}; {fix}.") from error
    return statement_count


def read_json_texts(path: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[bytes]:
    """Splits a file that `count_file_statements` has accepted into texts, each like a request body."""
    with open_text_file(path, encoding) as file:
        for _, text in _split_json_texts(file):
            yield text


def _split_json_texts(file: TextIOWrapper) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number or, unless the file is JSON Lines, each array item or object with 0.

    ijson could split JSON Lines too, but it is slower, rejects NaN and reports no line numbers.
    """
    # surrogateescape passes invalid bytes on to the JSON decoder, so that the error has an exact location.
    file.reconfigure(errors="surrogateescape", newline=None)
    first_line = file.read(MAX_FIRST_LINE_LENGTH).lstrip().partition("\n")[0].rstrip()
    file.seek(0)
    is_array = first_line.startswith("[")
    if is_array or (first_line.startswith("{") and not first_line.endswith("}")):
        chunks = iter(lambda: file.read(CHUNK_LENGTH).encode(errors="surrogateescape"), b"")
        values = ijson.items(ijson.from_iter(chunks), "item" if is_array else "", multiple_values=True)
        return ((0, _ENCODER.encode(value)) for value in values)
    lines = (line.encode(errors="surrogateescape") for line in file)
    return ((line_number, line) for line_number, line in enumerate(lines, 1) if not line.isspace())
