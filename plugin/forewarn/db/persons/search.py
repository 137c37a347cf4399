"""Finds learners, persons and identities by exact identifiers."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from forewarn.db.courses.catalog import DEFAULT_REALM
from forewarn.db.dialects import select_in_chunks
from forewarn.db.persons.identifiers import IS_NOT_ERASED, load_graph, load_identifiers
from forewarn.db.persons.types import EMAIL_KINDS, Learner, compute_account_digest, compute_key_digest
from forewarn.db.privacy.tombstones import Identity, TombstoneSet, hash_account, load_tombstones
from forewarn.db.statements.identities import normalize_account_name
from forewarn.db.tables.courses import learners
from forewarn.db.tables.statements import identities

ALL_IDENTIFIER_TYPES = ("key", "number", "email")


class PersonMatch(NamedTuple):
    person_id: int
    learner: Learner  # the one that has the identifier. Reference it, since it stays right when a person splits


def resolve_identifiers(
    connection: sa.Connection,
    values: Iterable[str],
    identifier_types: Collection[str] = ALL_IDENTIFIER_TYPES,
    realm: str | None = None,
) -> dict[str, list[PersonMatch]]:
    """Maps each of `values` to a match per person: none if it is unknown, several if it is ambiguous.

    A `number` is a student number from an LMS or a key of an imported roster. `realm` limits the matching learners.
    Placeholder addresses and students under erasure match nothing. Nor does an LMS's user id among `values` that
    are mostly student numbers, since it is then more likely the number of a student who is on no roster yet.
    """
    texts = {value: value.strip() for value in values}
    distinct_texts, found = set(filter(None, texts.values())), list[tuple[str, int]]()
    query = sa.select(*learners.c["id", "realm", "key", "person_id"]).where(IS_NOT_ERASED)
    lms_keys = list[tuple[str, int]]()
    if "key" in identifier_types or "number" in identifier_types:
        rows = list(select_in_chunks(connection, query, learners.c.key, distinct_texts))
        found += [(row.key, row.id) for row in rows if row.realm == DEFAULT_REALM]
        lms_keys += [(row.key, row.id) for row in rows if row.realm != DEFAULT_REALM and "key" in identifier_types]
    digests = {text: list(_compute_digests(text, identifier_types)) for text in distinct_texts}
    holder_ids: dict[int, set[int]] = {}
    for row in load_identifiers(connection, "digest", {digest for group in digests.values() for digest in group}):
        if row.kind in ("number", "link", *EMAIL_KINDS) and row.kind != "placeholder":
            holder_ids.setdefault(row.digest, set()).add(row.learner_id)
    found += [(text, id_) for text in digests for digest in digests[text] for id_ in holder_ids.get(digest, ())]
    matched_texts = {text for text, _ in found}
    doubtful_texts = {text for text, _ in lms_keys if text.isdecimal() and text not in matched_texts}
    number_count = sum(text.isdecimal() and not holder_ids.keys().isdisjoint(digests[text]) for text in digests)
    found += [pair for pair in lms_keys if pair[0] not in doubtful_texts or number_count <= len(doubtful_texts)]
    tombstones = load_tombstones(connection)
    by_id = {
        row.id: PersonMatch(row.person_id, Learner(*row[:3]))
        for row in select_in_chunks(connection, query, learners.c.id, {id_ for _, id_ in found})
        if realm in (None, row.realm) and not tombstones.has_learner(row.realm, row.key)
    }
    matches: dict[str, dict[int, PersonMatch]] = {}
    for text, id_ in sorted(found):
        if match := by_id.get(id_):
            matches.setdefault(text, {}).setdefault(match.person_id, match)
    return {value: list(matches.get(text, {}).values()) for value, text in texts.items()}


def find_number_holders(connection: sa.Connection, number: str) -> list[Learner]:
    return _find_holders(connection, compute_key_digest(DEFAULT_REALM, number))


def find_account_holders(connection: sa.Connection, account: Identity) -> list[Learner]:
    """Returns the learners to whom statements from `account` would be attributed."""
    return _find_holders(connection, compute_account_digest(*account))


def find_identities(connection: sa.Connection, accounts: Collection[Identity]) -> dict[int, Identity]:
    """Returns the stored identities of `accounts` by id, including BookRoll's variants of their names."""
    names, name = {normalize_account_name(account[1]) for account in accounts}, identities.c.name
    numeric_names = [text for text in names if text.isdecimal()]
    conditions = [name.in_([*names, *(f"Learner:{text}" for text in numeric_names)])]
    for text in numeric_names:
        # SQLite's LIKE ignores case and so cannot use the index. PostgreSQL's ranges depend on the collation.
        is_sqlite = connection.dialect.name == "sqlite"
        conditions.append(name.between(f"{text}@", f"{text}A") if is_sqlite else name.like(f"{text}@%"))
    query, hashes = sa.select(identities.c.id, identities.c.home, name), set(map(hash_account, accounts))
    rows = [row for condition in conditions for row in connection.execute(query.where(condition))]
    return {row.id: (row.home, row.name) for row in rows if hash_account((row.home, row.name)) in hashes}


def scan_identities(connection: sa.Connection, hashes: TombstoneSet) -> dict[int, Identity]:
    """Reads every identity, for when only the hashes of the accounts are known."""
    rows = connection.execute(sa.select(identities.c.id, identities.c.home, identities.c.name))
    return {id_: (home, name) for id_, home, name in rows if hashes.has_account((home, name))}


def _compute_digests(text: str, identifier_types: Collection[str]) -> Iterable[int]:
    if "number" in identifier_types:
        yield compute_key_digest(DEFAULT_REALM, text)
    if "email" in identifier_types and "@" in text:
        yield compute_account_digest("mbox", text)


def _find_holders(connection: sa.Connection, digest: int) -> list[Learner]:
    graph = load_graph(connection, (), [digest])
    return sorted({graph.learners[holder.learner_id] for holder in graph.list_owner_identifiers(digest)})
