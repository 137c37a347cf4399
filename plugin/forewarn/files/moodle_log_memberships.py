"""Enrolments and team submissions in Moodle's log report. Their rows name the affected user only in `description`."""

from dataclasses import dataclass

import polars as pl

_ENROLLED_USER_PATTERN = r"' enrolled the user with id '([0-9]+)"
_GROUP_CHANGE_PATTERN = (
    r"' (?<change>added|removed) the user with id '(?<learner>[0-9]+)' (?:to|from) the group with id '(?<group>[0-9]+)"
)
_SAVED_SUBMISSION_PATTERN = r"' (?:created|updated) an? (?:file|online text) submission"
_SUBMISSION_GROUP_PATTERN = r"for the group with id '([0-9]+)"


@dataclass(frozen=True)
class LogMemberships:
    """`learner` is a Moodle user id in each frame."""

    enrolments: pl.DataFrame  # learner, time
    group_changes: pl.DataFrame  # learner, group, time, change ("added" or "removed"); oldest first
    saved_submissions: pl.DataFrame  # learner, module_id, group (null for an individual submission)

    def list_team_module_ids(self) -> list[str]:
        return self.saved_submissions.drop_nulls("group")["module_id"].unique(maintain_order=True).to_list()

    def add_team_submissions(self, submissions: pl.DataFrame) -> pl.DataFrame:
        """Sets `by_team` where the log shows the assignment's type, and repeats a team's submission for its members."""
        is_type_known = pl.col("module_id").is_in(self.saved_submissions["module_id"].implode())
        own = submissions.with_columns(by_team=pl.when(is_type_known).then(False))
        savers = self.saved_submissions.drop_nulls("group").unique(maintain_order=True)
        indexed = submissions.with_row_index()
        candidates = indexed.select("index", "module_id", "submitted")
        changes = candidates.join(savers.select("module_id", "group").unique(), "module_id")
        changes = changes.join(self.group_changes.with_row_index("order"), "group")
        changes = changes.filter(pl.col("time") <= pl.col("submitted")).sort("order")
        latest = changes.unique(["index", "group", "learner"], keep="last")
        keys = ["index", "group", "learner"]
        unlisted_savers = candidates.join(savers, "module_id").join(latest, keys, "anti")
        members = pl.concat([latest.filter(change="added").select(keys), unlisted_savers.select(keys)])
        teams = members.join(indexed, ["index", "learner"], "semi").select("index", "group")
        mates = members.join(teams, ["index", "group"]).join(indexed, ["index", "learner"], "anti")
        mates = mates.select("index", "learner").unique().join(indexed.drop("learner"), "index")
        return pl.concat([own, mates.sort("index", "learner").with_columns(by_team=True).select(own.columns)])


def extract_memberships(rows: pl.DataFrame) -> LogMemberships:
    """`rows` has the log's columns with `learner`, `module_id` and a parsed `time`, oldest first."""
    description = pl.col("description")
    enrolments = rows.select("time", learner=description.str.extract(_ENROLLED_USER_PATTERN))
    group_changes = rows.select("time", description.str.extract_groups(_GROUP_CHANGE_PATTERN).struct.unnest())
    saved = rows.filter(description.str.contains(_SAVED_SUBMISSION_PATTERN)).drop_nulls(["learner", "module_id"])
    return LogMemberships(
        enrolments.drop_nulls("learner"),
        group_changes.drop_nulls("learner"),
        saved.select("learner", "module_id", group=description.str.extract(_SUBMISSION_GROUP_PATTERN)),
    )
