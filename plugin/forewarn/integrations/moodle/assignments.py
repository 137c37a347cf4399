"""Each student's submission and due date on Moodle's assignments."""

from collections.abc import Mapping
from typing import Any

from forewarn.integrations.moodle import responses as api
from forewarn.integrations.moodle.client import Call, MoodleClient, encode_list
from forewarn.integrations.moodle.enrolments import Enrolments
from forewarn.integrations.moodle.work import Activity, Lookup, Work

type Teams = dict[int, int]  # user id to group id, which is 0 for a user without a team

_UNRELEASED_STATES = ("inmarking", "readyforreview", "inreview", "readyforrelease")


def build_assignments_call(course_id: str) -> Call[api.AssignmentsResponse]:
    arguments = {"courseids[0]": course_id, "includenotenrolledcourses": 1}
    return Call("mod_assign_get_assignments", api.AssignmentsResponse, arguments)


def list_assignment_calls(assignment: api.Assignment) -> list[Call[Any]]:
    builders = (_build_participants_call, _build_submissions_call, _build_flags_call, _build_overrides_call)
    return [build_call(assignment) for build_call in builders]


def fetch_assignments(client: MoodleClient, course_id: str) -> list[api.Assignment]:
    response = client.fetch_if_allowed(build_assignments_call(course_id))
    return [assignment for course in response.courses for assignment in course.assignments] if response else []


def fetch_participants(client: MoodleClient, assignments: list[api.Assignment]) -> dict[int, Teams]:
    """Maps course module ids to the users who meet the group and profile conditions of the module and its section."""
    participants = {}
    for assignment in assignments:
        # The list is also empty if the token may not see all groups, so an empty list proves nothing.
        if rows := client.fetch_if_allowed(_build_participants_call(assignment)):
            participants[assignment.cmid] = {row.id: row.groupid for row in rows}
    return participants


def fetch_assignment_work(
    client: MoodleClient,
    assignments: list[api.Assignment],
    participants: Mapping[int, Teams],
    assignees: Mapping[int, list[int]],
    enrolments: Enrolments,
) -> tuple[dict[int, Activity], list[Lookup]]:
    """`participants`, `assignees` and the activities are keyed by course module id."""
    activities, lookups = {}, []
    for assignment in assignments:
        activity = activities[assignment.cmid] = Activity(assignment.duedate)
        submissions = _fetch_submissions(client, assignment)
        flags = _fetch_user_flags(client, assignment)
        overrides = client.fetch_if_allowed(_build_overrides_call(assignment))
        for user_id in enrolments.list_student_ids():
            team_id = participants.get(assignment.cmid, {}).get(user_id)
            work = activity.work_by_user[user_id] = _build_work(assignment, submissions, user_id, team_id)
            user_flags = (flags or {}).get(user_id, api.UserFlags(user_id))
            work.is_unreleased = user_flags.workflowstate in _UNRELEASED_STATES
            due = _resolve_due(assignment, overrides, user_id, enrolments.get_group_ids(user_id))
            work.due = max(assignment.duedate if due is None else due, user_flags.extensionduedate)
            work.is_due_known = due is not None and flags is not None
            if due is None and flags is not None and user_id in assignees[assignment.cmid]:
                lookups.append(_build_due_lookup(assignment, user_flags, work))  # before Moodle 5.3
    return activities, lookups


def _build_due_lookup(assignment: api.Assignment, flags: api.UserFlags, work: Work) -> Lookup:
    def apply_response(participant: api.Participant) -> None:
        work.due, work.is_due_known = max(participant.duedate, flags.extensionduedate), True

    arguments = {"assignid": assignment.id, "userid": flags.userid}
    return Lookup(work, lambda: Call("mod_assign_get_participant", api.Participant, arguments), apply_response)


def _build_participants_call(assignment: api.Assignment) -> Call[list[api.Participant]]:
    arguments = {"assignid": assignment.id, "groupid": 0, "filter": "", "onlyids": 1, "includeenrolments": 0}
    return Call("mod_assign_list_participants", list[api.Participant], arguments)


def _build_submissions_call(assignment: api.Assignment) -> Call[api.AssignmentDetailsResponse]:
    """One assignment per call, because the response includes the submitted content."""
    return Call(
        "mod_assign_get_submissions", api.AssignmentDetailsResponse, encode_list("assignmentids", [assignment.id])
    )


def _build_flags_call(assignment: api.Assignment) -> Call[api.AssignmentDetailsResponse]:
    return Call(
        "mod_assign_get_user_flags", api.AssignmentDetailsResponse, encode_list("assignmentids", [assignment.id])
    )


def _build_overrides_call(assignment: api.Assignment) -> Call[api.OverridesResponse]:
    return Call("mod_assign_get_overrides", api.OverridesResponse, {"assignid": assignment.id})


def _fetch_submissions(
    client: MoodleClient, assignment: api.Assignment
) -> dict[tuple[int, int], api.Submission] | None:
    """Keyed by (user id, group id)."""
    response = client.fetch_if_allowed(_build_submissions_call(assignment))
    if not response or response.is_denied:
        return None
    return {(row.userid, row.groupid): row for details in response.assignments for row in details.submissions}


def _fetch_user_flags(client: MoodleClient, assignment: api.Assignment) -> dict[int, api.UserFlags] | None:
    response = client.fetch_if_allowed(_build_flags_call(assignment))
    if not response or response.is_denied:
        return None
    return {row.userid: row for details in response.assignments for row in details.userflags}


def _build_work(
    assignment: api.Assignment,
    submissions: dict[tuple[int, int], api.Submission] | None,
    user_id: int,
    team_id: int | None,
) -> Work:
    work = Work(by_team=bool(assignment.teamsubmission))
    if submissions is None:
        return work
    keys, can_submit = [(user_id, 0)], not assignment.nosubmissions
    if assignment.teamsubmission:
        if team_id is None or (team_id == 0 and assignment.preventsubmissionnotingroup):
            can_submit = False
        else:
            keys.insert(0, (0, team_id))
    rows = [submissions[key] for key in keys if key in submissions]
    work.submitted = next((row.timemodified for row in rows if row.status == "submitted"), 0)
    # Only the latest attempt is returned, so a reopened attempt hides the submission before it.
    work.is_submission_known = bool(work.submitted) or (can_submit and not any(row.attemptnumber for row in rows))
    return work


def _resolve_due(
    assignment: api.Assignment, response: api.OverridesResponse | None, user_id: int, group_ids: set[int] | None
) -> int | None:
    """Only one override applies, even if it has no due date: the user's, else the group's with the lowest order."""
    if response is None:
        return None
    overrides = [row for row in response.overrides if row.userid == user_id]
    if not overrides and (group_overrides := [row for row in response.overrides if row.groupid]):
        if group_ids is None:
            return None
        overrides = sorted(
            (row for row in group_overrides if row.groupid in group_ids), key=lambda row: row.sortorder or 0
        )
    return assignment.duedate if not overrides or overrides[0].duedate is None else overrides[0].duedate
