"""Simulated courses in which staff contact listed students, with a chosen effect of the contact."""

import numpy as np
from scipy.special import expit

from forewarn.analytics.reporting.comparison import compare_contact_outcomes
from forewarn.analytics.reporting.history import ActivityHistory, CourseHistory
from forewarn.analytics.reporting.matching import match_contacts

DAY_COUNT = 84
RUN_DAYS = np.arange(14, DAY_COUNT - 6, 7)
EFFECT_DAYS = 21
POLICIES = ("highest risk", "longest inactivity", "random")


def select_contacts(generator, policy, risks, is_candidate, action_times, run_day, time):
    """Returns up to 3% of the class. Staff skip students who have been active between `run_day` and `time`."""
    last_times = np.where(action_times < time, action_times, -1).max(axis=1)
    priorities = {
        "highest risk": 1 - (1 - risks).prod(axis=1),
        "longest inactivity": -last_times,
        "random": generator.random(len(risks)),
    }[policy]
    candidates = np.flatnonzero(is_candidate & (last_times < run_day))
    return candidates[np.argsort(-priorities[candidates])[: round(0.03 * len(risks))]]


def simulate_course(generator, policy, effect=0.0, student_count=150, first_person_id=0):
    """Activity follows a hidden trait and a mean-reverting state. A contact adds `effect` to its log-odds."""
    trait, state = generator.normal(-0.7, 1, student_count), generator.normal(0, 1.2, student_count)
    marks = trait + generator.normal(0, 1, student_count)
    action_times = np.full((student_count, DAY_COUNT), np.inf)
    contact_times, leave_times = np.full((2, student_count), np.inf)
    risks = np.zeros((student_count, len(RUN_DAYS), 2))
    levels = np.zeros(risks.shape[:2], dtype=int)
    contact_days = {day + generator.integers(5): index for index, day in enumerate(RUN_DAYS)}
    for day in range(DAY_COUNT):
        if day in RUN_DAYS:
            index = RUN_DAYS.tolist().index(day)
            risks[:, index] = _compute_risks(np.isfinite(action_times[:, :day]), marks)
            levels[:, index] = np.digitize(risks[:, index].max(axis=1), (0.35, 0.65)) * (leave_times > day)
        state = 0.9 * state + generator.normal(0, 0.52, student_count)
        log_odds = trait + state + effect * (contact_times < day) * (day < contact_times + EFFECT_DAYS)
        is_leaving = generator.random(student_count) < 0.02 * expit(-log_odds - 3)
        leave_times = np.where(is_leaving, np.minimum(leave_times, day), leave_times)
        is_active = (generator.random(student_count) < expit(log_odds)) & (leave_times > day)
        action_times[is_active, day] = day + generator.uniform(0.3, 0.95, is_active.sum())
        if (index := contact_days.get(day)) is not None:
            time = day + generator.uniform(0.35, 0.75)
            is_candidate = (levels[:, index] > 0) & np.isinf(contact_times) & (leave_times > time)
            arguments = risks[:, index], is_candidate, action_times, RUN_DAYS[index], time
            contact_times[select_contacts(generator, policy, *arguments)] = time
    ability = 6 * np.isfinite(action_times).mean(axis=1) + 0.5 * marks - 0.7 + effect / 2 * np.isfinite(contact_times)
    activity = ActivityHistory(
        first_action_times=action_times,
        is_observed=np.ones(action_times.shape, dtype=bool),
        teaching_mask=np.ones(DAY_COUNT, dtype=bool),
    )
    return CourseHistory(
        person_ids=first_person_id + np.arange(student_count),
        contact_times=contact_times,
        leave_times=leave_times,
        passed=1.0 * ((generator.random(student_count) < expit(ability)) & np.isinf(leave_times)),
        run_days=RUN_DAYS,
        levels=levels,
        risks=risks,
        activity=activity,
    )


def simulate_site(seed, policy, effect=0.0, course_count=10):
    generator = np.random.default_rng(seed)
    return [simulate_course(generator, policy, effect, first_person_id=1000 * index) for index in range(course_count)]


def compare_histories(histories):
    return compare_contact_outcomes([match_contacts(history) for history in histories])


def has_finding(comparison):
    return comparison is not None and not comparison.difference.low <= 0 <= comparison.difference.high


def compute_naive_change(histories):
    """The share of contacted students active in the week after minus that in the week before, and its 95% margin."""
    changes = []
    for history in histories:
        is_active = np.isfinite(history.activity.first_action_times)
        for row in np.flatnonzero(history.contact_times < DAY_COUNT - 8):
            day = int(history.contact_times[row])
            changes.append(int(is_active[row, day + 1 : day + 8].any()) - int(is_active[row, day - 7 : day].any()))
    return np.mean(changes), 1.96 * np.std(changes) / np.sqrt(len(changes))


def _compute_risks(is_active, marks):
    recent, overall = np.sqrt(is_active[:, -10:].mean(axis=1)), is_active.mean(axis=1)
    return expit(np.column_stack([0.8 - 3 * overall - recent - 0.4 * marks, 0.6 - 4 * recent - 3 * overall]))
