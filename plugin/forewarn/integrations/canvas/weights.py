"""The weights under which a weighted mean of percentages equals Canvas's current score."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from forewarn.integrations.canvas.api_types import Assignment, AssignmentGroup, DropRules

ScoredAssignment = tuple[Assignment, float]


@dataclass(frozen=True)
class GradingScheme:
    groups: Mapping[int | None, AssignmentGroup]
    is_weighted: bool  # if False, the total is the sum of scores over the sum of points

    def compute_weights(self, assignments: Collection[Assignment]) -> dict[int, float]:
        """Maps assignment id to weight, for a total that consists of `assignments`."""
        weights = {row.id: 0.0 for row in assignments}
        counted = [row for row in assignments if not row.omit_from_final_grade]
        points_by_group: dict[int | None, float] = defaultdict(float)
        for row in counted:
            points_by_group[row.assignment_group_id] += row.max_score
        for row in counted:
            weights[row.id] = row.max_score
            if self.is_weighted:
                group = self.groups.get(row.assignment_group_id)
                weights[row.id] *= ((group and group.group_weight) or 0) / points_by_group[row.assignment_group_id]
        return weights

    def compute_learner_weights(self, scores: Iterable[ScoredAssignment]) -> dict[int, float]:
        """Maps the assignment id of each of one learner's released `scores` to its weight, which is 0 if dropped."""
        weights, scores_by_group = {}, defaultdict(list)
        for assignment, score in scores:
            weights[assignment.id] = 0.0
            if not assignment.omit_from_final_grade:
                scores_by_group[assignment.assignment_group_id].append((assignment, score))
        for group_id, group_scores in scores_by_group.items():
            group = self.groups.get(group_id)
            kept = _apply_drop_rules(group_scores, (group and group.rules) or DropRules())
            weights |= self.compute_weights([assignment for assignment, _ in kept])
        return weights


def _apply_drop_rules(scores: list[ScoredAssignment], rules: DropRules) -> list[ScoredAssignment]:
    """Returns the scores that count. At least one droppable score remains, and `drop_lowest` takes precedence."""
    fixed = [row for row in scores if row[0].id in rules.never_drop]
    droppable = [row for row in scores if row[0].id not in rules.never_drop]
    droppable = _select_subset(droppable, fixed, max(len(droppable) - rules.drop_lowest, 1), sign=1)
    if rules.drop_highest < len(droppable):
        droppable = _select_subset(droppable, fixed, len(droppable) - rules.drop_highest, sign=-1)
    return droppable + fixed


def _select_subset(
    candidates: list[ScoredAssignment], fixed: list[ScoredAssignment], size: int, sign: int
) -> list[ScoredAssignment]:
    """Returns `size` candidates that, with `fixed`, maximize (`sign` 1) or minimize (`sign` -1) score over points.

    With unequal points these need not have the highest percentages. Uses Dinkelbach's iteration.
    """
    if size >= len(candidates):
        return candidates
    selected = candidates[:size]
    while True:
        ratio = _compute_ratio(selected + fixed)
        improved = sorted(candidates, key=_build_sort_key(ratio, sign))[:size]
        if sign * (_compute_ratio(improved + fixed) - ratio) <= 0:
            return selected
        selected = improved


def _build_sort_key(ratio: float, sign: int) -> Callable[[ScoredAssignment], float]:
    return lambda row: sign * (ratio * row[0].max_score - row[1])


def _compute_ratio(scores: list[ScoredAssignment]) -> float:
    return sum(score for _, score in scores) / sum(assignment.max_score for assignment, _ in scores)
