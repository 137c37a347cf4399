"""LTI 1.3: registration with an LMS, launches from it, and its rosters."""
