"""Moodle's functions for the site, its categories and their courses."""

from forewarn.demo.lms.moodle.server import Arguments, register_function, to_unix_time
from forewarn.demo.lms.state import Lms, LmsCourse


@register_function("tool_mobile_get_config")
def get_config(lms: Lms, arguments: Arguments) -> object:
    return {"settings": [{"name": "timezone", "value": lms.timezone}]}


@register_function("core_course_get_categories")
def list_categories(lms: Lms, arguments: Arguments) -> object:
    return [
        {"id": row.id, "name": row.name, "path": "".join(f"/{key}" for key in lms.list_department_path(row.id))}
        for row in lms.departments
    ]


@register_function("core_course_get_courses_by_field")
def list_courses(lms: Lms, arguments: Arguments) -> object:
    """Supports only the field `category`, which does not include subcategories."""
    return {"courses": [_serialize_course(row) for row in lms.courses if str(row.department_id) == arguments["value"]]}


def _serialize_course(course: LmsCourse) -> dict[str, object]:
    return {
        "id": int(course.id),
        "fullname": course.title,
        "shortname": course.code,
        "startdate": to_unix_time(course.start),
        "enddate": to_unix_time(course.end),
        "visible": int(course.is_visible),
        "groupmode": int(course.has_separate_groups),
    }
