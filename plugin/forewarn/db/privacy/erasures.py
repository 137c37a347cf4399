"""The steps of an erasure. Each is idempotent, and safe to interrupt or to run in several processes at once."""

from collections.abc import Collection
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.db.bulk_delete import delete_rows
from forewarn.db.courses.catalog import mark_course_changed
from forewarn.db.database import Database
from forewarn.db.dialects import MAX_QUERY_PARAMETERS
from forewarn.db.imports.snapshots import erase_from_snapshots
from forewarn.db.persons.records import Person, find_learners, load_person, merge_persons
from forewarn.db.persons.refresh import anonymize_learners
from forewarn.db.privacy.hash_key import find_hash_key
from forewarn.db.privacy.ledger import insert_tombstones
from forewarn.db.privacy.personal_tables import PERSONAL_TABLES, build_learner_filter
from forewarn.db.privacy.restrictions import schedule_reanalysis, set_restrictions
from forewarn.db.privacy.tombstones import ERASED_REALM, increment_erasure_version
from forewarn.db.tables.admin import admin_sessions
from forewarn.db.tables.courses import batches, courses, learners, staff
from forewarn.db.tables.gradebooks import waiting_uploads
from forewarn.db.tables.models import models, trained_days
from forewarn.db.tables.outreach import colleagues
from forewarn.db.tables.privacy import audit_log, erased_names, erasure_state, erasures, restrictions
from forewarn.db.tables.runs import class_evidence, runs
from forewarn.db.tables.statements import identities

ErasureStep = Literal["rows", "file", "models", "done"]

MODEL_RETIRED_REASON = "It learned from a student who has since been erased."


class Erasure(NamedTuple):
    id: int
    asked_at: datetime
    step: ErasureStep
    learner_ids: list[int]
    course_ids: list[int]
    accounts: list[tuple[str, str]] | None


def start_erasure(
    connection: sa.Connection, subject: Person, at: datetime, digests: Collection[bytes], has_all_accounts: bool = True
) -> int:
    """Once this commits, `subject` is excluded from every list and incoming data that matches `digests` is dropped.

    `has_all_accounts` is False if `digests` may have the hash of an account that `subject` lacks.
    """
    increment_erasure_version(connection)
    row = {"asked_at": at, "learner_ids": subject.learner_ids, "course_ids": subject.course_ids}
    insert = sa.insert(erasures).values(
        step="rows", accounts=sorted(subject.accounts) if has_all_accounts else None, **row
    )
    erasure_id: int = connection.execute(insert.returning(erasures.c.id)).scalar_one()
    insert_tombstones(connection, erasure_id, digests)
    set_restrictions(connection, subject.learner_ids, excluded=True, no_contact=True)
    # Pending uploads and console notices cannot be searched reliably and are short-lived, so delete them all.
    connection.execute(sa.delete(waiting_uploads))
    connection.execute(sa.update(admin_sessions).values(notices=[]))
    return erasure_id


def list_erasures(connection: sa.Connection, step: ErasureStep | None = None) -> list[Erasure]:
    """The newest first: all of them, or those at `step`."""
    query = sa.select(erasures).order_by(erasures.c.id.desc())
    rows = connection.execute(query.filter_by(step=step) if step else query)
    return [Erasure._make((*row[:-1], row.accounts and list(map(tuple, row.accounts)))) for row in rows]


def find_erasure_ids_by_hash(connection: sa.Connection, unkeyed_hashes: Collection[bytes]) -> list[int]:
    digests = list(map(key.sign, unkeyed_hashes)) if (key := find_hash_key(connection)) else unkeyed_hashes
    query = sa.select(erased_names.c.erasure_id).distinct().where(erased_names.c.digest.in_(digests))
    return sorted(connection.scalars(query))


def recreate_pending_tombstones(connection: sa.Connection) -> None:
    """Stores unkeyed hashes for the erasures whose identifiers are still in the database, so that they complete."""
    for erasure in list_erasures(connection, "rows"):
        matches = [learner for id_ in erasure.learner_ids for learner in find_learners(connection, id=id_)]
        if hashes := merge_persons([load_person(connection, match.id) for match in matches]).identifier_hashes:
            insert_tombstones(connection, erasure.id, hashes)


def delete_tombstones(connection: sa.Connection, erasure_id: int) -> list[bytes]:
    """Returns the deleted hashes."""
    increment_erasure_version(connection)
    delete = sa.delete(erased_names).filter_by(erasure_id=erasure_id)
    digests = list(connection.scalars(delete.returning(erased_names.c.digest)))
    # Otherwise a re-imported file would be skipped as unchanged, although its stored batch lacks the erased rows.
    connection.execute(sa.update(batches).values(digest=""))
    return digests


def delete_learner_rows(database: Database, erasure: Erasure) -> None:
    erase_from_snapshots(database, erasure.learner_ids)
    for table, _ in PERSONAL_TABLES:
        delete_rows(database, table, database.run_read(build_learner_filter, table, erasure.learner_ids))


