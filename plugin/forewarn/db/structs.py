"""Rows as typed structs."""

from typing import Any

import msgspec
import sqlalchemy as sa


def convert_rows[T](struct_type: type[T], result: sa.Result[*tuple[Any, ...]]) -> list[T]:
    """Ignores columns that are not fields of `struct_type`."""
    return [msgspec.convert(row, struct_type, from_attributes=True) for row in result]
