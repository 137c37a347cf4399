"""Parses a column of numbers with a decimal point or a decimal comma."""

import polars as pl

from forewarn.files.sheet import Sheet

_NUMBER_REGEX_TEMPLATE = (
    r"^[+-]?(\d+|[1-9]\d{{0,2}}([{group} '\u00a0\u202f]\d{{3}})+)?({decimal}\d*)?([eE][+-]?\d{{1,2}})?$"
)
_DEFAULT_DECIMAL_SEPARATORS = {",": ".", None: ".", ";": ","}  # by CSV separator
_FULL_WIDTH_CHARACTERS = {chr(ord(character) + 0xFEE0): character for character in "0123456789.,+-%"}
MAX_ABSOLUTE_VALUE = 2**31 - 1


def parse_number_column(
    sheet: Sheet, column: str, *, as_integer: bool = False, allow_percent_sign: bool = False
) -> pl.Series:
    cells = sheet.rows[column]
    texts = cells.drop_nulls().unique()
    stripped = texts.str.replace_many(_FULL_WIDTH_CHARACTERS)
    if allow_percent_sign:
        stripped = stripped.str.strip_suffix("%").str.strip_chars()
    parsed = pl.DataFrame({".": _parse_decimals(stripped, ".", ","), ",": _parse_decimals(stripped, ",", ".")})

    def reject_values(is_invalid: pl.Expr, problem: str) -> None:
        invalid_texts = texts.filter(parsed.select(is_invalid).to_series())
        sheet.reject_invalid_rows(column, cells.is_in(invalid_texts.implode()), problem)

    point, comma = pl.col("."), pl.col(",")
    reject_values(point.is_null() & comma.is_null(), "is not a number")
    # 1,234 is ambiguous. The column's other values determine the decimal separator, or else the CSV separator does.
    candidates = [decimal for decimal in ".," if parsed[decimal].null_count() == 0]
    if as_integer:
        candidates = [decimal for decimal in candidates if (parsed[decimal] % 1 == 0).all()] or candidates
    if len(candidates) != 1:
        default = _DEFAULT_DECIMAL_SEPARATORS.get(sheet.separator)
        has_default = stripped.str.contains(default, literal=True) if default else False
        is_ambiguous = (point != comma) & ~pl.lit(has_default)
        reject_values(is_ambiguous, "can be read in two ways: write it without a thousands mark")
        candidates = [default or "."]
    value = pl.coalesce(pl.col(candidates[0]), point, comma)
    reject_values(value.abs() > MAX_ABSOLUTE_VALUE, "is too large")
    if as_integer:
        reject_values((value % 1 != 0) | (value < 0), "is not a whole number of 0 or more")
    numbers = cells.replace_strict(texts, parsed.select(value).to_series(), default=None, return_dtype=pl.Float64)
    return numbers.cast(pl.Int32) if as_integer else numbers


def is_number(cells: pl.Series) -> pl.Series:
    texts = cells.str.replace_many(_FULL_WIDTH_CHARACTERS)
    return _parse_decimals(texts, ".", ",").is_not_null() | _parse_decimals(texts, ",", ".").is_not_null()


def _parse_decimals(texts: pl.Series, decimal: str, group: str) -> pl.Series:
    """Returns null where a text is not a number with the separators `decimal` and `group` (thousands)."""
    text = pl.first().str.replace("\u2212", "-")
    digits = text.str.replace_all(f"[{group} '\u00a0\u202f]", "").str.replace(",", ".")
    is_match = text.str.contains(_NUMBER_REGEX_TEMPLATE.format(decimal=f"[{decimal}]", group=group))
    return texts.to_frame().select(pl.when(is_match).then(digits.cast(pl.Float64, strict=False))).to_series()
