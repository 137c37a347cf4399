"""Early warning from reading behaviour before an open-book test.

Events under 3 seconds are dropped and the rest form 5-grams, with each action marked as before or after that student
began the test. For each day, a linear SVM on the z-scored counts predicts a high score and high reading engagement, in
stratified 5-fold cross-validation. A day uses the reading before its midnight; the test's own day uses everything up to
each student's start. Warnings are trusted from the first day after which the AUC stays at 0.70 or more, and beyond
chance for a class of that size.

Reading engagement is the mean percentile rank, (below + equal / 2) / N, of the totals in
`analytics.measures.engagement`. A total that is zero for the whole class is skipped. Low is under 0.5.

Departures from the paper:

- Features are ranked, and their count is chosen by 3 inner folds, within each training fold. Choosing on all the data
  lets shuffled labels score above chance.
- The SVM has squared hinge loss and cost 1 / feature count. The paper gives neither, and this cost regularizes models
  of 1 and of 1,000 features equally.
- The t-test is Nadeau and Bengio's. Repeated folds share most rows, so a plain t-test overstates significance.
- A student begins the test at their `START` event, or else at the test's `start` setting, their first view of it, or
  midnight on that day. Reading during a test would otherwise predict its own result.
- Precision and recall are also given for low scorers. The paper's are for high scorers, and are perfect when nobody is
  flagged.
- The period ends with the day of the test, or of a later submission, since later reading is not for the test.
- A listed pattern has at least 3 users, since one student's habit is no pattern.
"""

from forewarn.studies.reading.study import study_reading

__all__ = ["study_reading"]
