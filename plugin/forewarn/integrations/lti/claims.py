"""The claims about users and courses in a launch or a roster."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from forewarn.common.staff import SECTION_SEPARATOR
from forewarn.common.text import replace_nul

CLAIM_PREFIX = "https://purl.imsglobal.org/spec/lti/claim/"
PRESENTATION_CLAIM = CLAIM_PREFIX + "launch_presentation"
ROSTER_CLAIM = "https://purl.imsglobal.org/spec/lti-nrps/claim/namesroleservice"
ROSTER_SCOPE = "https://purl.imsglobal.org/spec/lti-nrps/scope/contextmembership.readonly"

ROLE_PREFIX = "http://purl.imsglobal.org/vocab/lis/v2/"
INSTRUCTOR_ROLE = ROLE_PREFIX + "membership#Instructor"
ASSISTANT_ROLE = ROLE_PREFIX + "membership/Instructor#TeachingAssistant"
LEARNER_ROLE = ROLE_PREFIX + "membership#Learner"
ADMINISTRATOR_ROLE = ROLE_PREFIX + "institution/person#Administrator"
TEST_USER_ROLE = "http://purl.imsglobal.org/vocab/lti/system/person#TestUser"

LtiId = Annotated[str, msgspec.Meta(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]


def expand_roles(roles: Iterable[str]) -> set[str]:
    """Expands short role names, which Moodle's roster uses, to URIs. LTI allows them only for course roles."""
    return {f"{ROLE_PREFIX}membership#{role}" if role.isalpha() else role for role in roles}


class CustomClaims(msgspec.Struct, frozen=True, kw_only=True):
    custom: dict[str, Any] | None = msgspec.field(default=None, name=CLAIM_PREFIX + "custom")

    def get_variable(self, name: str) -> str:
        """Returns "" if the variable is missing or unsubstituted: an LMS without a value echoes `$Variable.name`."""
        value = (self.custom or {}).get(name)
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return "" if value is None or text.startswith("$") else text.strip()

    def find_datetime(self, *names: str) -> datetime | None:
        """Returns the first valid time among the variables `names`. Canvas writes 2018-01-15 00:00:00 -0700."""
        for name in names:
            with suppress(ValueError):
                text = self.get_variable(name).replace(" UTC", "Z").replace(" -", "-").replace(" +", "+")
                timestamp = datetime.fromisoformat(text)
                if 2000 <= timestamp.year <= 2200:
                    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        return None

    def list_sections(self) -> tuple[str, ...]:
        """Canvas sends `section_names` as a JSON-encoded array."""
        try:
            names = msgspec.json.decode(self.get_variable("section_names"), type=list[str])
        except msgspec.DecodeError:
            return ()
        return tuple(name.replace(SECTION_SEPARATOR.strip(), "/") for name in map(sanitize_claim, names) if name)


class UserClaims(CustomClaims, frozen=True, kw_only=True):
    name: str | None = None
    given_name: str | None = None
    family_name: str | None = None
    email: str | None = None

    @property
    def full_name(self) -> str:
        return sanitize_claim(self.name or f"{self.given_name or ''} {self.family_name or ''}")


class ContextClaim(msgspec.Struct, frozen=True):
    id: LtiId
    label: str | None = None
    title: str | None = None
    type: list[str] | None = None

    @property
    def is_course(self) -> bool:
        """Moodle's front page is a Group; Canvas also launches from accounts, groups and profiles."""
        return not self.type or any(kind.rpartition("#")[2].startswith("Course") for kind in self.type)


class _PresentationClaim(msgspec.Struct, frozen=True):
    locale: str | None = None


class _ToolPlatformClaim(msgspec.Struct, frozen=True):
    guid: LtiId | None = None


class _RosterServiceClaim(msgspec.Struct, frozen=True):
    context_memberships_url: Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")] | None = None


class LaunchClaims(UserClaims, frozen=True, kw_only=True):
    """The claims that Forewarn reads. Others are dropped, such as Moodle's URL that contains a session key."""

    user_id: LtiId = msgspec.field(name="sub")
    nonce: str
    exp: Annotated[float, msgspec.Meta(lt=1e10)]
    deployment_id: LtiId = msgspec.field(name=CLAIM_PREFIX + "deployment_id")
    raw_roles: list[str] = msgspec.field(name=CLAIM_PREFIX + "roles")
    context: ContextClaim | None = msgspec.field(default=None, name=CLAIM_PREFIX + "context")
    tool_platform: _ToolPlatformClaim = msgspec.field(default=_ToolPlatformClaim(), name=CLAIM_PREFIX + "tool_platform")
    presentation: _PresentationClaim = msgspec.field(default=_PresentationClaim(), name=PRESENTATION_CLAIM)
    roster_service: _RosterServiceClaim = msgspec.field(default=_RosterServiceClaim(), name=ROSTER_CLAIM)
    user_locale: str | None = msgspec.field(default=None, name="locale")

    @property
    def roles(self) -> set[str]:
        return expand_roles(self.raw_roles)

    @property
    def course_context(self) -> ContextClaim | None:
        return self.context if self.context and self.context.is_course else None

    @property
    def locale(self) -> str:
        return sanitize_claim(self.presentation.locale or self.user_locale or "en")


def sanitize_claim(text: str | None) -> str:
    """Collapses whitespace, replaces NUL and truncates to 500 characters."""
    return " ".join(replace_nul(text or "").split())[:500]
