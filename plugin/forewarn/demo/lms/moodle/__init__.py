"""Moodle's REST web service. To add functions, write a module that uses `register_function`, and import it here."""

from forewarn.demo.lms.moodle import activities, catalog, courses, forums, grades
from forewarn.demo.lms.moodle.server import web_service

__all__ = ["activities", "catalog", "courses", "forums", "grades", "web_service"]
