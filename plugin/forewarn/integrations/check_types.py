"""What a token must be allowed to do, and the result of testing that."""

from collections.abc import Mapping
from typing import Literal, Self

import msgspec

type Feature = Literal["discovery", "gradebook", "activity"]
type RequirementKind = Literal["function", "capability", "permission"]
# `expired` includes a deleted token. `refused` means that the LMS knows the token but allows no call.
type TokenState = Literal["valid", "expired", "refused", "unreachable"]

FEATURES: tuple[Feature, ...] = ("discovery", "gradebook", "activity")


class Requirement(msgspec.Struct, frozen=True):
    kind: RequirementKind
    name: str
    features: tuple[Feature, ...]
    purpose: str
    is_optional: bool = False  # without it Forewarn is slower or less detailed, but loses no warning


class CheckResult(msgspec.Struct, frozen=True, kw_only=True):
    """Requirements that this version of the LMS does not have are in none of the lists."""

    token_state: TokenState = "valid"
    error: str | None = None  # the cause and the fix, unless `token_state` is `valid`
    granted: tuple[Requirement, ...] = ()
    missing: tuple[Requirement, ...] = ()
    untested: tuple[Requirement, ...] = ()
    note: str = ""  # where capabilities or permissions were tested, or why they were not

    @classmethod
    def from_states(cls, states: Mapping[Requirement, bool | None], note: str) -> Self:
        """`states` says whether each requirement is granted, with None for untested."""
        granted, missing, untested = (
            tuple(row for row, state in states.items() if state is expected) for expected in (True, False, None)
        )
        return cls(granted=granted, missing=missing, untested=untested, note=note)

    @property
    def is_ok(self) -> bool:
        return not self.error and all(requirement.is_optional for requirement in self.missing)

    def get_feature_state(self, feature: Feature) -> Literal["ready", "incomplete", "untested"]:
        def is_affected_by(requirements: tuple[Requirement, ...]) -> bool:
            return any(feature in row.features and not row.is_optional for row in requirements)

        if is_affected_by(self.missing):
            return "incomplete"
        return "untested" if self.error or is_affected_by(self.untested) else "ready"
