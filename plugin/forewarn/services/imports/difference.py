"""Counts what an import or an undo adds, changes and removes, from the rows that it saves."""

from dataclasses import dataclass, field

import msgspec
import polars as pl

from forewarn.course import Course
from forewarn.db.courses.merge import SUBMISSION_KEY_COLUMNS
from forewarn.records import SCHEMAS
from forewarn.services.imports.roster_merge import extract_user_ids

_NOUNS = {
    "roster": "learner",
    "events": "event",
    "items": "item",
    "assessments": "assessment",
    "scores": "score",
    "outcomes": "outcome",
}
_MAX_TITLE_COUNT = 5
# False for a gradebook's blank cell, so that clearing a mark counts as removing it.
_HAS_SCORE_DATA = pl.any_horizontal(
    pl.col("submitted", "score", "due", "is_assigned", "lms_status").is_not_null(), pl.col("excused").fill_null(False)
)


@dataclass
class Difference:
    """Names no student, because it is stored with the import and in console notices."""

    counts: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # added, changed and removed, by part
    losses: list[str] = field(default_factory=list)  # a sentence for each kind of deletion
    settings: str = ""  # a sentence on the course's settings, if they change
    left_count: int = 0

    def compare_rows(self, part: str, before: pl.DataFrame, after: pl.DataFrame) -> None:
        if before is after:
            return
        added, changed, removed = _count_changes(part, before, after)
        if added or changed or removed:
            self.counts[part] = (added, changed, removed)
        if removed:
            titles = _format_titles(before.join(after, "assessment", "anti")) if part == "assessments" else ""
            self.losses.append(f"Deletes {format_count(removed, _NOUNS[part])}{titles}.")
        if part == "roster":
            enrolled = before.filter(pl.col("left").is_null())
            self.left_count = enrolled.join(after.drop_nulls("left"), "learner", "semi").height
            if self.left_count:
                self.losses.append(f"Marks {format_count(self.left_count, 'learner')} as having left.")
        if part == "assessments":
            undated = before.drop_nulls("due").join(after.filter(pl.col("due").is_null()), "assessment", "semi")
            if undated.height:
                self.losses.append(f"Deletes {format_count(undated.height, 'due date')}{_format_titles(undated)}.")

    def compare_user_ids(self, before: pl.DataFrame | None, after: pl.DataFrame | None) -> None:
        """Compares two replayed rosters, since a batch does not store the LMS user ids."""
        old, new = extract_user_ids(before), extract_user_ids(after)
        changed_count = sum(old[key] != new[key] for key in old.keys() & new.keys())
        if old != new:
            self.counts["user ids"] = (len(new.keys() - old.keys()), changed_count, len(old.keys() - new.keys()))

    def compare_settings(self, before: Course | None, after: Course) -> None:
        if before is None:
            self.settings = "Course created."
        elif names := [name for name, value in msgspec.structs.asdict(after).items() if value != getattr(before, name)]:
            self.settings = f"Settings changed: {', '.join(names)}."

    def format_summary(self) -> str:
        sentences = [self.settings] if self.settings else []
        for part, counts in self.counts.items():
            labelled = zip(counts, ("added", "changed", "removed"), strict=True)
            changes = ", ".join(f"{count:,} {verb}" for count, verb in labelled if count)
            sentences.append(f"{part.capitalize()}: {changes}.")
        return " ".join(sentences) or "No difference."

    def format_roster_changes(self) -> str:
        added, _, removed = self.counts.get("roster", (0, 0, 0))
        departures = [f"{count:,} {verb}" for count, verb in ((self.left_count, "left"), (removed, "removed")) if count]
        return ", ".join([f"{added:,} new", *departures])

    def format_lines(self) -> list[str]:
        return [self.format_summary(), *(f"WARNING: {loss}" for loss in self.losses)]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _count_changes(part: str, before: pl.DataFrame, after: pl.DataFrame) -> tuple[int, int, int]:
    """Events have no key, so one is never changed. A score is all the rows of one learner and assessment."""
    if part == "events" and before.is_empty():
        return after.height, 0, 0
    if part == "events":
        signed = [
            rows.hash_rows().to_frame("hash").with_columns(sign=sign) for rows, sign in ((before, -1), (after, 1))
        ]
        net_counts = pl.concat(signed).group_by("hash").agg(pl.col("sign").sum())["sign"]
        return int(net_counts.clip(lower_bound=0).sum()), 0, -int(net_counts.clip(upper_bound=0).sum())
    keys = list(SUBMISSION_KEY_COLUMNS) if part == "scores" else list(SCHEMAS[part])[:1]
    old, new = (
        (rows.filter(_HAS_SCORE_DATA) if part == "scores" else rows)
        .select(*keys, hash=pl.struct(pl.all()).hash())
        .group_by(keys)
        .agg(pl.col("hash").sum())
        for rows in (before, after)
    )
    common = old.join(new, keys)
    return new.height - common.height, int((common["hash"] != common["hash_right"]).sum()), old.height - common.height


def _format_titles(assessments: pl.DataFrame) -> str:
    titles = (
        assessments.select(pl.coalesce("title", "assessment")).to_series().sort().str.replace_all(r"\s+", " ").to_list()
    )
    return f" ({'; '.join(titles[:_MAX_TITLE_COUNT])}{'; and others' if len(titles) > _MAX_TITLE_COUNT else ''})"
