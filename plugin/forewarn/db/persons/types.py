"""Learners and their identifiers."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from forewarn.db.statements.identities import derive_email_identities, normalize_account_name

# `key`: the learner key. `account`: the key at an account home of the course. `link`: an account linked to the learner.
# `shared_email`: an address that two learners have on one roster. `email_hash`: the SHA-1 of a mixed-case address.
type IdentifierKind = Literal["key", "number", "account", "link", "email", "shared_email", "email_hash", "placeholder"]
# `listed`: the course has rows of the learner, who is not enrolled. `former`: from `former_enrolments`.
type IdentifierState = Literal["enrolled", "listed", "former"]

EMAIL_KINDS = frozenset({"email", "shared_email", "placeholder"})

_PLACEHOLDER_EMAIL_PATTERN = re.compile(
    r"(?:no[-_.]?(?:e?-?mail|reply|address|one)|do[-_.]?not[-_.]?reply|none|null|nobody|unknown|missing|placeholder"
    r"|dummy|changeme|tbd|n/a|x+|-+)@.*|.*@localhost|[^@]*",
    re.IGNORECASE,
)
_PLACEHOLDER_NUMBER_PATTERN = re.compile(r"[\W0]*|9{4,}|n/?a|none|null|unknown|pending|tb[ad]|x+", re.IGNORECASE)


class Learner(NamedTuple):
    id: int
    realm: str
    key: str


class Identifier(NamedTuple):
    """A row of `learner_identifiers`. Learners that have the same `digest` may be one person."""

    learner_id: int
    course_id: int
    kind: IdentifierKind
    digest: int
    home: str
    value: str
    state: IdentifierState
    full_name: str | None = None  # set for kind `key`


class IdentifierGraph:
    """Learners with all of their identifiers, indexed in both directions."""

    def __init__(self) -> None:
        self.learners: dict[int, Learner] = {}
        self.person_ids: dict[int, int] = {}  # by learner id
        self.by_learner: dict[int, list[Identifier]] = {}
        self.by_digest: dict[int, list[Identifier]] = {}

    def add_learner(self, learner: Learner, person_id: int) -> None:
        self.learners[learner.id], self.person_ids[learner.id], self.by_learner[learner.id] = learner, person_id, []

    def add_identifiers(self, identifiers: Iterable[Identifier]) -> None:
        for identifier in identifiers:
            self.by_learner[identifier.learner_id].append(identifier)
            self.by_digest.setdefault(identifier.digest, []).append(identifier)

    def list_owner_identifiers(self, digest: int) -> list[Identifier]:
        """Returns the identifiers with `digest`. Within a realm, a link takes precedence over an equal key."""
        holders = self.by_digest.get(digest, [])
        linked_realms = {self.learners[holder.learner_id].realm for holder in holders if holder.kind == "link"}
        return [
            holder
            for holder in holders
            if holder.kind != "account" or self.learners[holder.learner_id].realm not in linked_realms
        ]


@lru_cache(maxsize=50_000)  # a student is on several rosters
def compute_account_digest(home: str, name: str) -> int:
    """An email address and its `mbox_sha1sum` have the same digest, as do BookRoll's variants of an account name."""
    if home == "mbox":
        home, name = derive_email_identities(name)[-1]
    return _compute_digest("account", home, normalize_account_name(name))


def compute_key_digest(realm: str, key: str) -> int:
    """A student number has the digest of the equal key in the default realm, which has the institution's own ids."""
    return _compute_digest("key", realm, key)


def is_placeholder_email(email: str) -> bool:
    return bool(_PLACEHOLDER_EMAIL_PATTERN.fullmatch(email.strip()))


def is_placeholder_number(number: str) -> bool:
    return bool(_PLACEHOLDER_NUMBER_PATTERN.fullmatch(number.strip()))


def _compute_digest(*parts: str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()[:8], signed=True)
