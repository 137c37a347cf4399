"""Maps learner keys to the integer ids that other tables reference."""

from collections.abc import Iterable
from itertools import batched

import sqlalchemy as sa

from forewarn.db.database import Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS, build_insert, insert_rows, select_in_chunks
from forewarn.db.privacy.tombstones import load_tombstones
from forewarn.db.tables.courses import learners
from forewarn.db.tables.persons import batch_learners, persons
from forewarn.errors import ForewarnError


def find_learner_ids(connection: sa.Connection, realm: str, keys: Iterable[str]) -> dict[str, int]:
    """Omits unknown keys."""
    query = sa.select(learners.c.key, learners.c.id).where(learners.c.realm == realm)
    return dict(select_in_chunks(connection, query, learners.c.key, keys))


def ensure_learners(database: Database, realm: str, keys: Iterable[str]) -> dict[str, int]:
    """Gets or creates an id for each key. Raises ForewarnError if one has been erased since the caller read it."""
    ids: dict[str, int] = {}
    for chunk in batched(sorted(keys), MAX_QUERY_PARAMETERS):
        with database.begin_write() as connection:
            tombstones = load_tombstones(connection)
            if any(tombstones.has_learner(realm, key) for key in chunk):
                raise ForewarnError("A student was erased meanwhile, so nothing was saved: try again.")
            ids |= find_learner_ids(connection, realm, chunk)
            if new_keys := [key for key in chunk if key not in ids]:
                _insert_learners(connection, realm, new_keys)
                ids |= find_learner_ids(connection, realm, new_keys)
    return ids


def _insert_learners(connection: sa.Connection, realm: str, keys: Iterable[str]) -> None:
    """Each new learner is a person of its own until an identifier joins it to another."""
    insert = build_insert(connection, learners).on_conflict_do_nothing().returning(learners.c.id)
    if ids := connection.scalars(insert, [{"realm": realm, "key": key} for key in keys]).all():
        connection.execute(sa.update(learners).where(learners.c.id.in_(ids)).values(person_id=learners.c.id))
        connection.execute(sa.insert(persons), [{"id": id_} for id_ in ids])


def index_batch_learners(connection: sa.Connection, batch_id: int, learner_ids: Iterable[int]) -> None:
    """Commit no later than the batch's rows, so that an erasure also finds those that a killed import leaves."""
    rows = [(batch_id, learner_id) for learner_id in sorted(learner_ids)]
    insert_rows(connection, batch_learners, ["batch_id", "learner_id"], rows)
