"""Infers the course of each activity (course module) in a site-wide Moodle log, whose rows name only one of the two."""

from datetime import timedelta

import polars as pl

_MAX_NAVIGATION_GAP = timedelta(minutes=10)
_MIN_SHARE = 0.8
_MIN_USER_COUNT = 3
_MAX_COURSES_PER_USER = 50  # a user with more is site staff, whose visits show nothing
_PAIRS_PER_JOIN = 200_000


class ModuleEvidence:
    """Accumulates distinct pairs of ids, so its size depends on the enrolments and not on the log's length."""

    def __init__(self) -> None:
        self._course_users = _build_empty_frame("course", "user")
        self._module_users = _build_empty_frame("module", "user")
        self._navigations = _build_empty_frame("module", "user", "course")

    def add_rows(self, rows: pl.DataFrame) -> None:
        """`rows` has `time`, `is_course_view`, and the ids `user`, `module` and `course`, oldest first."""
        rows = rows.drop_nulls("user").sort("user", maintain_order=True)
        is_from_course_page = (
            pl.col("is_course_view").shift()
            & (pl.col("user") == pl.col("user").shift())
            & (pl.col("time").diff() <= _MAX_NAVIGATION_GAP)
        )
        navigations = rows.with_columns(course=pl.when(is_from_course_page).then(pl.col("course").shift()))
        self._course_users = _add_distinct_rows(self._course_users, rows)
        self._module_users = _add_distinct_rows(self._module_users, rows)
        self._navigations = _add_distinct_rows(self._navigations, navigations)

    def infer_courses(self, enrolments: pl.DataFrame) -> dict[int, int]:
        """Maps module id to course id, and omits a module for which the evidence is weak or contradictory.

        A candidate is a course in which the log shows nearly all of the module's users. It is accepted if nearly all
        who came from a course page came from its page, or if there is no other candidate. The `course` and `user`
        pairs of `enrolments` only add rival candidates, since a roster's keys need not be Moodle's user ids.
        """
        members = self._course_users.filter(pl.len().over("user") <= _MAX_COURSES_PER_USER)
        memberships = pl.concat([members.with_columns(is_logged=True), enrolments.with_columns(is_logged=False)])
        memberships = memberships.group_by("course", "user").agg(pl.col("is_logged").any())
        module_users = self._module_users.join(members, "user", "semi")
        partition_count = module_users.height // _PAIRS_PER_JOIN + 1
        courses: dict[int, int] = {}
        for index in range(partition_count):
            is_in_partition = pl.col("module") % partition_count == index
            candidates = _list_candidates(module_users.filter(is_in_partition), memberships)
            courses |= _select_courses(candidates, self._navigations.filter(is_in_partition))
        return courses


def _list_candidates(module_users: pl.DataFrame, memberships: pl.DataFrame) -> pl.DataFrame:
    pairs = module_users.with_columns(user_count=pl.len().over("module")).join(memberships, "user")
    counts = pairs.group_by("module", "course", "user_count").agg(pl.len(), logged_count=pl.col("is_logged").sum())
    min_count = _MIN_SHARE * pl.col("user_count")
    candidates = counts.filter(pl.col("len") >= min_count).with_columns(is_only=pl.len().over("module") == 1)
    return candidates.filter(pl.col("logged_count") >= min_count)


def _select_courses(candidates: pl.DataFrame, navigations: pl.DataFrame) -> dict[int, int]:
    vote_count = pl.col("vote_count")
    votes = navigations.group_by("module", "course").agg(vote_count=pl.len())
    winners = votes.filter(vote_count >= _MIN_SHARE * vote_count.sum().over("module"))
    is_supported = vote_count.is_not_null() | (pl.col("user_count") >= _MIN_USER_COUNT)
    is_accepted = (vote_count >= _MIN_USER_COUNT) | (pl.col("is_only") & is_supported)
    accepted = candidates.join(winners, ["module", "course"], "left").filter(is_accepted)
    return dict(accepted.select("module", "course").iter_rows())


def _build_empty_frame(*columns: str) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.UInt32))


def _add_distinct_rows(known: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    distinct = rows.select(known.columns).drop_nulls().unique()
    # The join hashes only the small side: `unique` on the union would need a table for all of `known`.
    repeated = known.join(distinct, known.columns, "semi")
    return pl.concat([known, distinct.join(repeated, known.columns, "anti")])
