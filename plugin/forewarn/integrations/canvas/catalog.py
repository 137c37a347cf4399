"""Canvas's accounts and terms, and the courses in them."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct

from forewarn.errors import ForewarnError
from forewarn.integrations.canvas.api_types import AwareDatetime
from forewarn.integrations.canvas.client import CanvasClient, CanvasError
from forewarn.integrations.lms_types import CourseListing, Scope, Selection

HISTORY_LIMIT = timedelta(days=60)  # courses that ended earlier are not listed, since an account keeps them for years


class _Account(Struct):
    id: int
    name: str
    parent_account_id: int | None = None
    root_account_id: int | None = None


class _Term(Struct):
    id: int
    name: str | None = None
    start_at: AwareDatetime | None = None
    end_at: AwareDatetime | None = None


class _TermsPage(Struct):
    enrollment_terms: list[_Term]


class _Course(Struct):
    id: int
    name: str | None = None
    course_code: str | None = None
    account_id: int | None = None
    workflow_state: str = "available"
    start_at: AwareDatetime | None = None
    end_at: AwareDatetime | None = None
    created_at: AwareDatetime | None = None
    time_zone: str | None = None
    total_students: int | None = None
    term: _Term | None = None


def fetch_scopes(client: CanvasClient) -> list[Scope]:
    accounts = _fetch_administered_accounts(client)
    root_ids = sorted({account.root_account_id or account.id for account in accounts})
    terms = [term for root_id in root_ids for term in _fetch_terms(client, root_id)]
    accounts += _fetch_sub_accounts(client, accounts)
    scopes = [Scope("term", str(term.id), term.name or str(term.id)) for term in terms]
    return scopes + list(dict.fromkeys(Scope("account", str(account.id), account.name) for account in accounts))


def fetch_courses(client: CanvasClient, selection: Selection) -> list[CourseListing]:
    administered = _fetch_administered_accounts(client)
    account_ids = selection.account_ids or [str(account.id) for account in administered]
    query = {"include[]": ("term", "total_students"), "ends_after": f"{datetime.now(UTC) - HISTORY_LIMIT:%FT%TZ}"}
    queries = [query | {"enrollment_term_id": term_id} for term_id in selection.term_ids] or [query]
    courses = {
        course.id: course
        for key in account_ids
        for query in queries
        for course in client.fetch_rows(
            f"accounts/{key}/courses", list[_Course], f"the courses of account {key}", query
        )
    }
    accounts = {account.id: account for account in (*administered, *_fetch_sub_accounts(client, administered))}
    return [_build_listing(course, " / ".join(_list_names(accounts, course.account_id))) for course in courses.values()]


def _fetch_sub_accounts(client: CanvasClient, parents: list[_Account]) -> list[_Account]:
    accounts: list[_Account] = []
    for parent in parents:
        path, label = f"accounts/{parent.id}/sub_accounts", f"the sub-accounts of account {parent.id}"
        accounts += client.fetch_rows(path, list[_Account], label, {"recursive": "true"})
    return accounts


def _list_names(accounts: dict[int, _Account], account_id: int | None) -> list[str]:
    """The names from the highest of `accounts` down to `account_id`."""
    path: dict[int, str] = {}
    while account_id is not None and account_id in accounts and account_id not in path:
        path[account_id], account_id = accounts[account_id].name, accounts[account_id].parent_account_id
    return list(reversed(path.values()))


def _fetch_administered_accounts(client: CanvasClient) -> list[_Account]:
    if accounts := list(client.fetch_rows("accounts", list[_Account], "the accounts")):
        return accounts
    raise ForewarnError("The token's user administers no account, so it cannot list courses: give it an account role.")


def _fetch_terms(client: CanvasClient, root_id: int) -> list[_Term]:
    try:
        pages = client.fetch_pages(f"accounts/{root_id}/terms", _TermsPage, "the terms")
        return [term for page in pages for term in page.enrollment_terms]
    except CanvasError as error:
        if error.status in (401, 403):  # terms belong to the root account, which a sub-account's admin may not read
            return []
        raise


def _build_listing(course: _Course, category: str) -> CourseListing:
    term = course.term or _Term(0)
    return CourseListing(
        id=str(course.id),
        title=course.name or "",
        code=course.course_code or "",
        start=course.start_at or term.start_at,
        end=course.end_at or term.end_at,
        created_at=course.created_at,
        timezone=course.time_zone,
        is_visible=course.workflow_state in ("available", "completed"),
        is_empty=course.total_students == 0,
        category=category,
        term=term.name or "",
    )
