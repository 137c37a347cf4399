"""The staff member of a panel session, and the sections that they may view."""

from typing import Any, Literal

import msgspec

SECTION_SEPARATOR = " | "  # joins multiple sections in the roster's `section` column


class LmsUser(msgspec.Struct, frozen=True, kw_only=True):
    """A person whom a launch authenticated. It grants no role in any course."""

    platform_id: int
    realm: str  # the scope in which `key` is unique
    key: str
    name: str = ""
    email: str = ""
    locale: str = "en"
    frame_ancestors: tuple[str, ...] = ()


class Viewer(msgspec.Struct, frozen=True, kw_only=True):
    """A member of one course's staff. A student's session is a StudentSession."""

    course_id: int
    key: str
    name: str = ""
    email: str = ""
    role: Literal["instructor", "assistant"] = "instructor"
    sections: tuple[str, ...] | None = None  # None allows all sections; an empty tuple allows none
    locale: str = "en"
    frame_ancestors: tuple[str, ...] = ()
    course_url: str = ""  # the course's page in the LMS, or else the LMS's front page
    is_lms_administrator: bool = False  # has access whatever their role in the course
    is_role_confirmed: bool = True  # False if `role` is "assistant" only because the LMS did not report the role
    requires_membership: bool = False  # whether access ends when the LMS's member list omits `key`
    platform_id: int | None = None  # None for a launch that release 0.1.0 handled
    realm: str = ""

    @classmethod
    def from_user(cls, user: LmsUser, **fields: Any) -> Viewer:
        return cls(**msgspec.structs.asdict(user), **fields)

    def to_user(self) -> LmsUser | None:
        return None if self.platform_id is None else msgspec.convert(self, LmsUser, from_attributes=True)

    def can_view_section(self, section: str | None) -> bool:
        return is_section_allowed(section, self.sections)


def split_sections(section: str | None) -> tuple[str, ...]:
    return tuple(section.split(SECTION_SEPARATOR)) if section else ()


def is_section_allowed(section: str | None, allowed: tuple[str, ...] | None) -> bool:
    return allowed is None or any(name in allowed for name in split_sections(section))
