"""The reading for a coming test, as the student's page and the findings show it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from forewarn.analytics.measures.preparation import MEASURES, Preparation
from forewarn.analytics.risk.reading_signals import ReadingForecast, ReadingSignal
from forewarn.analytics.summaries.types import ClassPreparation, LearnerPreparation


@dataclass(frozen=True)
class ReadingOutlook:
    signals: Mapping[str, ReadingSignal]
    class_summary: ClassPreparation
    learner_summaries: Mapping[str, LearnerPreparation]


def summarize_preparation(
    title: str,
    mark: float,
    preparation: Preparation,
    forecasts: Mapping[str, ReadingForecast],
    signals: Mapping[str, ReadingSignal],
) -> ReadingOutlook:
    measures, items = preparation.measures, preparation.materials["item"].to_list()
    names = [name for name in MEASURES if measures[name].max()]
    class_summary = ClassPreparation(
        title,
        mark,
        medians={name: MEASURES[name].compute_reference(measures[name]) for name in names},
        materials=tuple(preparation.materials.select("title", "pages").iter_rows()),
        past_aucs={target: forecast.past_auc for target, forecast in forecasts.items()},
    )
    page_counts: defaultdict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for learner, item, opened, jumped in preparation.page_counts.iter_rows():
        page_counts[learner][item] = opened, jumped
    learner_summaries = {
        learner: LearnerPreparation(
            measures={name: value for name, value in zip(names, values, strict=True) if value is not None},
            page_counts=tuple(page_counts[learner].get(item, (0, 0)) for item in items),
            low_probabilities={
                target: forecast.low_probabilities[learner]
                for target, forecast in forecasts.items()
                if learner in forecast.low_probabilities
            },
        )
        for learner, *values in measures.select("learner", *names).iter_rows()
    }
    return ReadingOutlook(signals, class_summary, learner_summaries)
