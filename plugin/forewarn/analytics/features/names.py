"""Feature names, which priors and models store. docs/model-card.md describes each feature."""

import math
from typing import Literal

from forewarn.analytics.measures.grades import GRADE_COLUMNS
from forewarn.analytics.measures.persistence import PERSISTENCE_COLUMNS
from forewarn.analytics.measures.reading import READING_COLUMNS

# Each feature is near zero for a typical student, and zero where its data is missing.
ACTIVITY_FEATURES = (
    "silence",
    "gap_rank",
    "regularity",
    "long_regularity",
    "clicks_rank",
    "total_rank",
    "active_share",
)
ACTIVITY_KIND_FEATURES = ("forum_rank", "reading_rank", "practice_rank")
MATERIAL_FEATURES = ("current_rank", "delay_rank", "early_rank")
SUBMISSION_FEATURES = ("missing", "missed_share")
TIMING_FEATURES = ("hand_in_rank", "lateness")
SCORE_FEATURES = ("points_rank", "recent_scores", "worst_score")
SCHEDULE_FEATURES = ("next_due", "due_soon", "just_handed_in", "class_next_due", "class_rate")

# Products of two features: few active days, for example, matter more in a very active class.
INTERACTION_FEATURES = {
    "regularity_x_class_rate": ("regularity", "class_rate"),
    "due_soon_x_class_rate": ("due_soon", "class_rate"),
    "silence_x_missed_share": ("silence", "missed_share"),
}

BEHAVIOUR_FEATURES = (*ACTIVITY_FEATURES, *ACTIVITY_KIND_FEATURES, *MATERIAL_FEATURES, "revisit_rank")
ASSESSMENT_FEATURES = (*SUBMISSION_FEATURES, *TIMING_FEATURES, *SCORE_FEATURES, "study_pattern")

# Optional feature groups: only some courses have the data, and the prior has no weights for them.
MEASURE_GROUPS = {
    "reading": READING_COLUMNS,
    "persistence": PERSISTENCE_COLUMNS,
    "grade_bands": GRADE_COLUMNS,
    "engagement_score": ("engagement_score_rank",),
}
MEASURE_FEATURES = tuple(name for names in MEASURE_GROUPS.values() for name in names)

FEATURE_NAMES = (
    "progress",
    "evidence",
    *BEHAVIOUR_FEATURES,
    *ASSESSMENT_FEATURES,
    *SCHEDULE_FEATURES,
    *INTERACTION_FEATURES,
    "grade_risk",
    "shortfall",
    *MEASURE_FEATURES,
)

# The lower and upper bound of a feature's weight in a logistic model. Other weights are unbounded.
# OULAD's pass mark is low and never varies, so a free fit would leave `grade_risk` too weak to list anyone by itself.
WEIGHT_BOUNDS = {
    **dict.fromkeys(("silence", "gap_rank", *SUBMISSION_FEATURES, *TIMING_FEATURES, "shortfall"), (0, math.inf)),
    **dict.fromkeys(("regularity", "long_regularity", "clicks_rank", "total_rank", "active_share"), (-math.inf, 0)),
    **dict.fromkeys(("current_rank", "early_rank", "study_pattern", *SCORE_FEATURES), (-math.inf, 0)),
    "grade_risk": (2, math.inf),
}

# "unscored" is performance risk in a course whose scores do not reach Forewarn;
# "target" is performance risk in a course that sets `target` to one assessment.
PredictionTarget = Literal["engagement", "performance", "unscored", "target"]
# The features that a local model weighs.
FEATURES_BY_TARGET: dict[PredictionTarget, tuple[str, ...]] = {
    "engagement": (*BEHAVIOUR_FEATURES, *ASSESSMENT_FEATURES, *SCHEDULE_FEATURES, *INTERACTION_FEATURES),
    "performance": (*BEHAVIOUR_FEATURES, *ASSESSMENT_FEATURES, "grade_risk"),
    "unscored": BEHAVIOUR_FEATURES,
    "target": (*BEHAVIOUR_FEATURES, *SUBMISSION_FEATURES, *TIMING_FEATURES, "shortfall", "grade_risk"),
}

# The behaviour features that rank students alike at different institutions. A prior starts them at equal weights.
PORTABLE_FEATURES = ("gap_rank", "clicks_rank", "total_rank", "active_share", "early_rank")
PRIOR_FEATURES_BY_TARGET: dict[PredictionTarget, tuple[str, ...]] = FEATURES_BY_TARGET | {
    "performance": (*PORTABLE_FEATURES, *ASSESSMENT_FEATURES, "grade_risk"),
    "unscored": PORTABLE_FEATURES,
    "target": (*PORTABLE_FEATURES, *SUBMISSION_FEATURES, *TIMING_FEATURES, "shortfall", "grade_risk"),
}