def erase_identifiers(connection: sa.Connection, erasure: Erasure) -> None:
    """Must run last in step `rows`, since the other rows are found through these identifiers."""
    increment_erasure_version(connection)
    is_erased = learners.c.id.in_(erasure.learner_ids)
    for realm, key in connection.execute(sa.select(learners.c.realm, learners.c.key).where(is_erased)).all():
        if realm != ERASED_REALM:
            _erase_learner_key(connection, erasure, realm, key)
    connection.execute(sa.update(erasures).filter_by(id=erasure.id).values(accounts=None))
    connection.execute(sa.delete(restrictions).where(restrictions.c.learner_id.in_(erasure.learner_ids)))
    anonymize_audit_entries(connection, erasure)
    anonymize_learners(connection, erasure.learner_ids)
    schedule_reanalysis(connection, erasure.course_ids)


def delete_identities(connection: sa.Connection, identity_ids: Collection[int]) -> None:
    increment_erasure_version(connection)
    for chunk in batched(identity_ids, MAX_QUERY_PARAMETERS):
        connection.execute(sa.delete(identities).where(identities.c.id.in_(chunk)))


def has_stale_mentions(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(erasure_state.c.has_stale_mentions)))


def clear_stale_mentions_flag(connection: sa.Connection) -> None:
    connection.execute(sa.update(erasure_state).values(has_stale_mentions=False))


def anonymize_audit_entries(connection: sa.Connection, erasure: Erasure) -> None:
    """Keeps the entries but clears `learner_id`, so that they cannot be linked to each other."""
    update = sa.update(audit_log).where(audit_log.c.learner_id.in_(erasure.learner_ids))
    connection.execute(update.values(learner_id=None, what=audit_log.c.what + " (student erased)"))


def invalidate_models(connection: sa.Connection, erasure: Erasure) -> None:
    """Retires the models trained on `erasure.course_ids`, and makes the next run train before it scores."""
    keys = set(connection.scalars(sa.select(courses.c.key).where(courses.c.id.in_(erasure.course_ids))))
    versions = connection.execute(sa.select(models.c.id, models.c.summary).where(models.c.digest != ""))
    if model_ids := [model_id for model_id, summary in versions if keys.intersection(summary["courses"])]:
        update = sa.update(models).where(models.c.id.in_(model_ids))
        connection.execute(update.filter_by(state="promoted").values(state="replaced", why=MODEL_RETIRED_REASON))
        connection.execute(update.values(body=None, digest=""))
        cutoff = datetime.now(UTC).date() - timedelta(days=2)  # covers the current date in every time zone
        connection.execute(sa.delete(trained_days).where(trained_days.c.day >= cutoff))
        # One due course is enough to trigger training. The others are scored in their next nightly run.
        if course_id := connection.scalar(sa.select(runs.c.course_id).order_by(runs.c.day.desc()).limit(1)):
            mark_course_changed(connection, course_id)
    schedule_reanalysis(connection, erasure.course_ids)


def set_erasure_step(connection: sa.Connection, erasure: Erasure, step: ErasureStep) -> None:
    cleared_fields: dict[str, Any] = {"learner_ids": [], "course_ids": []} if step == "done" else {}
    update = sa.update(erasures).filter_by(id=erasure.id, step=erasure.step)
    connection.execute(update.values(step=step, **cleared_fields))


def rebuild_indexes(database: Database) -> None:
    """A SQLite index page split can leave a stale copy of a key, which `secure_delete` does not overwrite."""
    for table in (learners, identities) if database.is_sqlite else ():
        with database.begin_write() as connection:
            connection.exec_driver_sql(f"REINDEX {table.name}")


def truncate_wal(database: Database) -> bool:
    """Removes old pages from SQLite's WAL. Returns False if a reader needs them, since waiting would block writers."""
    if not database.is_sqlite:
        return True
    with database.hold_write_lock(), closing(database.engine.raw_connection()) as connection:
        connection.detach()  # so that the pool does not reuse its 500 ms `busy_timeout`
        cursor = connection.cursor()
        cursor.execute("PRAGMA busy_timeout = 500")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return not cursor.fetchall()[0][0]


def _erase_learner_key(connection: sa.Connection, erasure: Erasure, realm: str, key: str) -> None:
    realm_course_ids = sa.select(courses.c.id).filter_by(realm=realm)
    is_staff = sa.exists().where(colleagues.c.course_id == staff.c.course_id, colleagues.c.key == key)
    connection.execute(sa.delete(staff).where(staff.c.key == key, staff.c.course_id.in_(realm_course_ids), ~is_staff))
    is_affected = class_evidence.c.course_id.in_(realm_course_ids.where(courses.c.id.in_(erasure.course_ids)))
    for course_id, body in connection.execute(sa.select(class_evidence).where(is_affected).with_for_update()).all():
        evidence = msgspec.msgpack.decode(body)
        if evidence["averages"].pop(key, None) is not None:
            scrubbed = msgspec.msgpack.encode(evidence)
            connection.execute(sa.update(class_evidence).filter_by(course_id=course_id).values(body=scrubbed))
