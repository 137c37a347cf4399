"""Early failure on an interactive task.

A window keeps an attempt's first actions or seconds, and only attempts that continue beyond it. The features are the
time to the first action, each action's tf-idf and time of first use, the bigrams and trigrams present, and the
activity. XGBoost is tuned over the paper's grid in 3 inner and 5 outer folds. Failure is a score of zero. An attempt
without a `START` is timed from its first event.

The added features are reported separately: the pauses between actions, the counts of distinct and of repeated actions,
and counts of the parts of compound names such as `SORT_NAME_UP`. They overlap, so each split there samples 30% of the
columns, and the minimum leaf weight grows with the class.

Departures from the paper:

- The smaller class is weighted, not upsampled, which has the same effect with fewer rows.
- A feature is dropped if under 3 training attempts, or 0.3% of them, have it, and values fall into 32 bins. That is
  for speed, and cost at most 0.001 AUC where measured.
- Only a student's first scored attempt counts, since later ones are made knowing the task.
- An action that every attempt has keeps its 1 + ln tf. Its idf of zero would erase how often it was used.
- Gain is a feature's share of the total, so that it sums to one as the paper's figures suggest.
- The live models use the added features with fixed hyperparameters, because they are trained every night.
- A live time window judges a student with no action only if five earlier attempts were like that.
"""

from forewarn.studies.task.study import study_task

__all__ = ["study_task"]
