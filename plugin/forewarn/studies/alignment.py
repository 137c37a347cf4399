"""Aligns homework problems to the later quiz questions that test the same skill."""

import polars as pl

from forewarn.analytics.measures.persistence import list_homework_problems
from forewarn.records import UTC_DATETIME, Records
from forewarn.studies.attempts import list_task_items


def align_problems_to_quizzes(records: Records) -> pl.DataFrame:
    """Returns (problem, assessment) rows: as configured in the course's settings, or else the next quiz due."""
    pairs = [(entry.problem, question) for entry in records.course.studies.homework for question in entry.questions]
    configured = pl.DataFrame(pairs, {"problem": pl.String, "assessment": pl.String}, orient="row").unique()
    medians = records.scores.group_by("assessment").agg(median=pl.col("submitted").median().cast(UTC_DATETIME))
    dated = records.assessments.join(medians, "assessment", "left")
    dated = dated.select("assessment", due=pl.coalesce("due", "median")).drop_nulls().sort("due")
    key, problems = pl.col("assessment"), list_homework_problems(records)
    quizzes = dated.filter(~key.is_in(problems + list_task_items(records)))
    logged = quizzes.filter(key.is_in(records.events.filter(kind="quiz")["item"].unique().implode()))
    quizzes = logged if len(logged) else quizzes
    scored = dated.filter(key.is_in(problems)).rename({"assessment": "problem"})
    unscored = _date_by_attempts(records, problems).join(scored, "problem", "anti")
    if logged.is_empty():
        # Problems without scores of their own usually make up the next assessment, which would predict itself.
        unscored = _add_next_due(unscored, quizzes).select("problem", due=pl.col("quiz_due") + pl.duration(seconds=1))
    unaligned = pl.concat([scored, unscored.drop_nulls()]).join(configured, "problem", "anti")
    # Questions with the same due time form one quiz.
    following = _add_next_due(unaligned, quizzes).join(quizzes, left_on="quiz_due", right_on="due")
    return pl.concat([configured, following.select("problem", "assessment")])


def _date_by_attempts(records: Records, problems: list[str]) -> pl.DataFrame:
    events = records.events.filter(pl.col("item").is_in(problems))
    return events.group_by(problem="item").agg(due=pl.col("time").median().cast(UTC_DATETIME))


def _add_next_due(problems: pl.DataFrame, quizzes: pl.DataFrame) -> pl.DataFrame:
    due_times = quizzes.select("due", quiz_due="due")
    return problems.sort("due", "problem").join_asof(due_times, on="due", strategy="forward")
