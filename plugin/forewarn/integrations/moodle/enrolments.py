"""A course's users: which are active students, and their groups and profiles."""

import html
from dataclasses import dataclass
from itertools import batched

from forewarn.integrations.gradebook_types import EnrolmentStatus, GradebookUser
from forewarn.integrations.lms_types import Member, MemberRole
from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.client import Call, MoodleClient, encode_list, encode_options

PROFILE_FIELDS = ("email", "idnumber", "firstname", "lastname", "department", "institution", "city", "country")
# By precedence.
STAFF_ROLES: dict[str, MemberRole] = {"editingteacher": "instructor", "manager": "instructor", "teacher": "assistant"}
USER_BATCH_SIZE = 500  # below PHP's default `max_input_vars`


@dataclass(frozen=True)
class Enrolments:
    users: list[GradebookUser]
    profiles: dict[int, api.User]  # empty if the token may not list the participants
    members: list[Member]

    def list_student_ids(self) -> list[int]:
        return [int(user.user) for user in self.users if user.enrolment_status in ("active", None)]

    def get_group_ids(self, user_id: int) -> set[int] | None:
        return {group.id for group in self.profiles[user_id].groups} if user_id in self.profiles else None


def list_participant_calls(course_id: str) -> tuple[Call[list[api.User]], Call[list[api.User]]]:
    """The calls for every participant's profile, and for the ids of those with an active enrolment."""
    fields = ("id", "fullname", "username", "roles", "groups", "customfields", "lastcourseaccess", *PROFILE_FIELDS)
    profiles_call = _build_participants_call(course_id, userfields=",".join(fields))
    return profiles_call, _build_participants_call(course_id, userfields="id", onlyactive=1)


def list_account_calls(reports: list[api.UserGrades]) -> list[Call[list[api.User]]]:
    """A suspended account stays in the grade report and among the active enrolments."""
    return [
        Call("core_user_get_users_by_field", list[api.User], {"field": "id", **encode_list("values", list(user_ids))})
        for user_ids in batched((report.userid for report in reports), USER_BATCH_SIZE)
    ]


def fetch_enrolled_ids(client: MoodleClient, course_id: str) -> set[int]:
    return {user.id for user in client.fetch(_build_participants_call(course_id, userfields="id"))}


def fetch_enrolments(client: MoodleClient, course_id: str, reports: list[api.UserGrades]) -> Enrolments:
    """`reports` has the users with a graded role, which is how a Moodle site defines a student."""
    profiles_call, active_call = list_participant_calls(course_id)
    profiles = {user.id: user for user in client.fetch_if_allowed(profiles_call) or ()}
    active_ids = {user.id for user in client.fetch_if_allowed(active_call) or ()} if profiles else set()
    reports_by_id = {report.userid: report for report in reports}
    accounts = [user for call in list_account_calls(reports) for user in client.fetch_if_allowed(call) or ()]
    suspended_ids = {user.id for user in accounts if user.suspended}
    graded_roles = {role.shortname for user in profiles.values() if user.id in reports_by_id for role in user.roles}

    def get_status(user: api.User) -> EnrolmentStatus | None:
        roles, is_graded = {role.shortname for role in user.roles}, user.id in reports_by_id
        if roles & STAFF_ROLES.keys() or (roles and not is_graded and roles.isdisjoint(graded_roles | {"student"})):
            return "staff"
        if user.id in suspended_ids or not is_graded or (active_ids and user.id not in active_ids):
            return "inactive"
        return "active" if user.id in profiles else None

    users, members = [], []
    for user_id in reports_by_id | profiles:
        user = profiles.get(user_id, api.User(user_id))
        report = reports_by_id.get(user_id, api.UserGrades(user_id, [], user.fullname, user.idnumber))
        identifiers = (report.userfullname, report.useridnumber, user.username, user.email)
        row = GradebookUser(str(user_id), *identifiers, enrolment_status=get_status(user))
        has_active_enrolment = user_id in active_ids or not active_ids
        # The grade report lists every active student. Without their row, the stored scores must be retained.
        if row.enrolment_status == "inactive" and user_id in active_ids and user_id not in reports_by_id:
            row = row._replace(enrolment_status=None)
        else:
            users.append(row)
        members.append(_build_member(row, profiles.get(user_id), has_active_enrolment))
    return Enrolments(users, profiles, members)


def _build_member(user: GradebookUser, profile: api.User | None, has_active_enrolment: bool) -> Member:
    role: MemberRole = "student"
    if user.enrolment_status == "staff" and profile:
        names = {row.shortname for row in profile.roles}
        role = next((value for name, value in STAFF_ROLES.items() if name in names), "other")
    return Member(
        user_id=user.user,
        role=role,
        is_active=user.enrolment_status != "inactive" if role == "student" else has_active_enrolment,
        name=user.name and html.unescape(user.name),
        email=user.email,
        number=user.number or None,
        login=user.login,
        sections=tuple(html.unescape(group.name) for group in profile.groups) if profile else None,
        last_access=api.parse_unix_time(profile.lastcourseaccess) if profile else None,
    )


def _build_participants_call(course_id: str, **options: object) -> Call[list[api.User]]:
    return Call("core_enrol_get_enrolled_users", list[api.User], {"courseid": course_id, **encode_options(**options)})
