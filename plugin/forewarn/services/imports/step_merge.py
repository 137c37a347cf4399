"""Merges the rows of one import into those of the earlier ones. An import and an undo both use these rules."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from forewarn.db.courses import merge
from forewarn.db.imports.steps import StepParameters
from forewarn.files.logs import Datasets
from forewarn.records import SCHEMAS, conform_to_schema
from forewarn.services.imports import roster_merge, time_shift

# A step's list of learner keys, which is not a dataset of the course: who is in a gradebook, or who has taken part.
PEOPLE_PART = "people"


class Step(NamedTuple):
    parameters: StepParameters
    datasets: Datasets

    @property
    def parts(self) -> list[str]:
        return [part for part in SCHEMAS if part in self.datasets]


def merge_step(state: Datasets, step: Step, earlier_zones: Collection[str | None] = ()) -> Datasets:
    """Returns the new rows of `step.parts`. `earlier_zones` are the time zones of the logs in `state`."""
    parameters, datasets = step
    previous = {part: state.get(part, conform_to_schema(part)) for part in step.parts}
    match parameters.rule:
        case "gradebook":
            return _merge_gradebook(previous, step)
        case "log" if not parameters.replace:
            return _merge_log(previous, datasets, bool(set(earlier_zones) - {parameters.zone}))
        case "outcomes" if not parameters.replace:
            rows = pl.concat([previous["outcomes"], datasets["outcomes"]])
            return {"outcomes": rows.group_by("learner", maintain_order=True).last()}
        case "participants":
            keys, listed_at = datasets[PEOPLE_PART]["learner"], parameters.created_at
            return {"roster": roster_merge.merge_participants(previous["roster"], datasets["roster"], keys, listed_at)}
        case "checkpoint":
            return dict(datasets)
        case "sync":
            return {"roster": roster_merge.apply_sync_changes(previous["roster"], datasets["roster"])}
    merged = {part: datasets[part] for part in step.parts}
    if "roster" in merged:
        upload_time = parameters.created_at if parameters.rule == "roster" else None
        merged["roster"] = roster_merge.replace_roster(previous["roster"], merged["roster"], upload_time)
    return merged


def discards_earlier_rows(parameters: StepParameters, part: str) -> bool:
    """Returns whether the step's result for `part` is independent of the earlier steps."""
    is_replacing = parameters.rule == "replace" or (parameters.replace and parameters.rule != "gradebook")
    return is_replacing and part != "roster"


def _merge_log(previous: Datasets, datasets: Datasets, has_zone_changed: bool) -> Datasets:
    """Overlapping rows are stored once, at the time that the newer log gives."""
    offsets = time_shift.find_time_offsets(previous["events"], datasets["events"], has_zone_changed=has_zone_changed)
    merged = {}
    for part, rows in previous.items():
        if part in ("items", "assessments"):
            merged[part] = merge.coalesce_copies([datasets[part], rows])
        else:
            retained = time_shift.drop_shifted_rows(part, rows, datasets[part], offsets) if offsets else rows
            merged[part] = merge.merge_rows(part, retained, datasets[part])
    return merged


def _merge_gradebook(previous: Datasets, step: Step) -> Datasets:
    """Replaces only the cells that the file has. With `replace`, the file's columns still keep their due dates."""
    assessments, scores = step.datasets["assessments"], step.datasets["scores"]
    previous_assessments, previous_scores = previous["assessments"], previous["scores"]
    if step.parameters.replace:
        previous_assessments = previous_assessments.join(assessments, "assessment", "semi")
    all_assessments = merge.coalesce_copies([assessments, previous_assessments])
    previous_scores = merge.rescale_scores(previous_scores, previous_assessments, all_assessments)
    is_in_file = pl.col("learner").is_in(step.datasets[PEOPLE_PART]["learner"].implode())
    retained = previous_scores.filter(~(is_in_file & pl.col("assessment").is_in(assessments["assessment"].implode())))
    # A score dated only by the download time keeps the earlier date of an identical score in a previous upload.
    join_keys, graded = [*merge.SUBMISSION_KEY_COLUMNS, "score"], pl.col("graded")
    is_undated = graded == step.parameters.exported_at
    first_seen = pl.when(is_undated).then(pl.min_horizontal(graded, "before")).otherwise(graded)
    scores = scores.join(previous_scores.select(*join_keys, before="graded"), join_keys, "left")
    scores = scores.with_columns(graded=first_seen).drop("before")
    scores = (scores if step.parameters.replace else pl.concat([retained, scores])).sort(merge.SUBMISSION_KEY_COLUMNS)
    return {"assessments": merge.filter_used_assessments(all_assessments, scores).sort("assessment"), "scores": scores}
