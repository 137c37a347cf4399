"""Simulated course folders of any size, for timing only: they are not valid for measuring accuracy."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from forewarn.course import Course
from forewarn.files.folder import write_course_folder
from forewarn.records import make_records

DURATION_DAYS, ELAPSED_DAYS, QUIZ_COUNT = 98, 70, 8
EVENT_KINDS = np.array(["reading", "reading", "navigation", "quiz", "forum"])


def write_course(parent, seed, students=100, events_per_student=400, *, finished=False):
    """A 14-week course that ended last year, or is in its eleventh week."""
    generator, days = np.random.default_rng(seed), DURATION_DAYS if finished else ELAPSED_DAYS
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(400 if finished else days)
    key = f"{'old' if finished else 'now'}-{seed}"
    learners, diligence = np.array([f"{key}-{index}" for index in range(students)]), generator.beta(3, 2, students)
    dropout_days = np.where(generator.random(students) > diligence + 0.3, generator.uniform(0, days, students), days)

    def to_timestamps(day_numbers):
        return pl.Series((start.timestamp() + day_numbers * 86_400) * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))

    actors = generator.choice(
        students, students * events_per_student, p=diligence * dropout_days / (diligence * dropout_days).sum()
    )
    event_days = generator.uniform(0, dropout_days[actors])
    item = (event_days // 7).astype(int) * 10 + generator.integers(0, 10, len(actors))
    events = {
        "learner": learners[actors],
        "time": to_timestamps(event_days),
        "action": "VIEW",
        "item": item,
        "kind": EVENT_KINDS[item % 5],
    }
    due = np.arange(1, QUIZ_COUNT + 1) * (DURATION_DAYS - 2) / QUIZ_COUNT
    submitters, quiz = np.nonzero(
        (due < dropout_days[:, None]) & (generator.random((students, QUIZ_COUNT)) < diligence[:, None] + 0.4)
    )
    scores = np.clip(generator.normal(35 + 55 * diligence[submitters], 12), 0, 100).round()
    datasets = {
        "roster": {"learner": learners, "name": [f"Student {index}" for index in range(students)]},
        "events": events,
        "assessments": {"assessment": np.arange(QUIZ_COUNT), "due": to_timestamps(due)},
        "scores": {
            "learner": learners[submitters],
            "assessment": quiz,
            "submitted": to_timestamps(due[quiz] - 1),
            "score": scores,
        },
        "outcomes": {"learner": learners, "grade": np.bincount(submitters, scores, students) / QUIZ_COUNT}
        if finished
        else {},
    }
    course = Course(key=key, series=f"s{seed % 50}", start=start.date(), end=start.date() + timedelta(DURATION_DAYS))
    write_course_folder(
        make_records(course, **{name: pl.DataFrame(rows) for name, rows in datasets.items() if rows}), parent / key
    )
    return parent / key
