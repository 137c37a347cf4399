"""Two smaller running courses that share students with the sample course, so that an advisor has something to compare.

They are stored as imported tables, which is much faster than simulating statements.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from random import Random
from typing import Any

import msgspec
import polars as pl

from forewarn.course import Course
from forewarn.demo.students import SimulatedStudent
from forewarn.demo.syllabus import TOPICS, SampleOffering
from forewarn.study_settings import StudySettings

OTHER_COURSES = {"3": ("bio110", "Biology 110"), "4": ("wri120", "Academic Writing 120")}  # by id in the LMS
SHARED_STUDENT_COUNT = 48
SESSIONS_PER_WEEK = 4
COURSE_TROUBLE_PROBABILITY = 0.06  # that a student struggles in one course only


def build_other_course(running: SampleOffering, lms_id: str) -> Course:
    """It has the calendar of `running`."""
    key, title = OTHER_COURSES[lms_id]
    return msgspec.structs.replace(
        running.course,
        key=key,
        title=f"{title} (simulated students)",
        series=key,
        activities=(replace(running, id=lms_id).iri,),
        account_homes=(running.lms_url,),
        studies=StudySettings(),
    )


def simulate_datasets(
    running: SampleOffering, lms_id: str, students: list[SimulatedStudent], until: datetime
) -> dict[str, pl.DataFrame]:
    """Returns the events, assessments and scores before `until`. Each week has one exercise."""
    random, weeks = Random(lms_id), range(len(TOPICS))
    due_times = [running.get_week_start(week) + timedelta(days=7, minutes=-1) for week in weeks]
    events: list[dict[str, Any]] = []
    scores: list[dict[str, Any]] = []
    for student in students:
        ability = student.ability - 3 * (random.random() < COURSE_TROUBLE_PROBABILITY)
        for week in weeks:
            effort = student.compute_effort(week)
            for day in random.sample(range(7), SESSIONS_PER_WEEK):
                start = running.get_week_start(week) + timedelta(days=day, hours=student.preferred_hour)
                if random.random() < effort:
                    event = {"learner": student.key, "action": "viewed", "item": f"Unit {week + 1}"}
                    events += [
                        event | {"time": start + timedelta(minutes=4 * step)} for step in range(random.randint(2, 6))
                    ]
            if random.random() < 1.25 * effort:
                score = min(100, max(0, round(random.gauss(76 + 11 * ability, 7))))
                submitted = due_times[week] - timedelta(hours=random.uniform(1, 60))
                scores.append(
                    {"learner": student.key, "assessment": f"e{week}", "submitted": submitted, "score": score}
                )
    assessments = [
        {"assessment": f"e{week}", "title": f"Exercise {week + 1}", "due": due_times[week], "max": 100}
        for week in weeks
    ]
    return {
        "events": pl.DataFrame(events).filter(pl.col("time") < until),
        "assessments": pl.DataFrame(assessments),
        "scores": pl.DataFrame(scores).filter(pl.col("submitted") < until),
    }
