"""Small courses as Records, built explicitly or simulated."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl

from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.risk.predict import build_forecast
from forewarn.analytics.risk.prior import load_prior
from forewarn.analytics.risk.snapshot import build_feature_snapshot
from forewarn.course import Course
from forewarn.records import SCHEMAS, make_records

FIRST_DAY = date(2027, 2, 1)  # a Monday
COURSE_LENGTH_DAYS = 84
PRIOR = load_prior(None)


def get_course_date(day_index):
    return FIRST_DAY + timedelta(days=day_index)


def get_course_noon(day_index):
    return datetime(2027, 2, 1, 12, tzinfo=UTC) + timedelta(days=day_index)


class RecordsBuilder:
    """Builds `students` learners who are active five days a week and score about 80% on a biweekly quiz."""

    def __init__(self, students=20, **settings):
        self.settings = {
            "key": "stat101",
            "start": FIRST_DAY,
            "end": get_course_date(COURSE_LENGTH_DAYS - 1),
        } | settings
        self.parts = {dataset: [] for dataset in SCHEMAS}
        self.parts["assessments"] = [
            {"assessment": f"q{n}", "title": f"Quiz {n}", "due": get_course_noon(14 * n - 4)} for n in range(1, 6)
        ]
        for index in range(students):
            self.add_student(
                f"s{index:02}",
                [day for day in range(COURSE_LENGTH_DAYS) if (day + index) % 7 < 5],
                [75 + index % 11] * 5,
            )

    def add_student(self, learner, days=(), scores=(), **enrolment):
        """A None in `scores` means no submission for that quiz."""
        self.parts["roster"].append({"learner": learner, **enrolment})
        self.parts["events"] += [
            {
                "learner": learner,
                "time": get_course_noon(day),
                "action": "VIEW",
                "item": item,
                "kind": "reading",
                "count": 3,
            }
            for day in days
            for item in ("home", f"week-{day // 7}-a", f"week-{day // 7}-b")
        ]
        for n, score in enumerate(scores, 1):
            if score is not None:
                self.add_score(learner, f"q{n}", submitted=get_course_noon(14 * n - 5), score=score)
        return self

    def add_score(self, learner, assessment, **values):
        self.parts["scores"].append({"learner": learner, "assessment": assessment, **values})
        return self

    def remove_events(self, first, last, exempt_learners=()):
        self.parts["events"] = [
            event
            for event in self.parts["events"]
            if event["learner"] in exempt_learners
            or not get_course_noon(first) <= event["time"] <= get_course_noon(last)
        ]
        return self

    @property
    def records(self):
        tables = {dataset: pl.DataFrame(rows, schema=SCHEMAS[dataset]) for dataset, rows in self.parts.items()}
        return make_records(Course(**self.settings), **tables)


def simulate_class(students, seed=0, *, invert_outcomes=False, **settings):
    """A latent diligence determines activity, scores and outcome. `invert_outcomes` contradicts the prior."""
    rng = np.random.default_rng(seed)
    builder = RecordsBuilder(0, **settings)
    for index in range(students):
        learner, diligence = f"{seed}-{index}", rng.beta(2, 2)
        dropout_day = rng.integers(5, COURSE_LENGTH_DAYS) if rng.random() > diligence + 0.3 else COURSE_LENGTH_DAYS
        days = [day for day in range(-3, dropout_day) if rng.random() < diligence]
        scores = [np.clip(rng.normal(45 + 50 * diligence, 12), 0, 100) for n in range(1, 6) if 14 * n < dropout_day]
        builder.add_student(learner, days, scores)
        fails = (dropout_day < COURSE_LENGTH_DAYS or rng.random() > diligence + 0.35) != invert_outcomes
        builder.parts["outcomes"].append({"learner": learner, "outcome": "fail" if fails else "pass"})
    return builder


def compute_forecast(builder, day_index, previous=None, models=None):
    return build_forecast(
        build_feature_snapshot(builder.records, get_course_date(day_index)), PRIOR, models or {}, previous
    )


def index_by_learner(forecast):
    return {prediction.learner: prediction for prediction in forecast.predictions}


def get_reason_codes(prediction):
    return {reason.code for reason in prediction.reasons}


def get_flagged_learners(forecast):
    return {prediction.learner for prediction in forecast.predictions if prediction.level in ("medium", "high")}


def compute_features_on(records, on):
    return CourseFeatures(records).compute_features(on)
