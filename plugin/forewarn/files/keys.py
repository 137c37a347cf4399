"""Restores identifiers that a spreadsheet or an input method has respelled."""

import polars as pl

from forewarn.files.sheet import Sheet

_SCIENTIFIC_REGEX = r"^[0-9][.,]([0-9]+)[eE]\+([0-9]{1,2})$"
_GROUPED_REGEX_TEMPLATE = r"^[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+$"
_PLACEHOLDER_REGEX = r"^(-{2,}|[\u2013\u2014]+|#N/A|#[A-Z/0]+[!?])$"  # a rule or a dash, or a spreadsheet's error value
_MAX_EXACT_EXPONENT = 14  # a float holds 15 digits


def parse_key_column(sheet: Sheet, column: str) -> pl.Series:
    """Raises ForewarnError for an id that was formatted as a quantity, which would otherwise be a new learner."""
    cells = sheet.rows[column]
    texts = cells.drop_nulls().unique()
    keys = normalize_keys(texts)
    # Some national ids are written 12.345.678, so a point is a thousands mark only among plain numbers.
    marks = ",'\u00a0\u202f" + (". " if keys.str.contains(r"^[1-9][0-9]{0,2}$").any() else "")
    for regex, problem in (
        (_SCIENTIFIC_REGEX, "is an id that a spreadsheet has rounded: export the file again"),
        (_GROUPED_REGEX_TEMPLATE.format(marks=marks), "is an id with a thousands mark: format the column as text"),
    ):
        if len(invalid := texts.filter(keys.str.contains(regex))):
            sheet.reject_invalid_rows(column, cells.is_in(invalid.implode()), problem)
    keys = keys.set(keys.str.contains(_PLACEHOLDER_REGEX), None)
    is_changed = keys.ne_missing(texts)
    return cells.replace(texts.filter(is_changed), keys.filter(is_changed)) if is_changed.any() else cells


def normalize_keys(texts: pl.Series) -> pl.Series:
    """Maps `6.0`, `6.0E+00`, `="6"` and a full-width 6 to `6`. Leading zeros and letter case are significant."""
    key = pl.col("key")
    narrow = key.str.normalize("NFKC")
    decimals, exponent = key.str.extract(_SCIENTIFIC_REGEX, 1), key.str.extract(_SCIENTIFIC_REGEX, 2).cast(pl.Int64)
    has_all_digits = (exponent <= decimals.str.len_chars()) & (exponent <= _MAX_EXACT_EXPONENT)
    is_integer = decimals.str.strip_chars_end("0").str.len_chars() <= exponent
    keys = texts.to_frame("key")
    for step in (
        key.str.replace(r"^[\u200b\ufeff]*(.+?)[\u200b\ufeff]*$", "$1"),
        pl.when(narrow.str.contains(r"^[!-~]+$")).then(narrow).otherwise(key.str.normalize("NFC")),
        key.str.replace(r'^="([^"]+)"$', "$1").str.replace(r"^([0-9]+)[.,]00?$", "$1"),
        pl.when(has_all_digits & is_integer).then(key.str.replace("[.,]", "").str.head(exponent + 1)).otherwise(key),
    ):
        keys = keys.select(key=step)
    return keys.to_series()
