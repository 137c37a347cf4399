"""The folded section of each report: the papers' figures and terms, in English."""
