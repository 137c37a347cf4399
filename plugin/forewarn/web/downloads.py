"""Responses that a browser saves as a file."""

import io
from collections.abc import Iterable, Sequence

from flask import Response

from forewarn.common.csv_writer import write_csv


def build_csv_response(file_name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    """`file_name` must not contain a user's text."""
    output = io.StringIO()
    write_csv(output, header, rows)
    body = output.getvalue().encode("utf-8-sig")  # Excel detects UTF-8 only by a byte-order mark
    return Response(body, 200, {"Content-Disposition": f'attachment; filename="{file_name}"'}, "text/csv")
