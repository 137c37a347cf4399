"""The account permissions that Forewarn needs in Canvas, and a test of a token against them."""

from msgspec import Struct

from forewarn.common.http import HttpSession, decode_json_response
from forewarn.integrations.check_types import FEATURES, CheckResult, Requirement

GRANT_HINTS = {"permission": "Enable them for the user's role under Admin > Permissions > Account Roles."}
# Each `purpose` is the permission's label on Canvas's Permissions page.
PERMISSIONS = [
    Requirement("permission", "read_course_list", ("discovery",), "Courses - view list"),
    Requirement("permission", "read_course_content", FEATURES, "Course Content - view"),
    Requirement("permission", "read_roster", FEATURES, "Users - view list"),
    Requirement("permission", "read_email_addresses", ("discovery",), "Users - view primary email address"),
    Requirement("permission", "read_sis", ("discovery",), "SIS Data - read"),
    Requirement("permission", "view_all_grades", ("gradebook",), "Grades - view all grades"),
    Requirement("permission", "read_reports", ("activity",), "Reports - manage"),
    Requirement("permission", "view_analytics", ("activity",), "Analytics - view pages", is_optional=True),
    Requirement("permission", "view_user_logins", ("discovery",), "Users - view login IDs", is_optional=True),
    Requirement("permission", "manage_grades", ("gradebook",), "Grades - edit", is_optional=True),
]
_RENEWAL_HINT = "as the same user, open Account > Settings > New Access Token, and give the new token to Forewarn"


class _Account(Struct):
    id: int
    name: str


def check_token(session: HttpSession, site: str, token: str, account_id: str | None = None) -> CheckResult:
    """Tests permissions in `account_id`, or else in the first account that the token's user administers."""
    session.headers["Authorization"] = f"Bearer {token}"
    response = session.get(f"{site}/api/v1/accounts")
    if response.status_code in (401, 403) and "Insufficient scopes" in response.text:
        return CheckResult(token_state="refused", error=f"The token is limited to other scopes: {_RENEWAL_HINT}.")
    if response.status_code == 401:
        is_expired = "Expired access token" in response.text
        cause = "The token has expired" if is_expired else "The token has expired, was deleted or is mistyped"
        return CheckResult(token_state="expired", error=f"{cause}: {_RENEWAL_HINT}.")
    if response.status_code == 404:
        error = f"{site} has no Canvas API (HTTP 404): check the address and the LMS."
        return CheckResult(token_state="unreachable", error=error)
    if not (accounts := decode_json_response(response, list[_Account], "the accounts")):
        note = "The token's user administers no account: give it an account role under Admin > Settings > Admins."
        return CheckResult.from_states(dict.fromkeys(PERMISSIONS) | {PERMISSIONS[0]: False}, note)
    account_id = account_id or str(accounts[0].id)
    query = {"permissions[]": [permission.name for permission in PERMISSIONS]}
    response = session.get(f"{site}/api/v1/accounts/{account_id}/permissions", params=query)
    is_denied = response.status_code in (401, 403) and "Rate Limit Exceeded" not in response.text
    rights = {} if is_denied else decode_json_response(response, dict[str, bool], "the permissions")
    states = {permission: rights.get(permission.name, False) for permission in PERMISSIONS}
    return CheckResult.from_states(states, f"Permissions were tested in Canvas's account {account_id}.")
