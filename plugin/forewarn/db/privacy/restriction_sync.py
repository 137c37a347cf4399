"""Makes the `restrictions` table agree with the ledger: a request that names one learner holds for their person.

A learner who only inherits a restriction is not entered in the ledger, so it ends when a wrong join comes apart.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from forewarn.db.persons.matching import list_full_names
from forewarn.db.persons.names import NameRelation, compare_names
from forewarn.db.persons.records import list_course_ids
from forewarn.db.persons.types import IdentifierGraph
from forewarn.db.privacy import ledger
from forewarn.db.privacy.hash_key import HashKey, find_hash_key
from forewarn.db.privacy.ledger_matching import (
    ACTION_FLAGS,
    RESTRICTING_ACTIONS,
    RestrictionHistory,
    load_restriction_flags,
    sign_learner_identifiers,
    sign_learner_key,
)
from forewarn.db.privacy.restrictions import schedule_reanalysis, set_restrictions
from forewarn.db.privacy.tombstones import load_tombstones


def propagate_restrictions(
    connection: sa.Connection, graph: IdentifierGraph, changed_ids: Collection[int], old_person_ids: Mapping[int, int]
) -> None:
    """Call after the identifiers of `changed_ids` have changed, and `graph` has been regrouped."""
    if not (key := find_hash_key(connection)):
        return
    history = RestrictionHistory(key, ledger.list_entries(connection))
    if not history.has_restrictions:
        return
    if entries := _build_follow_up_entries(key, history, graph, old_person_ids):
        ledger.insert_entries(connection, entries)
        history = RestrictionHistory(key, ledger.list_entries(connection))
    changed_person_ids = {old_person_ids[id_] for id_ in graph.learners if id_ in changed_ids}
    changed_person_ids |= {old for id_, old in old_person_ids.items() if old != graph.person_ids[id_]}
    liftable = {
        (id_, flag) for id_, old in old_person_ids.items() if old in changed_person_ids for flag in RESTRICTING_ACTIONS
    }
    _apply_history(connection, key, history, graph, liftable)


def reapply_restrictions(
    connection: sa.Connection, key: HashKey, entries: Collection[ledger.LedgerEntry], graph: IdentifierGraph
) -> set[int]:
    """Sets or lifts what `entries` concern, as the whole ledger has it now. Returns the ids of the changed learners."""
    concerned = {(digest, flag) for entry in entries for flag in ACTION_FLAGS[entry.action] for digest in entry.digests}
    person_flags = {
        (person_id, flag)
        for id_, person_id in graph.person_ids.items()
        for digest in sign_learner_identifiers(key, graph, id_)
        for flag in RESTRICTING_ACTIONS
        if (digest, flag) in concerned
    }
    liftable = {
        (id_, flag)
        for id_, person_id in graph.person_ids.items()
        for flag in RESTRICTING_ACTIONS
        if (person_id, flag) in person_flags
    }
    return _apply_history(connection, key, RestrictionHistory(key, ledger.list_entries(connection)), graph, liftable)


def _apply_history(
    connection: sa.Connection,
    key: HashKey,
    history: RestrictionHistory,
    graph: IdentifierGraph,
    liftable: Collection[tuple[int, str]],
) -> set[int]:
    """Sets the flags that `history` requires, and lifts the other (learner id, flag) pairs in `liftable`."""
    required: set[tuple[int, str]] = set()
    for id_, learner in graph.learners.items():
        digests = sign_learner_identifiers(key, graph, id_)
        for flag in RESTRICTING_ACTIONS:
            if any(
                history.find_restriction_time(learner, [digest], flag) and not _is_contested(graph, id_, account_digest)
                for digest, account_digest in digests.items()
            ):
                required.add((graph.person_ids[id_], flag))
    tombstones, stored_flags, changed_ids = load_tombstones(connection), load_restriction_flags(connection), set()
    for id_, learner in graph.learners.items():
        for flag in RESTRICTING_ACTIONS:
            is_set = (graph.person_ids[id_], flag) in required
            is_changed = is_set != ((id_, flag) in stored_flags) and (is_set or (id_, flag) in liftable)
            if is_changed and not tombstones.has_learner(learner.realm, learner.key):
                set_restrictions(connection, [id_], **{flag: is_set})
                schedule_reanalysis(connection, list_course_ids(connection, [id_]))
                changed_ids.add(id_)
    return changed_ids


def _is_contested(graph: IdentifierGraph, learner_id: int, account_digest: int | None) -> bool:
    """Whether a person with a different name has the account too."""
    if account_digest is None:
        return False
    person_id, names = graph.person_ids[learner_id], list_full_names(graph, learner_id)
    return any(
        graph.person_ids[holder.learner_id] != person_id
        and compare_names(names, list_full_names(graph, holder.learner_id)) < NameRelation.UNKNOWN
        for holder in graph.by_digest[account_digest]
    )


def _build_follow_up_entries(
    key: HashKey, history: RestrictionHistory, graph: IdentifierGraph, old_person_ids: Mapping[int, int]
) -> list[ledger.LedgerEntry]:
    """Extends each request to the learner's new accounts, and to a successor key that has changed its address.

    An entry has the request's time, so that a later lifting still overrides it.
    """
    entries = []
    for id_, learner in graph.learners.items():
        key_digest = sign_learner_key(key, learner)
        for flag, action in RESTRICTING_ACTIONS.items():
            restricted_at: datetime | None = history.find_restriction_time(learner, [key_digest], flag)
            if not restricted_at:
                continue
            digests = {
                digest
                for holder_id in (id_, *_list_detached_successors(graph, old_person_ids, id_))
                for digest, account_digest in sign_learner_identifiers(key, graph, holder_id).items()
                if account_digest is None or {row.learner_id for row in graph.by_digest[account_digest]} == {holder_id}
            }
            if not history.is_recorded(digests, flag):
                entries.append(ledger.LedgerEntry.build(restricted_at, action, key.id, digests))
    return entries


def _list_detached_successors(graph: IdentifierGraph, old_person_ids: Mapping[int, int], learner_id: int) -> list[int]:
    """Returns the keys that split from `learner_id` and remain on a roster to which it has not returned."""
    course_ids = {row.course_id for row in graph.by_learner[learner_id] if row.state == "former"}
    return [
        id_
        for id_ in (graph.learners if course_ids else ())
        if old_person_ids[id_] == old_person_ids[learner_id]
        and graph.person_ids[id_] != graph.person_ids[learner_id]
        and any(row.course_id in course_ids and row.state == "enrolled" for row in graph.by_learner[id_])
    ]
