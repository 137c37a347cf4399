"""Feature engineering: one row per student, from a course's records up to an as-of date."""
