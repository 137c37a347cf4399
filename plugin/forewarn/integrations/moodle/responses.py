"""The fields that Forewarn reads from Moodle's web service responses."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Struct

UnixTime = Annotated[int, msgspec.Meta(ge=0, le=2**35)]  # 0 means unset


def parse_unix_time(seconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


class _Warning(Struct):
    warningcode: str = ""


class ResponseWithWarnings(Struct, kw_only=True):
    """The `mod_assign` functions report a missing capability only here, beside an empty list."""

    warnings: list[_Warning] = []

    @property
    def is_denied(self) -> bool:
        return any(warning.warningcode in ("1", "2") for warning in self.warnings)  # "3" means no rows


class GradeItem(Struct):
    id: int
    itemtype: str
    itemname: str | None = None
    itemmodule: str | None = None
    iteminstance: int | None = None  # the category's id, if the item is a total
    itemnumber: int | None = None
    categoryid: int | None = None
    cmid: int | None = None
    outcomeid: int | None = None
    graderaw: float | None = None
    grademin: float | None = None
    grademax: float | None = None
    weightraw: float | None = None  # the share of the parent category's total
    status: str | None = None
    gradeishidden: bool | None = None
    gradeisoverridden: bool | None = None
    gradedatesubmitted: UnixTime | None = None
    gradedategraded: UnixTime | None = None

    @property
    def score_range(self) -> float:
        return (self.grademax or 0) - (self.grademin or 0)

    @property
    def released_score(self) -> float | None:
        return None if self.graderaw is None or self.gradeishidden else self.graderaw - (self.grademin or 0)


class UserGrades(Struct):
    userid: int
    gradeitems: list[GradeItem]
    userfullname: str | None = None
    useridnumber: str | None = None


class GradesResponse(Struct):
    usergrades: list[UserGrades]


class Group(Struct):
    id: int
    name: str = ""


class Grouping(Struct):
    id: int
    groups: list[Group] = []


class _Role(Struct):
    shortname: str


class _CustomField(Struct):
    shortname: str
    value: str | None = None


class User(Struct):
    """Moodle omits a field that is empty, and one that the token may not read."""

    id: int
    fullname: str | None = None
    suspended: bool | None = None
    lastcourseaccess: UnixTime | None = None
    roles: list[_Role] = []
    groups: list[Group] = []
    customfields: list[_CustomField] = []
    username: str | None = None
    email: str | None = None
    idnumber: str | None = None
    firstname: str | None = None
    lastname: str | None = None
    department: str | None = None
    institution: str | None = None
    city: str | None = None
    country: str | None = None


class Module(Struct):
    id: int
    modname: str = ""
    instance: int | None = None
    visible: int = 1
    availability: str | None = None  # JSON


class Section(Struct):
    id: int
    modules: list[Module] = []
    component: str | None = None
    itemid: int | None = None  # the instance of a subsection's module


class _SectionState(Struct):
    id: int
    hasrestrictions: bool = False


class CourseState(Struct):
    section: list[_SectionState]


class _Completion(Struct):
    cmid: int
    state: int


class CompletionResponse(Struct):
    statuses: list[_Completion]


class Assignment(Struct):
    id: int
    cmid: int
    duedate: UnixTime = 0
    nosubmissions: int = 0
    teamsubmission: int = 0
    preventsubmissionnotingroup: int = 0


class _CourseAssignments(Struct):
    assignments: list[Assignment]


class AssignmentsResponse(ResponseWithWarnings):
    courses: list[_CourseAssignments]


class Participant(Struct):
    id: int
    groupid: int = 0  # the team
    duedate: UnixTime = 0  # after overrides and before an extension; only from `mod_assign_get_participant`


class Submission(Struct):
    userid: int  # 0 in a team's row
    timemodified: UnixTime
    groupid: int = 0
    status: str = "submitted"
    attemptnumber: int = 0


class UserFlags(Struct):
    userid: int
    extensionduedate: UnixTime = 0
    workflowstate: str | None = None


class _AssignmentDetails(Struct):
    submissions: list[Submission] = []
    userflags: list[UserFlags] = []


class AssignmentDetailsResponse(ResponseWithWarnings):
    assignments: list[_AssignmentDetails]


class Quiz(Struct):
    id: int
    coursemodule: int
    timeclose: UnixTime = 0
    duedate: UnixTime = 0  # from Moodle 5.3


class QuizzesResponse(ResponseWithWarnings):
    quizzes: list[Quiz]


class Override(Struct):
    """A date that is None is inherited, and a date that is 0 is removed."""

    userid: int | None = None
    groupid: int | None = None
    sortorder: int | None = None
    duedate: UnixTime | None = None
    timeclose: UnixTime | None = None


class OverridesResponse(Struct):
    overrides: list[Override]


class _Attempt(Struct):
    state: str
    timefinish: UnixTime = 0


class AttemptsResponse(Struct):
    attempts: list[_Attempt]
