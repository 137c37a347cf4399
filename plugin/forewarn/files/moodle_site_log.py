"""Splits the log of a whole Moodle site into the logs of its courses. Only one batch of rows is in memory at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints, find_date_order, parse_datetime_columns
from forewarn.files.frame_spool import FrameSpool
from forewarn.files.moodle_headings import accept_translations, build_header_error, translate_headings
from forewarn.files.moodle_log import MOODLE_LOG_COLUMNS, prepare_log_sheet, sort_oldest_first
from forewarn.files.moodle_log_ids import COURSE_ID_PATTERN, MODULE_ID_PATTERN, USER_ID_PATTERN
from forewarn.files.moodle_module_courses import ModuleEvidence
from forewarn.files.report import ReadReport
from forewarn.files.sheet import ROW_NUMBER, Sheet, iter_sheet_batches

_CLOCK_PATTERN = r"[0-9]{1,2}:.*|^[0-9]{5,}[.,]?[0-9]*$"  # the second form is a serial or Unix time
_MAX_DATE_COUNT = 50_000
_IS_COURSE_CONTEXT = pl.col("event_context").str.starts_with("Course: ")
_IS_ACTIVITY_CONTEXT = pl.col("event_context").str.extract("^([^:]+): ").is_in(["Course", "Category", "User"]).not_()


@dataclass(frozen=True)
class SiteCatalog:
    """What is known about the site besides its log. The ids are Moodle's."""

    course_keys: Mapping[int, Sequence[str]]  # course id -> the keys of the courses that it belongs to
    module_courses: Mapping[int, int]  # module id -> course id
    listed_course_ids: Collection[int]  # the courses whose modules are all in `module_courses`
    enrolments: pl.DataFrame  # `course` and `user`


@dataclass
class SplitCounts:
    inferred: Counter[str] = field(default_factory=Counter)  # by course key: rows whose course was inferred
    unknown_courses: Counter[str] = field(default_factory=Counter)  # by course id
    unplaced_activities: Counter[str] = field(default_factory=Counter)  # by context
    outside_courses: int = 0


class SiteLog:
    """The constructor reads the file into `spool`, where a batch's key is its index and a course's is its key."""

    def __init__(
        self, path: Path, encoding: str, hints: DateHints, period: Course, spool: FrameSpool[int | str]
    ) -> None:
        """`period` spans the dates of all courses. Raises ForewarnError if a row cannot be parsed."""
        self.file, self._spool, self._period = str(path), spool, period
        self._batch_count = self.row_count = 0
        samples: pl.DataFrame | None = None
        for batch in _iter_english_batches(path, encoding):
            sheet, date_order = prepare_log_sheet(batch)
            hints = replace(hints, order=hints.order or date_order)
            spool.append_rows(self._batch_count, _add_ids(sheet.rows))
            self._batch_count, self.row_count = self._batch_count + 1, self.row_count + sheet.rows.height
            samples = _add_date_samples(samples, sheet.rows)
            self._template = replace(sheet, rows=sheet.rows.clear(), language_name=None)
        if samples is None:
            raise build_header_error(path, "Moodle's log report")
        if not self.row_count:
            raise ForewarnError(f"{path} has only a header: download the log for all days.")
        # One course's dates may all be ambiguous, so the whole file decides their order.
        self.hints = replace(hints, order=find_date_order(replace(self._template, rows=samples), "time", period, hints))
        self.notes = self._template.report.notes

    def split_by_course(self, catalog: SiteCatalog) -> SplitCounts:
        evidence, context_scopes = ModuleEvidence(), []
        for rows in self._iter_batches():
            times = parse_datetime_columns(replace(self._template, rows=rows), ["time"], self._period, self.hints)[0]
            ids = rows.select(times, "user", "module", "course", is_course_view=pl.col("event_name") == "Course viewed")
            evidence.add_rows(sort_oldest_first(ids))
            context_scopes.append(rows.select("event_context", "module", "course").unique())
            context_scopes = [pl.concat(context_scopes).unique()]
        inferred = evidence.infer_courses(catalog.enrolments)
        inferred = {module: course for module, course in inferred.items() if course not in catalog.listed_course_ids}
        modules = pl.DataFrame(
            [(*pair, pair[0] not in catalog.module_courses) for pair in {**inferred, **catalog.module_courses}.items()],
            {"module": pl.UInt32, "module_course": pl.UInt32, "is_inferred": pl.Boolean},
            orient="row",
        )
        contexts, counts = _find_unique_scopes(context_scopes[0]), SplitCounts()
        for rows in self._iter_batches():
            self._distribute_rows(_assign_courses(rows, contexts, modules), catalog, counts)
        return counts

    def load_course_sheet(self, course_key: str) -> Sheet:
        return replace(self._template, rows=self._spool.load_rows(course_key), report=ReadReport())

    def get_course_row_count(self, course_key: str) -> int:
        return self._spool.row_counts.get(course_key, 0)

    def _iter_batches(self) -> Iterator[pl.DataFrame]:
        return map(self._spool.load_rows, range(self._batch_count))

    def _distribute_rows(self, rows: pl.DataFrame, catalog: SiteCatalog, counts: SplitCounts) -> None:
        unplaced = rows.filter(pl.col("course").is_null())
        activities = unplaced.filter(pl.col("module").is_not_null() | _IS_ACTIVITY_CONTEXT | _IS_COURSE_CONTEXT)
        counts.unplaced_activities.update(activities["event_context"].fill_null("unknown"))
        counts.outside_courses += unplaced.height - activities.height
        is_known = pl.col("course").is_in(list(catalog.course_keys))
        counts.unknown_courses.update(rows.filter(~is_known)["course"].cast(pl.String))
        pairs = [(course_id, key) for course_id, keys in catalog.course_keys.items() for key in keys]
        course_keys = pl.DataFrame(pairs, {"course": pl.UInt32, "key": pl.String}, orient="row")
        for (key,), course_rows in rows.join(course_keys, "course", maintain_order="left").group_by("key"):
            self._spool.append_rows(str(key), course_rows.select(self._template.rows.columns))
            counts.inferred[str(key)] += int(course_rows["is_inferred"].sum())


