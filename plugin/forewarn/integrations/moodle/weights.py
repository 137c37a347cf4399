"""One student's course total and the weight of each released grade in it, from the rows of the user report."""

import math
from dataclasses import dataclass, field

from forewarn.integrations.moodle.responses import GradeItem

_TOLERANCE = 0.001  # Moodle stores a weight with five decimals


@dataclass(eq=False)
class _Node:
    item: GradeItem
    children: list[_Node] = field(default_factory=list)

    @property
    def is_total(self) -> bool:
        return self.item.itemtype in ("category", "course")

    @property
    def weight(self) -> float:
        return self.item.weightraw or 0

    @property
    def is_extra_credit(self) -> bool:
        return self.item.status == "extra"

    @property
    def regular_children(self) -> list[_Node]:
        return [node for node in self.children if not node.is_extra_credit]

    @property
    def is_sum(self) -> bool:
        """Whether this is a category whose maximum is the sum of its counted children's, as in Natural aggregation."""
        child_points = sum(node.item.score_range for node in self.regular_children if node.weight)
        return bool(child_points) and math.isclose(self.item.score_range, child_points, rel_tol=_TOLERANCE)

    @property
    def full_points(self) -> float:
        """The maximum if every item had a grade."""
        return sum(node.full_points for node in self.regular_children) if self.is_sum else self.item.score_range

    @property
    def released_points(self) -> float:
        """The maximum without hidden grades, and without empty grades unless they count as zero."""
        if not self.is_total:
            is_left_out = self.item.gradeishidden or (self.item.graderaw is None and not self.weight)
            return 0 if is_left_out else self.item.score_range
        child_points = sum(node.released_points for node in self.regular_children if node.weight)
        return child_points if self.is_sum or not child_points else self.item.score_range


def compute_weights(items: list[GradeItem]) -> dict[int, float]:
    """Maps grade item ids to percentages that sum to 100. Empty if the report has no weights."""
    weights = _compute_released_shares(items)
    total = sum(weights.values())
    return {item_id: round(100 * weight / total, 4) for item_id, weight in weights.items()} if total else {}


def compute_total(items: list[GradeItem]) -> float | None:
    """The course total as a percentage. The token's report counts hidden grades, so with any it is recomputed."""
    total = next((item for item in items if item.itemtype == "course"), None)
    if not total or total.graderaw is None or total.score_range <= 0:
        return None
    has_hidden_grades = any(row.gradeishidden and row.graderaw is not None for row in items if row is not total)
    if total.gradeisoverridden or not has_hidden_grades:
        return 100 * (total.graderaw - (total.grademin or 0)) / total.score_range
    if not (shares := _compute_released_shares(items)):
        return None
    fractions = (shares[row.id] * (row.released_score or 0) / row.score_range for row in items if shares.get(row.id))
    return 100 * min(sum(fractions), 1)  # extra credit cannot raise a total above its maximum


def _compute_released_shares(items: list[GradeItem]) -> dict[int, float]:
    """The shares sum to more than 1 with extra credit, and to less than 1 if empty grades count as zero."""
    shares = _compute_category_weights(_build_tree(items))
    return {item.id: shares[item.id] for item in items if item.id in shares and item.released_score is not None}


def _build_tree(items: list[GradeItem]) -> list[_Node]:
    """Returns the children of the course total.

    A category's row does not name its parent, but the rows are in tree order and the weights of siblings sum to 1.
    """
    stack: list[_Node] = []
    has_totals_first = bool(items) and items[0].itemtype == "course"
    for item in reversed(items) if has_totals_first else items:
        if item.itemtype == "course":
            continue
        node = _Node(item)
        while node.is_total and stack and _is_last_node_a_child(stack, node):
            node.children.append(stack.pop())
        stack.append(node)
    return stack


def _is_last_node_a_child(stack: list[_Node], category: _Node) -> bool:
    if any(not node.is_total and node.item.categoryid == category.item.iteminstance for node in stack):
        return True
    if not stack[-1].is_total or category.item.graderaw is None:
        return False
    return sum(node.weight for node in [*category.children, stack[-1]] if not node.is_extra_credit) < 1 + _TOLERANCE


def _compute_category_weights(siblings: list[_Node]) -> dict[int, float]:
    """Maps grade item ids to shares of their category, without the hidden grades that the token's report counts."""
    counted = [node for node in siblings if node.weight]
    shares = {node: node.weight for node in counted if node.released_points}
    # Siblings whose weights are not overridden share theirs by points. Their combined weight follows their full maxima.
    regular = [node for node in counted if not node.is_extra_credit]
    by_points = max(
        ([other for other in regular if _is_proportional(node, other)] for node in regular), key=len, default=[]
    )
    if released := [node for node in by_points if node in shares]:
        combined_weight = sum(node.weight for node in by_points)
        combined_weight *= sum(node.full_points for node in released) / sum(node.full_points for node in by_points)
        released_points = sum(node.released_points for node in released)
        shares |= {node: combined_weight * node.released_points / released_points for node in released}
    weights: dict[int, float] = {}
    total = sum(share for node, share in shares.items() if not node.is_extra_credit) or 1
    regular_points = sum(node.released_points for node in regular)
    reported_points = sum(node.item.score_range for node in regular)
    for node in siblings:
        share = shares[node] / total if node in shares else 0
        if node.is_extra_credit and regular_points and _is_added_as_points(node, reported_points):
            share = node.released_points / regular_points
        if node.is_total:
            weights |= {key: share * weight for key, weight in _compute_category_weights(node.children).items()}
        elif node.released_points:
            weights[node.item.id] = share
    return weights


def _is_added_as_points(extra_credit: _Node, category_points: float) -> bool:
    """False if staff set its weight. Natural aggregation sometimes reports weight 0 for points that it adds."""
    points_share = extra_credit.item.score_range / category_points
    return not extra_credit.weight or math.isclose(extra_credit.weight, points_share, rel_tol=_TOLERANCE)


def _is_proportional(first: _Node, second: _Node) -> bool:
    cross_products = (first.weight * second.item.score_range, second.weight * first.item.score_range)
    return math.isclose(*cross_products, rel_tol=_TOLERANCE, abs_tol=first.item.score_range * 1e-5)
