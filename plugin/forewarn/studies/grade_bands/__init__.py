"""The grade-bands study: predicts the band of the final average from the first few tasks.

The first d task grades predict the band of the weighted average of all of them. Missing work is zero. The tasks are
the graded, weighted, compulsory assessments in order of due date; where under three have a weight, the unweighted ones
count too. Offerings' tasks are matched by key or title, or by order if most have no match. Depth is the random Tukey
depth over 50 projections, and the classifier is Nadaraya-Watson with a normal kernel. Only the exact band is a success.

Departures from the paper:

- Each student has a depth within each band, since one depth cannot tell the best students from the worst. The paper's
  single depth is reported too.
- The bandwidth and the method are chosen by leaving one team out, on at most 1,000 students. Up to ten students with
  the same grades are a team. Training error is least at the narrowest bandwidth, and a team-mate leaks the label.
- Past success repeats that choice inside folds, which are whole offerings where there are two or more. The best of
  several figures would overstate what the next class gets.
- A row is a student, unless `band_rows` is "teams" as in the paper, since most courses grade individuals.
- Students who had left by task d are omitted at d, since their band is known.
- Excused, ungraded and extended work takes the student's own mean.
- A student who retook the course counts only in their latest offering, so nobody is in both training and test data.
"""

from forewarn.studies.grade_bands.study import build_band_forecast, study_grade_bands

__all__ = ["build_band_forecast", "study_grade_bands"]
