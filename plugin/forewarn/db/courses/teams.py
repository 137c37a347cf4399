"""Finds Moodle assignments that teams may submit. Moodle's events name only the member who pressed Submit."""

from collections.abc import Iterable, Mapping

import polars as pl

from forewarn.records import conform_to_schema

_ASSIGNMENT_URL_PATH = "/mod/assign/"
# The groups are teams if at least this many have one submitter, and they outnumber those with several by this ratio.
_MIN_TEAM_COUNT = 2
_MIN_SINGLE_SUBMITTER_RATIO = 3


def mark_possible_team_work(
    scores: pl.DataFrame, roster: pl.DataFrame, group_members: pl.DataFrame, key_mapping: Mapping[str, str]
) -> pl.DataFrame:
    """Appends an unknown-submission row for each learner whose team-mate may have submitted an assignment.

    Skips an assignment if a source says who submits it. `key_mapping` maps activity URLs to assessment keys.
    """
    renamed_keys = [key for url, key in key_mapping.items() if _ASSIGNMENT_URL_PATH in url]
    assessment = pl.col("assessment")
    rows = scores.filter(assessment.str.contains(_ASSIGNMENT_URL_PATH, literal=True) | assessment.is_in(renamed_keys))
    has_verdict = pl.col("is_assigned").fill_null(False) | pl.col("by_team").is_not_null()
    rows = rows.filter(~has_verdict.any().over("assessment"))
    learners = set(roster["learner"])
    groups = [set(members) for members in group_members.group_by("group").agg("learner")["learner"] if len(members) > 1]
    by_assessment = rows.group_by("assessment", maintain_order=True).agg(
        submitters=pl.col("learner").filter(pl.col("submitted").is_not_null()),
        scored=pl.col("learner").filter(pl.col("score").is_not_null()),
    )
    unknown = [
        build_unknown_submissions(key, _find_possible_team_mates(learners, set(submitters), groups) - set(scored))
        for key, submitters, scored in by_assessment.iter_rows()
        if submitters
    ]
    return pl.concat([scores, *unknown])


def build_unknown_submissions(assessment: str, learners: Iterable[str]) -> pl.DataFrame:
    """`by_team` without `submitted` means that no source says whether the learner's team submitted."""
    rows = pl.Series("learner", sorted(learners), pl.String).to_frame()
    return conform_to_schema("scores", rows.with_columns(assessment=pl.lit(assessment), by_team=True))


def _find_possible_team_mates(learners: set[str], submitters: set[str], groups: list[set[str]]) -> set[str]:
    single_submitter_groups = [group for group in groups if len(group & submitters) == 1]
    max_team_size = max(map(len, single_submitter_groups), default=0)  # excludes larger groups, such as sections
    teams = [group for group in groups if len(group) <= max_team_size]
    multiple_submitter_count = sum(len(team & submitters) > 1 for team in teams)
    if len(single_submitter_groups) >= max(_MIN_TEAM_COUNT, _MIN_SINGLE_SUBMITTER_RATIO * multiple_submitter_count):
        with_submission = {learner for team in teams if team & submitters for learner in team}
        without_submission = {learner for team in teams for learner in team} - with_submission
        return learners - submitters - without_submission
    # Without known groups, any count that teams of two or more could produce is ambiguous.
    return learners - submitters if len(submitters & learners) <= (len(learners) + 1) // 2 else set()
