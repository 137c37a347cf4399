import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from forewarn.studies.common import compute_metrics, normalize_result, split_stratified_folds

LABELLED_SCORES = st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=40).map(
    lambda rows: [(True, 4), (False, 0), *rows]
)


@given(LABELLED_SCORES)
def test_metrics_match_scikit_learn(rows):
    labels, scores = (np.array(column) for column in zip(*rows, strict=True))
    actual, predicted = compute_metrics(labels, scores, threshold=2), scores > 2
    assert [actual[name] for name in ("auc", "phi", "f1", "ppv", "npv", "specificity")] == pytest.approx(
        [
            metrics.roc_auc_score(labels, scores),
            metrics.matthews_corrcoef(labels, predicted),
            metrics.f1_score(labels, predicted),
            metrics.precision_score(labels, predicted),
            metrics.precision_score(~labels, ~predicted),
            metrics.recall_score(~labels, ~predicted),
        ]
    )


@given(st.lists(st.booleans(), max_size=50), st.integers(0, 9))
def test_folds_are_stratified_and_test_each_row_once(labels, seed):
    labels = np.array(labels + [True, False] * 5)  # find_sample_size_error requires five of each class
    folds = list(split_stratified_folds(labels, 5, seed))
    assert sorted(row for _, test in folds for row in test) == list(range(len(labels)))
    assert not any(set(train) & set(test) for train, test in folds)
    assert np.ptp([labels[test].sum() for _, test in folds]) <= 1


def test_results_are_normalized_to_json_values():
    assert normalize_result({"a": [np.float32(0.5), np.nan], "b": {"c": np.True_}}) == {
        "a": [0.5, None],
        "b": {"c": True},
    }
