"""Moodle's web service client and gradebook."""
