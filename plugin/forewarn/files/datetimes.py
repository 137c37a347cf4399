"""Parses columns of dates and times in ISO, locale, spreadsheet serial and Unix formats."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Literal
from zoneinfo import available_timezones

import polars as pl
from dateutil import parser

from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.files.sheet import Sheet

DateOrder = Literal["day-first", "month-first", "year-first"]

# A column has few distinct dates but many distinct times, so dateutil parses only the date, and polars the time.
_DATETIME_PATTERN = (
    r"(?i)^(?<date>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?\s*(?:(?<meridiem>[ap])\.?m\.?)?"
    r"\s*(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<zone_hour>[01][0-9]):?(?<zone_minute>[0-5][0-9])?)?)?$"
)
_AMBIGUOUS_DATE_PATTERN = re.compile(r"(?:[a-zA-Z]+,? )?(\d{1,2})[/-](\d{1,2})[/-]\d{2,4}")
_SHORT_YEAR_DATE_PATTERN = re.compile(r"(\d\d)([/.-]) ?(\d{1,2})\2 ?(\d{1,2})\.?")
_SENTINEL_YEAR = 1904  # a leap year that no course uses
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001


@dataclass(frozen=True)
class DateHints:
    """User-supplied defaults for dates with an ambiguous order, no year or no time zone."""

    order: DateOrder | None = None
    year: int | None = None
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.zone and self.zone not in available_timezones():
            raise ForewarnError(f"{self.zone!r} is not a time zone: write it as Europe/Dublin.")


def parse_datetime_columns(
    sheet: Sheet, columns: Sequence[str], course: Course, hints: DateHints, deadline_columns: Sequence[str] = ()
) -> list[pl.Series]:
    """Naive times are in `hints.zone` or the course's zone. A bare date is 00:00, or 23:59:59 in `deadline_columns`."""
    components_by_column = {column: _split_components(sheet.rows[column]) for column in columns}
    date_texts = {text for components in components_by_column.values() for text in components["date"].unique()}
    if not hints.order and (texts := _list_possible_year_first_dates(date_texts, course)):
        problem = "may start with its year: pass --dates year-first, or else day-first or month-first"
        for column, components in components_by_column.items():
            _reject_dates(sheet, column, components, texts, problem)
    hints = replace(hints, order=hints.order or _infer_date_order(date_texts))
    parsed_columns = []
    for column, components in components_by_column.items():
        components = components.with_columns(day=_parse_dates(sheet, column, components, hints, course))
        timestamps = _build_timestamps(components, hints.zone or course.timezone, column in deadline_columns)
        cells = sheet.rows[column]
        times = cells.replace_strict(components["text"], timestamps, default=None, return_dtype=timestamps.dtype)
        is_invalid = times.is_null() & cells.is_not_null()
        sheet.reject_invalid_rows(column, is_invalid, "is not a date: write it as 2027-02-01 14:30")
        parsed_columns.append(times.alias(column))
    return parsed_columns


def find_date_order(sheet: Sheet, column: str, course: Course, hints: DateHints) -> DateOrder:
    """Returns the order with which any part of `column` is parsed as the whole is. Raises as parsing the whole does."""
    parse_datetime_columns(sheet, [column], course, hints)
    return hints.order or _infer_date_order(_split_components(sheet.rows[column])["date"]) or "day-first"


def _split_components(cells: pl.Series) -> pl.DataFrame:
    text, number = pl.col("narrow"), pl.col("narrow").str.replace(",", ".").cast(pl.Float64, strict=False)
    serial = pl.lit(_SPREADSHEET_EPOCH) + pl.duration(seconds=(number * 86_400).round().cast(pl.Int64, strict=False))
    unix_time = pl.from_epoch(number.cast(pl.Int64, strict=False), "s")
    normalized = (
        pl.when(text.str.contains(r"^[0-9]{5}$")).then(serial.dt.to_string("%F"))
        .when(text.str.contains(r"^[0-9]{5}[.,][0-9]+$")).then(serial.dt.to_string("%FT%T"))
        .when(text.str.contains(r"^[0-9]{10}$")).then(unix_time.dt.to_string("%FT%TZ"))
        .otherwise(text)
    )  # fmt: skip
    texts = cells.drop_nulls().unique().to_frame("text")
    texts = texts.with_columns(narrow=pl.col("text").str.normalize("NFKC"))  # full-width digits
    if not texts["narrow"].str.contains(r"^[0-9.,]+$").any():
        normalized = text
    components = texts.with_columns(normalized.str.extract_groups(_DATETIME_PATTERN).alias("parts")).unnest("parts")
    return components.with_columns(pl.col("date").fill_null(""))


def _infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    pairs = [(int(match[1]), int(match[2])) for text in texts if (match := _AMBIGUOUS_DATE_PATTERN.fullmatch(text))]
    if any(first > 12 for first, _ in pairs):
        return "day-first"
    return "month-first" if any(second > 12 for _, second in pairs) else None


def _list_possible_year_first_dates(texts: Iterable[str], course: Course) -> list[str]:
    """Returns the dates such as 26/10/17, if reading the year first fits the course as well as reading it last."""

    def get_distance(day: date) -> timedelta:
        return max(course.start - day, day - course.end, timedelta())

    short_texts = [text for text in texts if _SHORT_YEAR_DATE_PATTERN.fullmatch(text)]
    year_first = [_parse_year_first_date(text) for text in short_texts]
    if not short_texts or None in year_first:
        return []
    for is_day_first in (True, False):
        days = [_parse_with_dateutil(text, is_day_first, _SENTINEL_YEAR) for text in short_texts]
        distance, year_first_distance = (
            sum((get_distance(day) for day in reading if day), timedelta()) for reading in (days, year_first)
        )
        if None not in days and (days == year_first or distance < year_first_distance):
            return []
    return short_texts