def _iter_english_batches(path: Path, encoding: str) -> Iterator[Sheet]:
    def is_log_header(columns: Collection[str]) -> bool:
        return {*MOODLE_LOG_COLUMNS} <= {*columns}

    for batch in iter_sheet_batches(path, accept_translations(is_log_header), encoding):
        if not is_log_header((sheet := translate_headings(batch, is_log_header)).headings):
            return
        yield sheet


def _add_ids(rows: pl.DataFrame) -> pl.DataFrame:
    patterns = {"user": USER_ID_PATTERN, "module": MODULE_ID_PATTERN, "course": COURSE_ID_PATTERN}
    ids = (pl.col("description").str.extract(pattern).alias(name) for name, pattern in patterns.items())
    return rows.with_columns(text.cast(pl.UInt32, strict=False).replace(0, None) for text in ids)


def _add_date_samples(samples: pl.DataFrame | None, rows: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first row of each distinct date."""
    rows = rows.select(ROW_NUMBER, "time")
    rows = rows if samples is None else pl.concat([samples, rows])
    return rows.filter(pl.col("time").str.replace(_CLOCK_PATTERN, "").is_first_distinct()).head(_MAX_DATE_COUNT)


def _find_unique_scopes(scopes: pl.DataFrame) -> pl.DataFrame:
    """Returns the module or course that a context such as "Quiz: Week 1" stands for, if it is the only one."""

    def select_only_value(name: str) -> pl.Expr:
        values = pl.col(name).drop_nulls()
        return pl.when(values.n_unique() == 1).then(values.first())

    return scopes.group_by("event_context").agg(
        context_module=pl.when(_IS_ACTIVITY_CONTEXT.first()).then(select_only_value("module")),
        context_course=pl.when(_IS_COURSE_CONTEXT.first()).then(select_only_value("course")),
    )


def _assign_courses(rows: pl.DataFrame, contexts: pl.DataFrame, modules: pl.DataFrame) -> pl.DataFrame:
    """Fills `course` from the row's module or context, and adds `is_inferred`."""
    rows = rows.join(contexts, "event_context", "left", maintain_order="left")
    rows = rows.with_columns(module=pl.coalesce("module", "context_module"))
    rows = rows.join(modules, "module", "left", maintain_order="left")
    return rows.with_columns(
        course=pl.coalesce("course", "module_course", "context_course"),
        is_inferred=pl.col("course").is_null() & pl.col("is_inferred"),
    )
