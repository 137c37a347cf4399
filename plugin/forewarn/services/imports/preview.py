"""The options and context of an import, and the preview of its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.records import load_roster
from forewarn.db.database import Connection
from forewarn.db.imports.steps import MergeRule, StepParameters
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.files.logs import Datasets
from forewarn.files.sheet import Sheet
from forewarn.services.imports.history import CourseHistory
from forewarn.services.imports.learner_matching import LearnerMatcher, reject_duplicate_matches
from forewarn.services.imports.plan import ImportPlan
from forewarn.services.imports.roster_merge import extract_user_ids
from forewarn.services.imports.step_merge import Step

_ROSTER_REMEDY = "first import a roster that has the file's ids or email addresses"


@dataclass(frozen=True)
class ImportOptions:
    """User-supplied values, as typed. Gradebook columns are identified by heading or title."""

    date_hints: DateHints = field(default_factory=DateHints)
    maxima: Mapping[str, str] = field(default_factory=dict)
    due: Mapping[str, str] = field(default_factory=dict)
    same: Mapping[str, str] = field(default_factory=dict)
    skip: tuple[str, ...] = ()
    graded: str = ""  # grading date for columns that have no due date
    replace: bool = False  # discard the rows of previous uploads of this format
    encoding: str = DEFAULT_ENCODING
    max_row_count: int | None = None


@dataclass
class ColumnPlan:
    name: str
    score_count: int
    max: float | None = None
    due: datetime | None = None
    matched_title: str | None = None  # the title of the course's assessment
    exclusion_reason: str | None = None
    missing_options: list[str] = field(default_factory=list)  # max, due or same
    candidate_titles: dict[str, str] = field(default_factory=dict)  # assessment key -> title


@dataclass
class ImportPreview:
    format: str
    people: pl.DataFrame  # the columns of PERSON_SCHEMA, `learner` and `reason`
    step: Step  # the file's own rows, before they are merged with those of earlier imports
    summary: str
    notes: list[str] = field(default_factory=list)
    columns: list[ColumnPlan] = field(default_factory=list)
    plan: ImportPlan | None = None  # None while any column has `missing_options`

    @property
    def matched_count(self) -> int:
        return self.people["learner"].count()

    def list_matches(self) -> list[tuple[str | None, str, str | None, str]]:
        """Returns (name, ids in the file, learner, match reason) for each person, the unmatched first."""
        ids = pl.concat_str("key", "user", "number", "login", "email", separator=", ", ignore_nulls=True)
        people = self.people.sort(pl.col("learner").is_not_null(), maintain_order=True)
        return people.select("name", ids, "learner", "reason").rows()


@dataclass
class UploadContext:
    connection: Connection
    course: StoredCourse
    sheet: Sheet
    options: ImportOptions

    @cached_property
    def roster(self) -> pl.DataFrame:
        return load_roster(self.connection, self.course)

    @cached_property
    def history(self) -> CourseHistory:
        return CourseHistory(self.connection, self.course)

    @cached_property
    def _matcher(self) -> LearnerMatcher:
        user_ids = extract_user_ids(self.history.replay_roster())
        return LearnerMatcher(self.connection, self.course, self.roster, user_ids)

    def match_learners(self, people: pl.DataFrame) -> pl.DataFrame:
        return self._matcher.match(people)

    def match_distinct_learners(self, people: pl.DataFrame) -> pl.DataFrame:
        return self.require_any_match(reject_duplicate_matches(self.match_learners(people)))

    def require_any_match(self, matches: pl.DataFrame, remedy: str = _ROSTER_REMEDY) -> pl.DataFrame:
        if matches.height and not matches["learner"].count():
            raise ForewarnError(
                f"Nobody in {self.sheet.file} matches the roster of {self.course.settings.key}: check the course, "
                f"or {remedy}."
            )
        return matches

    def build_step(self, rule: MergeRule, origin: str, datasets: Datasets, exported_at: datetime | None = None) -> Step:
        zone = (self.options.date_hints.zone or self.course.settings.timezone) if rule == "log" else None
        return Step(StepParameters(rule, origin, datetime.now(UTC), self.options.replace, zone, exported_at), datasets)