def _parse_year_first_date(text: str) -> date | None:
    with suppress(ValueError):
        if match := _SHORT_YEAR_DATE_PATTERN.fullmatch(text):
            return date(2000 + int(match[1]), int(match[3]), int(match[4]))
    return None


def _reject_dates(sheet: Sheet, column: str, components: pl.DataFrame, texts: list[str], problem: str) -> None:
    cells = components.filter(pl.col("date").is_in(texts))["text"]
    sheet.reject_invalid_rows(column, sheet.rows[column].is_in(cells.implode()), problem)


def _parse_dates(sheet: Sheet, column: str, components: pl.DataFrame, hints: DateHints, course: Course) -> pl.Series:
    days: dict[str, date | None] = {}
    problems: dict[str, list[str]] = {}
    for text in components["date"].unique():
        try:
            candidates = [_parse_date(text, hints.order, year) for year in _list_candidate_years(hints.year, course)]
            midpoint = course.start + (course.end - course.start) / 2
            days[text] = min(filter(None, candidates), key=lambda day: abs(day - midpoint), default=None)
        except _AmbiguousDateError as error:
            problems.setdefault(str(error), []).append(text)
    for problem, texts in sorted(problems.items()):
        _reject_dates(sheet, column, components, texts, problem)
    return components["date"].replace_strict(days, return_dtype=pl.Date)


def _list_candidate_years(year: int | None, course: Course) -> Sequence[int | None]:
    """If the course spans two calendar years and `year` is one of them, both are candidates."""
    years = range(course.start.year, course.end.year + 1)
    return years if year in years and len(years) == 2 else [year]


class _AmbiguousDateError(Exception):
    """Its message is the `problem` for `Sheet.reject_invalid_rows`."""


def _parse_date(text: str, order: DateOrder | None, year: int | None) -> date | None:
    text = re.sub(r"\s*\(\w{1,3}\)$", "", text)  # the weekday, as in 10月17日(土)
    text = re.sub(r"^(\d\d\s*[年년])", r"20\1", text)
    if re.fullmatch(r"\d{1,2}\s*[月월].*", text):
        order = "month-first"
    text = re.sub(r"\s*[日일]$", "", re.sub(r"\s*[年月년월]\s*", "-", text))
    if order == "year-first" and _SHORT_YEAR_DATE_PATTERN.fullmatch(text):
        return _parse_year_first_date(text)
    year_first = bool(re.match(r"\d{4}", text))
    if yearless := re.fullmatch(r"\d{1,2}([/.-])\d{1,2}\.?", text):
        text = text.removesuffix(".") + f"{yearless[1]}{year or _SENTINEL_YEAR}"
    day_first = not year_first and (order == "day-first" or "." in text)
    day = _parse_with_dateutil(text, day_first, year or _SENTINEL_YEAR)
    if day and day.year == _SENTINEL_YEAR:
        raise _AmbiguousDateError("has no year: pass --year")
    if day and (numeric := _AMBIGUOUS_DATE_PATTERN.fullmatch(text)):
        if order == "year-first" and not yearless:
            raise _AmbiguousDateError("does not start with its year: correct it")
        if order is None and day.day != day.month:
            raise _AmbiguousDateError("can be read in two ways: pass --dates day-first or --dates month-first")
        if day.day != int(numeric[1 if day_first else 2]):
            raise _AmbiguousDateError(f"is not {order}, as the file's other dates are: correct it")
    return day if day and day.year > 1900 else None


def _parse_with_dateutil(text: str, day_first: bool, year: int) -> date | None:
    """Returns None unless `text` has a day and a month but no time. Two defaults reveal a missing component."""
    parse = partial(parser.parse, text[:60], dayfirst=day_first, ignoretz=True)
    with suppress(ValueError, ArithmeticError):
        first, second = parse(default=datetime(year, 1, 1)), parse(default=datetime(year, 3, 2))  # noqa: DTZ001
        if first == second and ":" not in text and first.hour == 0:
            return first.date()
    return None


def _build_timestamps(components: pl.DataFrame, zone: str, is_deadline: bool) -> pl.Series:
    def parse_group(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour, meridiem = parse_group("hour"), pl.col("meridiem").str.to_lowercase()
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + (meridiem == "p") * 12)
    seconds = hour * 3600 + parse_group("minute") * 60 + parse_group("second")
    if is_deadline:
        seconds = pl.when(pl.col("hour").is_null()).then(86_399).otherwise(seconds)
    naive = pl.when(seconds <= 86_400).then(pl.col("day").cast(pl.Datetime("us")) + _to_duration(seconds))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset = sign * (parse_group("zone_hour") * 3600 + parse_group("zone_minute") * 60)
    # A nonexistent time in the DST gap is shifted forward by one hour.
    candidates = (naive, naive + timedelta(hours=1))
    localized = (time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null") for time in candidates)
    local = pl.coalesce(localized).dt.convert_time_zone("UTC")
    from_offset = (naive - _to_duration(offset)).dt.replace_time_zone("UTC")
    return components.select(pl.when(pl.col("zone").is_null()).then(local).otherwise(from_offset)).to_series()


def _to_duration(seconds: pl.Expr) -> pl.Expr:
    return pl.duration(microseconds=(seconds * 1_000_000).round().cast(pl.Int64), time_unit="us")
