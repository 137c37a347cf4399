"""Imports a caseload file in one transaction. The previous assignment is retained, so that an undo restores it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from forewarn.common.tokens import hash_token
from forewarn.db.advising import advisors, caseloads
from forewarn.db.advising.advisors import Advisor
from forewarn.db.database import Connection, Database
from forewarn.db.persons.search import PersonMatch, resolve_identifiers
from forewarn.errors import ForewarnError
from forewarn.files.caseloads import CaseloadFile, CaseloadRow
from forewarn.services.advising.advisors import AdvisorSite, get_advisor_site


class NewAdvisor(NamedTuple):
    user_id: str
    name: str
    email: str

    @property
    def display_name(self) -> str:
        return self.name or self.email or self.user_id


type _Students = dict[int, int]  # learner id by person id


class CaseloadChange(NamedTuple):
    name: str
    user_id: str
    is_new: bool
    student_count: int
    added_count: int
    removed_count: int


class ImportRequest(NamedTuple):
    file: CaseloadFile
    keeps_existing: bool = False  # if False, the file replaces all earlier files' assignments
    platform_name: str | None = None


@dataclass
class CaseloadPlan:
    before: dict[Advisor | NewAdvisor, _Students] = field(default_factory=lambda: defaultdict(dict))
    after: dict[Advisor | NewAdvisor, _Students] = field(default_factory=lambda: defaultdict(dict))
    problems: list[str] = field(default_factory=list)  # one for each row that is left out
    matched_count: int = 0

    def list_changes(self) -> list[CaseloadChange]:
        changes = [
            CaseloadChange(
                *(advisor.display_name, advisor.user_id, isinstance(advisor, NewAdvisor)),
                *(len(after), len(after - before), len(before - after)),
            )
            for advisor in self.before | self.after
            for before, after in [(self.before.get(advisor, {}).keys(), self.after.get(advisor, {}).keys())]
        ]
        return sorted(changes)

    def compute_digest(self) -> str:
        """Covers what a preview shows."""
        return hash_token(repr((self.list_changes(), self.problems)))


def preview_caseloads(database: Database, request: ImportRequest) -> CaseloadPlan:
    with database.begin_read() as connection:
        return _Planner(connection, request).build_plan()


def import_caseloads(
    database: Database, request: ImportRequest, file_name: str, author: str, expected_digest: str | None = None
) -> CaseloadPlan:
    """`expected_digest` is that of the previewed plan. A file that changes nothing adds no import."""
    with database.begin_write() as connection:
        caseloads.lock_caseloads(connection)
        planner = _Planner(connection, request)
        plan = planner.build_plan()
        if not plan.matched_count:
            raise ForewarnError(f"No row of {file_name} matches, so nothing was changed. {' '.join(plan.problems[:3])}")
        if expected_digest not in (None, plan.compute_digest()):
            raise ForewarnError("Caseloads or rosters have changed since the preview, so nothing was saved: try again.")
        if any(change.added_count or change.removed_count for change in plan.list_changes()):
            assignments = []
            for row, students in plan.after.items():
                advisor = planner.site.save_advisor(connection, *row) if isinstance(row, NewAdvisor) else row
                assignments += [(advisor.id, learner_id) for learner_id in students.values()]
            caseloads.add_import(connection, author, file_name[-100:], assignments)
    return plan


def undo_import(database: Database, expected_id: int | None = None) -> str:
    """Restores the assignment before the newest import, and returns that import's file name."""
    with database.begin_write() as connection:
        caseloads.lock_caseloads(connection)
        if not (imports := caseloads.list_imports(connection)):
            raise ForewarnError("There is no caseload import to undo.")
        if expected_id not in (None, imports[0].id):
            raise ForewarnError("That is no longer the newest caseload import, so nothing was undone.")
        caseloads.delete_import(connection, imports[0].id)
    return imports[0].file_name


class _UnmatchedRowError(Exception):
    """The message says why the row is left out."""


class _Planner:
    def __init__(self, connection: Connection, request: ImportRequest) -> None:
        self._connection, self._request = connection, request
        self._stored = advisors.list_advisors(connection)
        self._by_reference = defaultdict[str, list[Advisor]](list)
        for advisor in self._stored:
            for reference in advisors.list_references(advisor):
                self._by_reference[reference].append(advisor)
        self._new: dict[str, NewAdvisor] = {}

    @cached_property
    def site(self) -> AdvisorSite:
        return get_advisor_site(self._connection, self._request.platform_name)

    def build_plan(self) -> CaseloadPlan:
        plan, file, by_id = CaseloadPlan(), self._request.file, {advisor.id: advisor for advisor in self._stored}
        for (advisor_id, learner_id), person_id in caseloads.load_file_assignments(self._connection).items():
            plan.before[by_id[advisor_id]][person_id] = learner_id
            if self._request.keeps_existing:
                plan.after[by_id[advisor_id]][person_id] = learner_id
        matches = resolve_identifiers(self._connection, {row.student or "" for row in file.rows}, file.identifier_types)
        for row in file.rows:
            try:
                advisor, match = self._resolve_advisor(row), _get_only_match(row.student, matches[row.student or ""])
            except _UnmatchedRowError as error:
                plan.problems.append(f"Row {row.row_number}: {error}.")
            else:
                plan.after[advisor].setdefault(match.person_id, match.learner.id)
                plan.matched_count += 1
        return plan

    def _resolve_advisor(self, row: CaseloadRow) -> Advisor | NewAdvisor:
        if not (reference := row.advisor_lms_id or row.advisor_email or row.advisor):
            raise _UnmatchedRowError("the advisor is empty")
        matches = self._by_reference.get(reference.lower(), [])
        if row.advisor_lms_id:
            matches = [advisor for advisor in matches if advisor.realm == self.site.realm]
            advisor = matches[0] if matches else self._get_new_advisor(reference, row)
            if advisor.email and row.advisor_email and advisor.email.lower() != row.advisor_email.lower():
                raise _UnmatchedRowError(
                    f"the advisor {reference} has the address {advisor.email}, not {row.advisor_email[:80]!r}"
                )
            return advisor
        if len(matches) > 1:
            raise _UnmatchedRowError(f"{len(matches)} advisors match {reference[:80]!r}")
        if not matches:
            raise _UnmatchedRowError(f"no advisor matches {reference[:80]!r}: add them, or give their advisor_lms_id")
        return matches[0]

    def _get_new_advisor(self, user_id: str, row: CaseloadRow) -> NewAdvisor:
        """A staff number in the place of a user id could give a student a caseload, so a student's id is refused."""
        if user_id not in self._new:
            if problem := self.site.find_problem(user_id, row.advisor_email or ""):
                raise _UnmatchedRowError(problem)
            if advisors.is_student_account(self._connection, self.site.realm, user_id):
                raise _UnmatchedRowError(
                    f"LMS user {user_id} is a student: if they also advise, add them as an advisor first"
                )
            self._new[user_id] = NewAdvisor(user_id, row.advisor_name or "", row.advisor_email or "")
        return self._new[user_id]


def _get_only_match(identifier: str | None, matches: list[PersonMatch]) -> PersonMatch:
    if not identifier:
        raise _UnmatchedRowError("the student is empty")
    if len(matches) > 1:
        raise _UnmatchedRowError(f"{len(matches)} students match {identifier[:80]!r}: use another identifier")
    if not matches:
        raise _UnmatchedRowError(f"no student matches {identifier[:80]!r}")
    return matches[0]
