"""Matches xAPI actors (identities) to learners. Only exact matches count."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from forewarn.db.dialects import acquire_advisory_lock, build_insert, select_in_chunks
from forewarn.db.tables.courses import learners
from forewarn.db.tables.statements import identities
lazy from forewarn.db.changes.statements import track_relinked_actors  # it imports this module indirectly

# BookRoll also writes the LMS's user id as Learner:6 and as 6@<the tenant's UUID>.
_BOOKROLL_NAME_PATTERN = re.compile(r"Learner:(\d+)|(\d+)@[0-9a-fA-F-]{36}")


def link_identities(connection: sa.Connection, home: str, learner_ids: Mapping[str, int | None]) -> None:
    """Links account names to learner ids for all courses, and creates the identities that do not exist yet."""
    insert = build_insert(connection, identities)
    values = {"learner_id": insert.excluded.learner_id}
    if rows := [{"home": home.rstrip("/"), "name": name, "learner_id": id_} for name, id_ in learner_ids.items()]:
        acquire_advisory_lock(connection, "statements")
        query = sa.select(identities).filter_by(home=home.rstrip("/"))
        stored = select_in_chunks(connection, query, identities.c.name, learner_ids)
        relinked_ids = [row.id for row in stored if row.learner_id != learner_ids[row.name]]
        connection.execute(insert.on_conflict_do_update(index_elements=["home", "name"], set_=values), rows)
        track_relinked_actors(connection, relinked_ids)


def match_identities(
    connection: sa.Connection, ids: Iterable[int], realm: str, homes: Iterable[str], emails: dict[str, str | None]
) -> dict[int, str]:
    """Maps identity ids to learner keys, for the learners on the roster. `emails` must have every roster key."""
    is_linked = sa.and_(learners.c.id == identities.c.learner_id, learners.c.realm == realm)
    query = sa.select(identities, learners.c.key).outerjoin(learners, is_linked)
    rows = list(select_in_chunks(connection, query, identities.c.id, ids))
    roster_index = {(home.rstrip("/"), key): key for home in homes for key in emails}
    if any(row.home.startswith("mbox") for row in rows):
        roster_index |= _index_email_identities(emails)
    return {row.id: key for row in rows if (key := row.key or _find_learner_key(row, roster_index)) in emails}


def derive_email_identities(email: str) -> list[tuple[str, str]]:
    digests = (hashlib.sha1(f"mailto:{variant}".encode()).hexdigest() for variant in (email, email.lower()))
    return [("mbox", email.lower()), *(("mbox_sha1sum", digest) for digest in digests)]


def normalize_account_name(name: str) -> str:
    match = _BOOKROLL_NAME_PATTERN.fullmatch(name)
    return match[1] or match[2] if match else name


def _index_email_identities(emails: dict[str, str | None]) -> dict[tuple[str, str], str]:
    index: dict[tuple[str, str], str] = {}
    email_counts = Counter(email.lower() for email in emails.values() if email)
    for key, email in emails.items():
        if email and email_counts[email.lower()] == 1:
            index |= dict.fromkeys(derive_email_identities(email), key)
    return index


def _find_learner_key(row: Any, index: dict[tuple[str, str], str]) -> str | None:
    return index.get((row.home, row.name)) or index.get((row.home, normalize_account_name(row.name)))
