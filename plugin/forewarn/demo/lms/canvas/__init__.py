"""Canvas's REST API. To add endpoints, write a module that adds routes to `rest_api`, and import it here."""

from forewarn.demo.lms.canvas import analytics, assignments, catalog, courses
from forewarn.demo.lms.canvas.server import rest_api

__all__ = ["analytics", "assignments", "catalog", "courses", "rest_api"]
