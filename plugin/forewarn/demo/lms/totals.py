"""The test LMS's own course total. It shares no code with Forewarn's average, which the tests compare with it."""

from collections import defaultdict
from dataclasses import dataclass, field

from forewarn.demo.lms.coursework import Assessment
from forewarn.demo.lms.state import LmsCourse


@dataclass
class Aggregate:
    """The scores of one category, or of a course without categories."""

    scores: dict[Assessment, float] = field(default_factory=dict)
    dropped: list[Assessment] = field(default_factory=list)

    @property
    def possible_points(self) -> float:
        return sum(assessment.points for assessment in self.scores if not assessment.is_extra_credit)

    @property
    def percent(self) -> float | None:
        return 100 * sum(self.scores.values()) / self.possible_points if self.possible_points else None


@dataclass
class CourseTotal:
    percent: float | None  # before the course's `total_overrides`
    aggregates: dict[int | None, Aggregate]  # by category id
    shares: dict[int | None, float]  # each category's share of `percent`


def compute_course_total(
    course: LmsCourse, person_id: str, *, include_unreleased: bool, count_empty_as_zero: bool = False
) -> CourseTotal:
    aggregates: dict[int | None, Aggregate] = defaultdict(Aggregate)
    for assessment in course.assessments:
        submission = assessment.get_submission(person_id)
        aggregate = aggregates[assessment.category.id if assessment.category else None]
        score = submission.score if submission.is_released or include_unreleased else None
        if score is None and not count_empty_as_zero:
            continue
        if submission.is_excused:
            aggregate.dropped.append(assessment)
        else:
            aggregate.scores[assessment] = score or 0
    for category in course.categories:
        _drop_lowest_scores(aggregates[category.id], category.drop_lowest)
    weights: dict[int | None, float] = {row.id: row.weight for row in course.categories} or {None: 1}
    weights = {key: weight for key, weight in weights.items() if weight and aggregates[key].possible_points}
    shares = {key: weight / sum(weights.values()) for key, weight in weights.items()}
    percent = sum(share * (aggregates[key].percent or 0) for key, share in shares.items()) if shares else None
    if course.total_formula and shares:
        scores = {row.id: score for aggregate in aggregates.values() for row, score in aggregate.scores.items()}
        percent = course.total_formula(scores)
    return CourseTotal(percent, aggregates, shares)


def _drop_lowest_scores(aggregate: Aggregate, count: int) -> None:
    droppable = [assessment for assessment in aggregate.scores if not assessment.is_extra_credit]
    droppable.sort(key=lambda assessment: aggregate.scores[assessment] / assessment.points)
    for assessment in droppable[:-1][:count]:
        del aggregate.scores[assessment]
        aggregate.dropped.append(assessment)
