"""Canvas's analytics API, which a self-hosted site may lack."""

from collections import Counter

from flask import abort
from flask.typing import ResponseReturnValue

from forewarn.demo.lms.canvas.server import get_course, rest_api
from forewarn.demo.lms.state import get_current_lms


@rest_api.get("/courses/<course_id>/analytics/users/<user_id>/activity")
def show_student_activity(course_id: str, user_id: str) -> ResponseReturnValue:
    course = get_course(course_id)
    if not get_current_lms().has_analytics or not course.find_person(user_id):
        abort(404)
    hours = (time.replace(minute=0, second=0, microsecond=0) for time in course.accesses.get(user_id, ()))
    return {"page_views": Counter(hour.isoformat() for hour in hours), "participations": []}
