"""Previews, imports and deletes the file of demographic groups."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from forewarn.analytics.reporting.disclosure import MIN_GROUP_SIZE
from forewarn.db.database import Connection, Database
from forewarn.db.persons.search import ALL_IDENTIFIER_TYPES, PersonMatch, resolve_identifiers
from forewarn.db.privacy import erasures
from forewarn.db.privacy.restrictions import list_restricted_learners
from forewarn.db.privacy.tombstones import find_latest_erasure_id
from forewarn.db.reporting import demographics
from forewarn.errors import ForewarnError
from forewarn.files.demographics import read_groups_file
from forewarn.files.sheet import ROW_NUMBER
from forewarn.services.transactions import with_read_transaction

MAX_QUOTED_ROWS = 5
_IDENTIFIER_TYPES_BY_COLUMN = {
    "key": ALL_IDENTIFIER_TYPES,
    "number": ("number",),
    "email": ("email",),
    "login": ("key", "email"),
}

find_stored_groups = with_read_transaction(demographics.find_stored_groups)


@dataclass(frozen=True)
class GroupsPreview:
    student_count: int
    attributes: dict[str, str]  # a description of each attribute's groups
    notes: list[str]


def import_groups(database: Database, path: Path, encoding: str, dry_run: bool) -> GroupsPreview:
    """Replaces all stored groups with those of the students whom the file identifies."""
    file = read_groups_file(path, encoding)
    with database.begin_read() as connection:
        erasure_id = find_latest_erasure_id(connection)
        matches, notes = _match_people(connection, file.people)
    rows = file.values.join(matches, ROW_NUMBER).sort(ROW_NUMBER)
    if rows.is_empty():
        raise ForewarnError(f"No row of {path} matches a student: import the rosters first, or use another identifier.")
    _reject_conflicts(path, rows)
    rows = rows.unique(["person_id", "attribute"], keep="first", maintain_order=True)
    if not dry_run:
        with database.begin_write() as connection:
            demographics.replace_groups(connection, rows)
            if find_latest_erasure_id(connection) != erasure_id:
                raise ForewarnError("A student was erased meanwhile, so nothing was changed: try again.")
    attributes = {name: _describe_groups(rows.filter(attribute=name)) for name in sorted(rows["attribute"].unique())}
    return GroupsPreview(rows["person_id"].n_unique(), attributes, [*notes, *file.notes])


def delete_groups(database: Database) -> None:
    database.run_write(demographics.delete_groups)
    erasures.truncate_wal(database)


def _match_people(connection: Connection, people: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A row matches the one person whom all of its known identifiers name. Also returns notes on the other rows."""
    indexes = {
        column: resolve_identifiers(connection, people[column].drop_nulls(), identifier_types)
        for column, identifier_types in _IDENTIFIER_TYPES_BY_COLUMN.items()
    }
    excluded_ids, matched = {row.learner_id for row in list_restricted_learners(connection) if row.excluded}, []
    skipped: dict[str, list[int]] = {}
    for row in people.iter_rows(named=True):
        candidates = [found for column, index in indexes.items() if (found := index.get(row[column]))]
        matches = _intersect_matches(candidates)
        if len(matches) == 1 and matches[0].learner.id not in excluded_ids:
            matched.append((row[ROW_NUMBER], matches[0].person_id, matches[0].learner.id))
        else:
            is_ambiguous = bool(candidates) and len(matches) != 1
            reason = "match several students" if is_ambiguous else "match no student who is analysed"
            skipped.setdefault(reason, []).append(row[ROW_NUMBER])
    notes = [
        f"Rows left out because they {reason}: {len(numbers):,} (row {', '.join(map(str, numbers[:MAX_QUOTED_ROWS]))}"
        f"{' and later' if len(numbers) > MAX_QUOTED_ROWS else ''})."
        for reason, numbers in skipped.items()
    ]
    schema = {ROW_NUMBER: people.schema[ROW_NUMBER], "person_id": pl.Int64(), "learner_id": pl.Int64()}
    return pl.DataFrame(matched, schema, orient="row"), notes


def _intersect_matches(candidates: list[list[PersonMatch]]) -> list[PersonMatch]:
    person_ids = [{match.person_id for match in matches} for matches in candidates]
    return [
        match for matches in candidates[:1] for match in matches if all(match.person_id in ids for ids in person_ids)
    ]


def _reject_conflicts(path: Path, rows: pl.DataFrame) -> None:
    by_cell = rows.group_by("person_id", "attribute", maintain_order=True)
    cells = by_cell.agg(pl.col(ROW_NUMBER).gather(pl.col("value").arg_unique())).drop("person_id")
    for attribute, (first, second, *_) in cells.filter(pl.col(ROW_NUMBER).list.len() > 1).head(1).rows():
        raise ForewarnError(f"{path}, rows {first} and {second}: one student has two values of {attribute}. Keep one.")


def _describe_groups(rows: pl.DataFrame) -> str:
    sizes = rows.group_by("value").len().sort("value").rows()
    names = [name for name, size in sizes if size >= MIN_GROUP_SIZE]
    if small_count := len(sizes) - len(names):
        names.append(f"{small_count:,} with fewer than {MIN_GROUP_SIZE} students")
    return "; ".join(names)
