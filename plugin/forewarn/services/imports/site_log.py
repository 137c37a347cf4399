"""Imports the log of a whole Moodle site: one recorded import for each course, saved all together or not at all."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.imports.entries import ImportSource
from forewarn.errors import ForewarnError
from forewarn.files.frame_spool import FrameSpool
from forewarn.files.moodle_site_log import SiteLog, SplitCounts
from forewarn.files.report import format_names
from forewarn.services.imports import site_catalog
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.logs import preview_moodle_log
from forewarn.services.imports.plan import ImportPlan, save_import_plans
from forewarn.services.imports.preview import ImportOptions, UploadContext
from forewarn.services.imports.upload import build_preview, format_import_summary
from forewarn.settings import Settings

TIMEZONE_HINT = "pass --timezone"  # the console replaces it with the name of its field
MAX_COURSE_ROW_COUNT = 400_000  # one course's rows are in memory together


@dataclass(frozen=True)
class SiteLogRequest:
    path: Path
    site: str | None
    options: ImportOptions
    source: ImportSource | None = None  # None previews the import
    max_course_count: int | None = None


@dataclass
class CourseResult:
    course_id: int
    course_key: str
    row_count: int
    inferred_count: int
    lines: list[str] = field(default_factory=list)  # the summary of the course's import
    difference: str = ""
    losses: list[str] = field(default_factory=list)
    skip_reason: str | None = None
    import_id: int | None = None


@dataclass
class SiteLogResult:
    """Has no rows of the log, so its size depends only on the number of courses."""

    courses: list[CourseResult]
    notes: list[str]

    @property
    def accepted_courses(self) -> list[CourseResult]:
        return [course for course in self.courses if not course.skip_reason]

    def format_summary(self) -> str:
        accepted, skipped_count = self.accepted_courses, len(self.courses) - len(self.accepted_courses)
        rows = format_count(sum(course.row_count for course in accepted), "row")
        skipped = f" Left out {format_count(skipped_count, 'course')}." if skipped_count else ""
        return f"Moodle site log: {rows} of {format_count(len(accepted), 'course')}.{skipped}"

    def format_import_ids(self) -> str:
        """Returns the arguments of `forewarn import undo`, such as "12-31". A concurrent import may leave a gap."""
        import_ids = [course.import_id for course in self.courses if course.import_id]
        runs = [[*run] for _, run in groupby(enumerate(import_ids), lambda pair: pair[1] - pair[0])]
        return " ".join(f"{run[0][1]}-{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in runs)


def import_site_log(database: Database, settings: Settings, request: SiteLogRequest) -> SiteLogResult:
    site, courses = site_catalog.select_site(database, request.site)
    options, period = request.options, _build_period(courses, request.options.date_hints.zone)
    (temporary_directory := settings.home / "tmp").mkdir(mode=0o700, exist_ok=True)  # /tmp is often in memory
    with tempfile.TemporaryFile(dir=temporary_directory) as file:
        log = SiteLog(request.path, options.encoding, options.date_hints, period, FrameSpool(file))
        _require_at_most(request.path, log.row_count, options.max_row_count, "rows")
        catalog, notes = site_catalog.load_site_catalog(settings, database, site, courses)
        counts = log.split_by_course(catalog)
        logged_courses = [course for course in courses if log.get_course_row_count(course.settings.key)]
        _require_at_most(request.path, len(logged_courses), request.max_course_count, "courses")
        result = SiteLogResult([], [*_format_counts(log, counts, courses), *notes, *log.notes])
        plans = _iter_plans(database, log, site, logged_courses, counts, result)
        if source := request.source:
            import_ids = save_import_plans(database, ((plan, source) for plan in plans))
            for course, import_id in zip(result.accepted_courses, import_ids, strict=True):
                course.import_id = import_id
        else:
            for plan in plans:
                del plan  # frees its rows before the next course is read
    if not result.accepted_courses:
        causes = [*result.notes, *(f"{course.course_key}: {course.skip_reason}" for course in result.courses[:1])]
        raise ForewarnError(
            f"{request.path} has no activity of any course's students: check the file and the rosters. "
            + " ".join(causes)
        )
    return result


def _build_period(courses: Sequence[StoredCourse], zone: str | None) -> Course:
    zones = sorted({course.settings.timezone for course in courses})
    if not zone and len(zones) > 1:
        raise ForewarnError(
            f"The site's courses are in several time zones ({format_names(zones)}), but a log is in that of "
            f"whoever downloaded it: {TIMEZONE_HINT}."
        )
    start, end = min(course.settings.start for course in courses), max(course.settings.end for course in courses)
    return Course(key="site", start=start, end=end, timezone=zones[0])


def _require_at_most(path: Path, count: int, limit: int | None, noun: str) -> None:
    if limit and count > limit:
        raise ForewarnError(
            f"{path} has {count:,} {noun}, and the console takes {limit:,}: "
            "run `forewarn import site-log FILE` on the server, which takes any size."
        )


def _iter_plans(
    database: Database,
    log: SiteLog,
    site: str,
    courses: Sequence[StoredCourse],
    counts: SplitCounts,
    result: SiteLogResult,
) -> Iterator[ImportPlan]:
    """Appends each course to `result`. A course whose rows cannot be imported does not stop the others."""
    for course in courses:
        key = course.settings.key
        entry = CourseResult(course.id, key, log.get_course_row_count(key), counts.inferred[key])
        result.courses.append(entry)
        try:
            yield _plan_course(database, log, site, course, entry)
        except DatabaseUnavailableError:
            raise
        except ForewarnError as error:
            entry.skip_reason = str(error).replace(log.file, "the log")


def _plan_course(database: Database, log: SiteLog, site: str, course: StoredCourse, entry: CourseResult) -> ImportPlan:
    if entry.row_count > MAX_COURSE_ROW_COUNT:
        raise ForewarnError(
            f"It has over {MAX_COURSE_ROW_COUNT:,} rows: import the course's own log with `forewarn import log`."
        )
    sheet, options = log.load_course_sheet(entry.course_key), ImportOptions(log.hints)
    with database.begin_read() as connection:
        upload = UploadContext(connection, course, sheet, options)
        preview = build_preview(upload, lambda context: preview_moodle_log(context, site))
    assert preview.plan
    entry.lines, entry.difference = format_import_summary(preview), preview.plan.difference.format_summary()
    entry.losses = preview.plan.difference.losses
    return preview.plan


def _format_counts(log: SiteLog, counts: SplitCounts, courses: Sequence[StoredCourse]) -> list[str]:
    def format_breakdown(row_counts: Counter[str], prefix: str = "") -> str:
        ordered = sorted(row_counts.items(), key=lambda item: (-item[1], item[0]))
        return (
            f"{row_counts.total():,} ({format_names([f'{prefix}{name[:60]}: {count:,}' for name, count in ordered])})"
        )

    lines = [f"Rows in the log: {log.row_count:,}."]
    if counts.unknown_courses:
        breakdown = format_breakdown(counts.unknown_courses, "course ")
        lines.append(f"Left out, rows of Moodle courses that are not in Forewarn: {breakdown}.")
    if counts.unplaced_activities:
        lines.append(f"Left out, rows whose course is not certain: {format_breakdown(counts.unplaced_activities)}.")
    if counts.outside_courses:
        lines.append(f"Left out, rows outside any course, such as logins: {counts.outside_courses:,}.")
    if keys := [course.settings.key for course in courses if not log.get_course_row_count(course.settings.key)]:
        lines.append(f"Courses with no rows in the log: {format_names(keys)}.")
    return lines
