"""Similarity of attempts to reference paths, by longest common subsequence (LCS)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from forewarn.analytics.measures.grades import FloatArray
from forewarn.studies.attempts import Attempt, normalize_path
from forewarn.study_settings import TaskSettings

ActionPaths = Sequence[Sequence[str]]

MAX_FREQUENT_PATHS = 5


def get_configured_paths(task: TaskSettings) -> ActionPaths:
    return [normalized for path in task.paths if (normalized := normalize_path(path, task))]


def find_frequent_paths(attempts: Sequence[Attempt]) -> list[tuple[Sequence[str], int]]:
    """Returns (path, attempt count) pairs. Ties go to the path closest to the median length."""
    counts = Counter(tuple(attempt.actions) for attempt in attempts if attempt.actions)
    median_length = np.median([len(attempt.actions) for attempt in attempts]) if attempts else 0
    ranked = sorted(counts, key=lambda path: (-counts[path], abs(len(path) - median_length), path))
    return [(path, counts[path]) for path in ranked[:MAX_FREQUENT_PATHS]]


def select_reference_paths(task: TaskSettings, attempts: Sequence[Attempt]) -> ActionPaths:
    """Returns the configured paths, or else the most frequent successful ones, preferring those taken twice or more."""
    frequent = find_frequent_paths([attempt for attempt in attempts if not attempt.failed])
    repeated = [path for path, count in frequent if count > 1]
    return get_configured_paths(task) or repeated or [path for path, _ in frequent]


def compute_lcs_lengths(observed: ActionPaths, references: ActionPaths) -> NDArray[np.int32]:
    """Returns a matrix with a row for each `observed` path and a column for each reference."""
    # Encoded as integers, because rapidfuzz would compare the hashes of strings.
    codes: dict[str, int] = {}
    encoded = [[codes.setdefault(action, len(codes)) for action in path] for path in (*observed, *references)]
    queries, choices = encoded[: len(observed)], encoded[len(observed) :]
    return np.asarray(process.cdist(queries, choices, scorer=LCSseq.similarity, dtype=np.int32))


def match_reference_paths(attempts: Sequence[Attempt], references: ActionPaths) -> tuple[FloatArray, FloatArray]:
    """Returns similarity and efficiency against the reference with the longest LCS. Ties go to the shortest."""
    if not references:
        return np.zeros(len(attempts)), np.zeros(len(attempts))
    references = sorted(references, key=len)
    lcs = compute_lcs_lengths([attempt.actions for attempt in attempts], references)
    lengths = np.array([len(path) for path in references])[lcs.argmax(axis=1)]
    return lcs.max(axis=1) / lengths, lcs.max(axis=1) / [len(attempt.actions) or 1 for attempt in attempts]
