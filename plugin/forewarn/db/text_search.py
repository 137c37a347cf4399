"""Text normalization for searching and sorting, equivalent in Python, SQLite and PostgreSQL."""

import re
import unicodedata
from typing import Any

import sqlalchemy as sa

_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")


def normalize_search_text(text: str) -> str:
    """Folds case, accents and full-width forms, so that "alvarez" matches "Álvarez"."""
    return (text if text.isascii() else _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text))).lower()


def build_normalized_column(connection: sa.Connection, text: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    if connection.dialect.name == "sqlite":
        return sa.func.fold(text, type_=sa.Text)
    unaccented = sa.func.regexp_replace(sa.func.normalize(text, sa.text("NFKD")), _ACCENT_PATTERN.pattern, "", "g")
    return sa.func.lower(unaccented, type_=sa.Text)


@sa.event.listens_for(sa.pool.Pool, "checkout")
def _register_sqlite_function(connection: Any, record: Any, _: Any) -> None:
    if hasattr(connection, "create_function") and not record.info.get("has_fold_function"):
        connection.create_function("fold", 1, normalize_search_text, deterministic=True)
        record.info["has_fold_function"] = True
