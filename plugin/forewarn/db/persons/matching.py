"""Decides which learners are one person. A pure function of their identifiers, so a join lasts as long as its cause.

A missing join can be repaired by linking an account, but a wrong one shows a student's data under another's name.
So an identifier joins nobody unless all of its holders can be one person.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import combinations

from forewarn.db.courses.catalog import DEFAULT_REALM
from forewarn.db.persons.names import NameRelation, compare_names
from forewarn.db.persons.types import Identifier, IdentifierGraph

MAX_HOLDER_COUNT = 12  # an identifier that more learners have is a placeholder


@dataclass(eq=False)
class _Cluster:
    """Learners that are known to be one person."""

    learner_ids: set[int]
    realms: set[str]
    course_ids: set[int] = field(default_factory=set)  # where they are enrolled
    names: set[str] = field(default_factory=set)
    numbers: set[tuple[str, int]] = field(default_factory=set)  # (realm, digest)
    emails: set[int] = field(default_factory=set)


def group_learners(graph: IdentifierGraph) -> dict[int, int]:
    """Maps each learner id to the lowest learner id of its person. `graph` must have every holder of its digests."""
    matcher, shared = _Matcher(graph), []
    for digest in sorted(graph.by_digest):
        holders = graph.list_owner_identifiers(digest)
        if 1 < len({holder.learner_id for holder in holders}) <= MAX_HOLDER_COUNT:
            shared.append(holders)
    for join in (matcher.join_replaced_keys, matcher.join_by_number, matcher.join_by_account, matcher.join_by_email):
        for holders in shared:
            join(holders)
    return {id_: min(matcher.clusters[id_].learner_ids) if id_ in matcher.clusters else id_ for id_ in graph.learners}


def list_full_names(graph: IdentifierGraph, learner_id: int) -> set[str]:
    return {identifier.full_name for identifier in graph.by_learner[learner_id] if identifier.full_name}


class _Matcher:
    def __init__(self, graph: IdentifierGraph) -> None:
        self.graph = graph
        self.clusters: dict[int, _Cluster] = {}  # by learner id

    def join_replaced_keys(self, holders: list[Identifier]) -> None:
        """Joins keys that had one address on one roster in turn. Equal names make the other holders irrelevant."""
        for first, second in _list_successions(holders):
            pair = self._get_clusters([first, second])
            if len(pair) == 2 and _compare_cluster_names(*pair) == NameRelation.EQUAL and not _are_distinct(*pair):
                self._merge(pair)

    def join_by_number(self, holders: list[Identifier]) -> None:
        """Numbers are reused, and two institutions issue the same ones, so this needs equal names and a single LMS."""
        if not any(holder.kind == "number" for holder in holders):
            return
        clusters = self._get_clusters(holders)
        sites = {self.graph.learners[holder.learner_id].realm for holder in holders} - {DEFAULT_REALM}
        pairs = list(combinations(clusters, 2))
        if len(sites) <= 1 and all(
            _compare_cluster_names(*pair) == NameRelation.EQUAL and not _are_distinct(*pair) for pair in pairs
        ):
            self._merge(clusters)

    def join_by_account(self, holders: list[Identifier]) -> None:
        """The names are checked too, since a wrong account home makes unrelated keys look like the LMS's user ids."""
        if any(holder.kind not in ("account", "link") for holder in holders):
            return
        learners, clusters = self.graph.learners, self._get_clusters(holders)
        is_manual = any(
            holder.kind == "link" and holder.home != learners[holder.learner_id].realm for holder in holders
        )
        if not any(
            first.realms & second.realms or (not is_manual and _is_account_contradicted(first, second))
            for first, second in combinations(clusters, 2)
        ):
            self._merge(clusters)

    def join_by_email(self, holders: list[Identifier]) -> None:
        kinds = {holder.kind for holder in holders}
        if "email" in kinds and kinds.isdisjoint({"shared_email", "placeholder"}) and not self._join_holders(holders):
            self._join_holders([holder for holder in holders if holder.state == "enrolled" or holder.kind == "link"])

    def _join_holders(self, holders: list[Identifier]) -> bool:
        """Two holders in one realm must be connected by successions. Returns whether all were joined."""
        clusters = self._get_clusters(holders)
        chains = {cluster: {cluster} for cluster in clusters}
        for succession in _list_successions(holders):
            chain = set[_Cluster]().union(*(chains[cluster] for cluster in self._get_clusters(succession)))
            chains |= dict.fromkeys(chain, chain)
        for first, second in combinations(clusters, 2):
            if _are_distinct(first, second) or (first.realms & second.realms and second not in chains[first]):
                return False
            if _compare_cluster_names(first, second) < NameRelation.UNKNOWN and not _share_number(first, second):
                return False
        self._merge(clusters)
        return True

    def _get_clusters(self, holders: Iterable[Identifier]) -> list[_Cluster]:
        learner_ids = sorted({holder.learner_id for holder in holders})
        self.clusters |= {id_: self._build_cluster(id_) for id_ in learner_ids if id_ not in self.clusters}
        return list(dict.fromkeys(self.clusters[id_] for id_ in learner_ids))

    def _build_cluster(self, learner_id: int) -> _Cluster:
        realm = self.graph.learners[learner_id].realm
        cluster = _Cluster({learner_id}, {realm}, names=list_full_names(self.graph, learner_id))
        for identifier in self.graph.by_learner[learner_id]:
            if identifier.kind == "key" and identifier.state == "enrolled":
                cluster.course_ids.add(identifier.course_id)
            elif identifier.kind == "number":
                cluster.numbers.add((realm, identifier.digest))
            elif identifier.kind == "email":
                cluster.emails.add(identifier.digest)
        return cluster

    def _merge(self, clusters: list[_Cluster]) -> None:
        for other in clusters[1:]:
            for name, values in vars(other).items():
                getattr(clusters[0], name).update(values)
            self.clusters |= dict.fromkeys(other.learner_ids, clusters[0])


def _list_successions(holders: Collection[Identifier]) -> list[tuple[Identifier, Identifier]]:
    """Pairs each former holder of an address with the other holders on the same roster."""
    emails = sorted(holder for holder in holders if holder.kind == "email" and holder.state != "listed")
    return [(old, new) for old in emails if old.state == "former" for new in emails if new.course_id == old.course_id]


def _compare_cluster_names(first: _Cluster, second: _Cluster) -> NameRelation:
    return compare_names(first.names, second.names)


def _are_distinct(first: _Cluster, second: _Cluster) -> bool:
    """Whether they are classmates, or have different student numbers in one realm."""
    numbered_realms = {realm for realm, _ in first.numbers} & {realm for realm, _ in second.numbers}
    return bool(first.course_ids & second.course_ids or (numbered_realms and first.numbers.isdisjoint(second.numbers)))


def _share_number(first: _Cluster, second: _Cluster) -> bool:
    return not {digest for _, digest in first.numbers}.isdisjoint(digest for _, digest in second.numbers)


def _is_account_contradicted(first: _Cluster, second: _Cluster) -> bool:
    if first.emails & second.emails or _share_number(first, second):
        return False
    relation = _compare_cluster_names(first, second)
    return relation == NameRelation.DISJOINT or (
        relation == NameRelation.DIFFERENT and bool(first.emails and second.emails)
    )
