"""Property tests for parsing numbers, times and text."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints, parse_datetime_columns
from forewarn.files.folder import read_records, write_course_folder
from forewarn.files.numbers import parse_number_column
from forewarn.files.sheet import ROW_NUMBER, Sheet
from forewarn.records import make_records

COURSE = Course(key="c", start=date(2027, 2, 1), end=date(2027, 5, 28), timezone="America/New_York")
TIMESTAMPS = st.integers(0, 60 * 365 * 1440).map(
    lambda count: datetime(2000, 1, 1, tzinfo=UTC) + timedelta(minutes=count)
)


def build_sheet(cells, separator=","):
    rows = pl.DataFrame({"x": cells}, {"x": pl.String}).with_row_index(ROW_NUMBER, 2)
    return Sheet("file.csv", {"x": "x"}, rows, separator)


def parse_times(cells, **hints):
    return parse_datetime_columns(build_sheet(cells), ["x"], COURSE, DateHints(**hints))[0].to_list()


@given(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_numbers_with_either_decimal_mark_and_any_grouping(numbers, separators):
    cells = [f"{number:,.2f}".translate(str.maketrans(".,", separators)) for number in numbers]
    assert parse_number_column(build_sheet(cells), "x").to_list() == [float(number) for number in numbers]


@given(st.integers(1_000, 999_999))
def test_three_decimals_are_resolved_by_the_delimiter_or_rejected(thousandths):
    number = Decimal(thousandths).scaleb(-3)
    point, comma = str(number), str(number).replace(".", ",")
    assert (
        parse_number_column(build_sheet([point]), "x")[0]
        == parse_number_column(build_sheet([comma], ";"), "x")[0]
        == float(number)
    )
    for ambiguous_sheet in (build_sheet([point], ";"), build_sheet([comma])):
        with pytest.raises(ForewarnError, match="two ways"):
            parse_number_column(ambiguous_sheet, "x")


@given(
    TIMESTAMPS,
    st.sampled_from(
        [
            ("%Y-%m-%d %H:%M", None),
            ("%Y/%m/%d %H:%M:%S", "day-first"),
            ("%d.%m.%Y %H:%M", None),
            ("%d/%m/%y, %H:%M:%S", "day-first"),
            ("%m/%d/%Y %I:%M %p", "month-first"),
            ("%A, %d %B %Y, %I:%M %p", None),
            ("%b %d, %Y at %I:%M%p", None),
            ("%Y年%m月%d日 %H:%M", None),
        ]
    ),
)
def test_local_times_are_parsed_in_every_format(timestamp, date_format):
    local = timestamp.astimezone(COURSE.zone)
    assert parse_times([local.strftime(date_format[0])], order=date_format[1]) == [
        local.replace(fold=0).astimezone(UTC)
    ]


@given(TIMESTAMPS, st.integers(-48, 56), st.integers(0, 59_999_999))
def test_times_with_a_zone_are_exact(minute, quarters, microseconds):
    timestamp = minute + timedelta(microseconds=microseconds)
    assert parse_times([timestamp.astimezone(timezone(timedelta(minutes=15 * quarters))).isoformat()]) == [timestamp]


@given(st.text("0123456789/-.,:+ TZeapmFb", min_size=1, max_size=24))
def test_any_cell_is_parsed_or_rejected_with_its_row_number(cell):
    for parse_cell in (lambda: parse_times([cell]), lambda: parse_number_column(build_sheet([cell]), "x").to_list()):
        try:
            result = parse_cell()[0]
        except ForewarnError as error:
            result = error if "row 2, column x" in str(error) else None
        assert result is not None


def test_one_unambiguous_date_sets_the_order_and_a_conflicting_one_is_rejected():
    assert [time.month for time in parse_times(["03/02/2027 12:00", "25/02/2027 12:00"])] == [2, 2]
    with pytest.raises(ForewarnError, match=r"row 3.*is not day-first"):
        parse_times(["25/02/2027", "02/25/2027"])


def test_unix_times_serial_dates_skipped_hours_and_another_zone():
    assert parse_times(["1798905840", "46419.5", "2027-03-14 02:30"]) == [
        datetime(2027, 1, 2, 16, 4, tzinfo=UTC),
        datetime(2027, 2, 1, 12, tzinfo=COURSE.zone),
        datetime(2027, 3, 14, 3, 30, tzinfo=COURSE.zone),
    ]
    assert parse_times(["2027-02-01 09:00"], zone="Asia/Tokyo") == [
        datetime(2027, 2, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))
    ]


SPECIAL_CHARACTER_TEXT = (
    st.text(st.sampled_from("'\"=+-@,;|\t\r\n a0é\u2028\ufeff`#\\"), min_size=1).map(str.strip).filter(bool)
)


@settings(max_examples=20)
@given(st.dictionaries(SPECIAL_CHARACTER_TEXT, SPECIAL_CHARACTER_TEXT, min_size=1, max_size=15))
def test_any_text_round_trips_through_a_course_folder(tmp_path_factory, titles):
    directory = tmp_path_factory.mktemp("folder")
    write_course_folder(
        make_records(COURSE, items=pl.DataFrame({"item": list(titles), "title": titles.values()})), directory
    )
    assert dict(read_records(directory).items.select("item", "title").iter_rows()) == titles


@given(st.dates(COURSE.start, COURSE.end), st.sampled_from(["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%y年 %m月 %d日"]))
def test_a_leading_short_year_is_never_misread(day, date_format):
    assert parse_times([day.strftime(date_format)], order="year-first")[0].astimezone(COURSE.zone).date() == day
    try:
        result = parse_times([day.strftime(date_format)])[0].astimezone(COURSE.zone).date()
    except ForewarnError as error:
        result = day if "--dates year-first" in str(error) and "年" not in date_format else None
    assert result == day
