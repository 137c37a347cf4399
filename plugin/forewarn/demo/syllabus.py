"""The sample course: twelve teaching weeks of reading, homework, quizzes and two tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import polars as pl

from forewarn.course import Course
from forewarn.study_settings import ReadingTest, StudySettings

READER_URL, EXERCISES_URL = "https://bookroll.sample.example", "https://exercises.sample.example"
TOPICS = (
    "Describing data",
    "Charts that tell the truth",
    "Probability",
    "Distributions",
    "Sampling",
    "Confidence intervals",
    "Testing hypotheses",
    "Comparing two groups",
    "Correlation",
    "Regression",
    "Tables of counts",
    "Designing a study",
)
TIMEZONE = "Europe/Dublin"
PAGES_PER_CHAPTER = 14
BREAK_AFTER_WEEK, TEST_WEEK = 4, 8


class SampleAssessment(NamedTuple):
    key: str
    title: str
    kind: str
    week: int  # zero-based
    weight: float
    max: float
    difficulty: float


def _iter_assessments() -> Iterator[SampleAssessment]:
    for week in range(len(TOPICS)):
        for label, difficulty in ((f"{week + 1}a", -0.6), (f"{week + 1}b", 0.3 + week % 3 * 0.3)):
            key = f"{EXERCISES_URL}/problems/{label}"
            yield SampleAssessment(key, f"Problem {label}", "homework", week, 1, 1, difficulty)
    for number, week in enumerate((1, 3, 5, 9, 11), 1):
        yield SampleAssessment(f"{EXERCISES_URL}/quizzes/{number}", f"Quiz {number}", "quiz", week, 9, 20, 0)
    yield SampleAssessment(f"{EXERCISES_URL}/tasks/outliers", "Lab: find the outlier", "task", 2, 3, 1, -0.3)
    yield SampleAssessment(f"{EXERCISES_URL}/tasks/intervals", "Lab: build an interval", "task", 5, 3, 1, 0)
    yield SampleAssessment(f"{EXERCISES_URL}/tests/open-book", "Open-book test", "test", TEST_WEEK, 25, 40, 0.3)


CHAPTERS = [(f"chapter-{number}", f"Chapter {number}: {topic}") for number, topic in enumerate(TOPICS, 1)]
ASSESSMENTS = list(_iter_assessments())
OPEN_BOOK_TEST = ASSESSMENTS[-1]


@dataclass(frozen=True)
class SampleOffering:
    id: str  # in the LMS
    label: str
    start: date
    lms_url: str

    @property
    def iri(self) -> str:
        return f"{self.lms_url}/course/view.php?id={self.id}"

    @cached_property
    def course(self) -> Course:
        break_start = self.start + timedelta(weeks=BREAK_AFTER_WEEK)
        return Course(
            key=f"stat101-{self.label.lower().replace(' ', '-')}",
            title=f"Statistics 101, {self.label.lower()} (simulated students)",
            series="stat101",
            start=self.start,
            end=self.start + timedelta(weeks=len(TOPICS) + 1),
            timezone=TIMEZONE,
            pass_mark=50,
            breaks=((break_start, break_start + timedelta(days=6)),),
            activities=(self.iri,),
            account_homes=(self.lms_url, READER_URL),
            studies=StudySettings(reading=(ReadingTest(OPEN_BOOK_TEST.key, mark=60),)),
        )

    def get_week_start(self, week: int) -> datetime:
        return self.course.get_day_start(self.start + timedelta(weeks=week + (week >= BREAK_AFTER_WEEK)))

    def build_assessments_frame(self) -> pl.DataFrame:
        due = [self.get_week_start(assessment.week) + timedelta(days=7, minutes=-1) for assessment in ASSESSMENTS]
        return pl.DataFrame(ASSESSMENTS).rename({"key": "assessment"}).with_columns(due=pl.Series(due))


def build_chapters_frame() -> pl.DataFrame:
    rows = [(key, title, PAGES_PER_CHAPTER) for key, title in CHAPTERS]
    return pl.DataFrame(rows, ["item", "title", "pages"], orient="row")
