"""Simulated classes whose data has a gap."""

from datetime import timedelta

import numpy as np

from tests.support.classes import COURSE_LENGTH_DAYS, RecordsBuilder, get_course_noon

DROPOUTS = {"dropout0", "dropout1", "dropout2"}
STUDENT_COUNT = 45


def simulate_steady_class(seed=0, rates=(0.4, 0.8), **settings):
    """Passing students in sections A, B and C, and DROPOUTS, one in each section, who stop on day 16."""
    random = np.random.default_rng(seed)
    builder = RecordsBuilder(0, **settings)
    for index in range(STUDENT_COUNT):
        days = np.flatnonzero(random.random(COURSE_LENGTH_DAYS) < random.uniform(*rates)).tolist()
        builder.add_student(f"s{index:02}", days, random.uniform(72, 92, 5).tolist(), section="ABC"[index % 3])
    for learner, section in zip(sorted(DROPOUTS), "ABC", strict=True):
        builder.add_student(learner, range(1, 16, 2), [75], section=section)
    return builder


def simulate_self_paced_class(student_count=60, **settings):
    """One student joins each day and completes a unit every four days. Every tenth stops after one unit."""
    builder = RecordsBuilder(0, **settings)
    builder.parts["assessments"] = [{"assessment": f"unit{unit}"} for unit in range(6)]
    for index in range(student_count):
        is_dropout = index % 10 == 5
        learner = f"dropout{index}" if is_dropout else f"s{index:02}"
        days = [index + offset for offset in range(3 if is_dropout else 21) if offset % 4 != 3]
        builder.add_student(learner, days, joined=get_course_noon(index) - timedelta(hours=4))
        for unit in range(1 if is_dropout else 6):
            builder.add_score(learner, f"unit{unit}", submitted=get_course_noon(index + 4 * unit), score=85 + unit)
    return builder


def list_students(*remainders, divisor=3):
    """The passing students whose index modulo `divisor` is in `remainders`. `list_students(2)` is section C."""
    return {f"s{index:02}" for index in range(STUDENT_COUNT) if index % divisor in remainders}


def remove_data(builder, first, last=COURSE_LENGTH_DAYS, learners=None):
    """Removes the events and submissions of `learners`, or of everyone, from day `first` to day `last`."""
    for dataset, column in (("events", "time"), ("scores", "submitted")):
        builder.parts[dataset] = [
            row
            for row in builder.parts[dataset]
            if not get_course_noon(first) <= row[column] <= get_course_noon(last)
            or (learners is not None and row["learner"] not in learners)
        ]
    return builder


def rename_accounts(builder, first, learners):
    """From day `first`, `learners` act under keys that are not on the roster."""
    for dataset, column in (("events", "time"), ("scores", "submitted")):
        for row in builder.parts[dataset]:
            if row["learner"] in learners and row[column] >= get_course_noon(first):
                row["learner"] = f"other-{row['learner']}"
    return builder
