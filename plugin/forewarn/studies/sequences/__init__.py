"""Which paths through a task lead to success.

Unigrams, bigrams and trigrams are ranked by chi-square and by weighted log-likelihood ratio. Each attempt is matched
to the reference path with which it has the longest common subsequence; the shorter path wins a tie. Similarity is that
length over the reference's, and efficiency is that length over the attempt's. LASSO predicts the overall score on a
70/30 split. That score is the final grade where most students have one, or else the weighted mean.

Departures from the talk:

- Nothing predicts age, gender or income, and sections replace countries, since no study reads demographic data.
- Sections under 5 students are hidden, with the next smallest where they could be derived.
- Without references from the instructor, up to five of the commonest successful paths serve.
- An attempt with no action has zero similarity and efficiency. Omitting it would hide the students who gave up.
- `START` and `END` are not actions, since they would add the same two matches to every attempt.
- A gram that one outcome never used counts there as half a use, or the ratio would be infinite.
- A report leads only with grams whose user counts differ at p < 0.05, corrected for the number of grams, since even a
  ranking of noise has a top.
- LASSO uses the 1,000 commonest features, for speed.
"""

from forewarn.studies.sequences.study import study_sequences

__all__ = ["study_sequences"]
