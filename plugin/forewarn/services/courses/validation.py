"""Validates and normalises course settings entered by users."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any

import msgspec

from forewarn.course import MAX_FAILURE_RATE, MIN_FAILURE_RATE, Course
from forewarn.db.database import Connection, Database
from forewarn.db.dialects import acquire_advisory_lock
from forewarn.errors import ForewarnError

MIN_DATE, MAX_DATE = date(1970, 1, 1), date(2199, 12, 31)
MAX_TEXT_LENGTH = 500
MAX_BREAKS = 50
MAX_LINKS = 500

Break = tuple[date, date]

_IRI_PATTERN = re.compile(r"[A-Za-z][\w+.-]*:\S+")
_ISO_DATE_REGEX = r"(\d{4}-\d\d-\d\d)"
_BREAK_PATTERN = re.compile(rf"{_ISO_DATE_REGEX}(?:\s*(?:\.\.|to|/|[-\u2013])\s*{_ISO_DATE_REGEX})?")


@contextmanager
def lock_course_settings(database: Database) -> Iterator[Connection]:
    """Opens a write transaction that is serialised with all other changes to course settings, including imports."""
    with database.begin_write() as connection:
        acquire_advisory_lock(connection, "switching")
        yield connection


def build_validated_course(course: Course | None, **changes: Any) -> Course:
    """Every setting in `changes` is marked as confirmed, even if its value is the same."""
    values = msgspec.to_builtins(course) if course else {}
    values["unconfirmed"] = [name for name in values.get("unconfirmed", ()) if name not in changes]
    for name, value in changes.items():
        values[name] = _normalize_setting(name, value, values.get(name))
    try:
        return msgspec.convert(msgspec.to_builtins(values), Course)
    except msgspec.ValidationError as error:
        cause = re.sub(r"^(.*) - at `\$\.(.*)`$", r"`\2` is wrong (\1)", str(error))
        raise ForewarnError(f"The settings cannot be used, since {cause}: correct that.") from error


def parse_break(text: str) -> Break:
    """Parses `DATE` or `FIRST..LAST`."""
    with suppress(ValueError):
        if match := _BREAK_PATTERN.fullmatch(text.strip()):
            return date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1])
    raise ForewarnError(f"{text.strip()[:80]!r} is not a break: write it as 2027-03-29..2027-04-09.")


def validate_text(field_name: str, text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise ForewarnError(f"The {field_name} must be one line of at most {MAX_TEXT_LENGTH} characters: correct it.")
    return text


def validate_date(day: date) -> date:
    if not MIN_DATE <= day <= MAX_DATE:
        raise ForewarnError(f"{day} is not between {MIN_DATE.year} and {MAX_DATE.year}: correct the year.")
    return day


def validate_failure_rate(rate: float | None) -> float | None:
    if rate is not None and not MIN_FAILURE_RATE <= rate <= MAX_FAILURE_RATE:
        limits = f"from {MIN_FAILURE_RATE} to {MAX_FAILURE_RATE}"
        raise ForewarnError(
            f"`expected_failure_rate` is {rate:g}, but must be a percentage {limits}: write 15 for 15%."
        )
    return rate


def _normalize_setting(name: str, value: Any, old_value: Any) -> Any:
    if name in ("key", "title", "series", "timezone"):
        return validate_text(name, value.strip())
    if name in ("start", "end"):
        return validate_date(value)
    if name == "expected_failure_rate":
        return validate_failure_rate(value)
    if name == "breaks":
        if len(set(value)) > MAX_BREAKS:
            raise ForewarnError(f"A course can have at most {MAX_BREAKS} breaks: join or remove some.")
        return sorted({(validate_date(first), validate_date(last)) for first, last in value})
    if name in ("activities", "account_homes"):
        return _normalize_links(name, value, old_value or ())
    return value


def _normalize_links(name: str, values: list[str], old_links: tuple[str, ...]) -> list[str]:
    links = list(dict.fromkeys(validate_text("address", value.strip()) for value in values if value.strip()))
    if len(links) > MAX_LINKS:
        raise ForewarnError(f"A course can have at most {MAX_LINKS} {name}: link the activity that holds the others.")
    for link in links:
        if link not in old_links and name == "activities" and not _IRI_PATTERN.fullmatch(link):
            raise ForewarnError(f"{link!r} is not an activity's id: give a full IRI, such as https://lms.example/c/7.")
    return links
