"""The functions and capabilities that Forewarn needs in Moodle, and the files that Moodle imports to grant them.

The console and the connection check read these lists. Tests compare them with the source and with docs/moodle.md.
"""

from xml.etree import ElementTree

from forewarn.integrations.check_types import FEATURES, Feature, Requirement, RequirementKind

ROLE_NAME = USER_NAME = "forewarn"
REST_CAPABILITY = "webservice/rest:use"
COURSE_CAPABILITY = "moodle/course:view"
# Maps a function to its successor. It is needed only where the successor does not exist.
SUPERSEDED_FUNCTIONS = {"mod_quiz_get_user_attempts": "mod_quiz_get_user_quiz_attempts"}
VERSION_NOTES = {
    "mod_assign_get_overrides": "from Moodle 5.3",
    "mod_quiz_get_user_attempts": "before Moodle 5.0",
    "mod_quiz_get_user_quiz_attempts": "from Moodle 5.0",
}

type _Row = tuple[str, tuple[Feature, ...], str]  # names separated by spaces, features, purpose

_DISCOVERY: tuple[Feature, ...] = ("discovery",)
_GRADEBOOK: tuple[Feature, ...] = ("gradebook",)
_ACTIVITY: tuple[Feature, ...] = ("activity",)


def _build_requirements(kind: RequirementKind, required: list[_Row], optional: list[_Row]) -> list[Requirement]:
    requirements = [
        Requirement(kind, name, features, purpose, is_optional)
        for rows, is_optional in ((required, False), (optional, True))
        for names, features, purpose in rows
        for name in names.split()
    ]
    return sorted(requirements, key=lambda requirement: requirement.name)


FUNCTIONS = _build_requirements(
    "function",
    required=[
        ("core_course_get_categories core_course_get_courses_by_field", _DISCOVERY, "Categories, courses and dates"),
        ("core_enrol_get_enrolled_users", FEATURES, "Students, teachers, groups and last access"),
        ("core_user_get_users_by_field", ("discovery", "gradebook"), "Suspended accounts"),
        ("gradereport_user_get_grade_items", ("discovery", "gradebook"), "Marks, weights and student numbers"),
        ("core_course_get_contents core_courseformat_get_state", _GRADEBOOK, "Hidden and restricted work"),
        ("core_group_get_groupings", _GRADEBOOK, "Restrictions by grouping"),
        ("core_completion_get_activities_completion_status", _GRADEBOOK, "Restrictions by completion"),
        ("mod_assign_get_assignments", _GRADEBOOK, "Assignments' due dates"),
        ("mod_assign_get_submissions", ("gradebook", "activity"), "Hand-in times"),
        ("mod_assign_get_user_flags", _GRADEBOOK, "Extensions and unreleased marks"),
        ("mod_assign_list_participants", _GRADEBOOK, "Who an assignment is set for, and teams"),
        ("mod_assign_get_overrides mod_assign_get_participant", _GRADEBOOK, "Assignment overrides"),
        ("mod_quiz_get_quizzes_by_courses mod_quiz_get_overrides", _GRADEBOOK, "Quizzes' due dates and overrides"),
        ("mod_quiz_get_user_attempts mod_quiz_get_user_quiz_attempts", ("gradebook", "activity"), "Quiz attempts"),
    ],
    optional=[
        ("tool_mobile_call_external_functions", _GRADEBOOK, "Several calls in one request"),
        ("tool_mobile_get_config", _DISCOVERY, "The site's time zone"),
        ("mod_forum_get_forums_by_courses mod_forum_get_forum_discussions", _ACTIVITY, "Times of forum posts"),
        ("mod_forum_get_discussion_posts", _ACTIVITY, "Times of forum posts"),
    ],
)
CAPABILITIES = _build_requirements(
    "capability",
    required=[
        (REST_CAPABILITY, FEATURES, "Using the token"),
        (COURSE_CAPABILITY, _DISCOVERY, "Reading courses without an enrolment"),
        ("moodle/category:viewcourselist moodle/course:viewhiddencourses", _DISCOVERY, "Listing courses"),
        ("moodle/course:viewparticipants moodle/user:viewdetails", FEATURES, "Listing participants"),
        ("moodle/course:enrolreview moodle/course:viewsuspendedusers", ("discovery", "gradebook"), "Suspensions"),
        ("moodle/site:accessallgroups moodle/course:viewhiddengroups", FEATURES, "Every group's students"),
        ("moodle/course:useremail moodle/site:viewuseridentity", _DISCOVERY, "Email addresses and student numbers"),
        ("moodle/course:viewhiddenuserfields", _ACTIVITY, "Last access, where the site hides it"),
        ("moodle/user:viewhiddendetails", _DISCOVERY, "Suspended accounts, where the site hides them"),
        ("gradereport/user:view moodle/grade:viewall", ("discovery", "gradebook"), "Marks"),
        ("moodle/grade:viewhidden", _GRADEBOOK, "Which marks are hidden"),
        ("moodle/course:viewhiddenactivities moodle/course:viewhiddensections", _GRADEBOOK, "Hidden work"),
        ("moodle/course:ignoreavailabilityrestrictions", _GRADEBOOK, "Restricted work"),
        ("moodle/course:managegroups", _GRADEBOOK, "Restrictions by grouping"),
        ("report/progress:view", _GRADEBOOK, "Restrictions by completion"),
        ("mod/assign:view mod/assign:viewgrades", _GRADEBOOK, "Assignments and hand-in times"),
        ("mod/assign:grade", _GRADEBOOK, "Extensions and unreleased marks"),
        ("mod/assign:manageoverrides", _GRADEBOOK, "Assignment overrides"),
        ("mod/quiz:view mod/quiz:viewoverrides mod/quiz:viewreports", _GRADEBOOK, "Quizzes, overrides and attempts"),
        ("mod/h5pactivity:view mod/lti:view mod/workshop:view", _GRADEBOOK, "Other graded activities"),
        ("mod/bigbluebuttonbn:view mod/data:view mod/glossary:view", _GRADEBOOK, "Other graded activities"),
    ],
    optional=[
        ("moodle/user:viewalldetails", _GRADEBOOK, "Usernames, and restrictions by profile field"),
        ("mod/forum:viewdiscussion mod/forum:viewqandawithoutposting", _ACTIVITY, "Times of forum posts"),
    ],
)


def build_role_preset() -> bytes:
    """The XML that Moodle's "Use role preset" imports. It has no archetype, so upgrades add no capability to it."""
    role = ElementTree.Element("role")
    ElementTree.SubElement(role, "shortname").text = ROLE_NAME
    ElementTree.SubElement(role, "name").text = "Forewarn"
    ElementTree.SubElement(role, "description").text = "For the user whose token Forewarn reads courses with."
    context_levels = ElementTree.SubElement(role, "contextlevels")
    for level in ("system", "coursecat"):
        ElementTree.SubElement(context_levels, "level").text = level
    permissions = ElementTree.SubElement(role, "permissions")
    for capability in CAPABILITIES:
        ElementTree.SubElement(permissions, "allow").text = capability.name
    ElementTree.indent(role)
    return bytes(ElementTree.tostring(role, "UTF-8", xml_declaration=True))


def build_user_csv() -> str:
    """For Moodle's "Upload users". The `webservice` authentication method cannot log in through the browser."""
    fields = {"username": USER_NAME, "firstname": "Forewarn", "lastname": "Service", "auth": "webservice"}
    fields |= {"email": f"{USER_NAME}@example.com", "emailstop": "1", "sysrole1": ROLE_NAME}
    return f"{','.join(fields)}\n{','.join(fields.values())}\n"
