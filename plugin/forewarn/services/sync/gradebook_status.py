"""The status of connections and their syncs, for the admin console and the command line."""

from datetime import UTC, datetime
from typing import NamedTuple

from forewarn.db.courses.discovery import StoredConnection, list_discovered_courses
from forewarn.db.courses.gradebooks import load_encrypted_tokens
from forewarn.db.database import Database
from forewarn.services.sync.connections import list_connections
from forewarn.services.sync.gradebook_sites import GradebookLink, list_gradebook_links


class ConnectionStatus(NamedTuple):
    connection: StoredConnection
    synced_count: int
    waiting_count: int  # discovered courses whose first sync is due
    errors: list[tuple[str, str]]  # each failed course's title and error


def load_gradebook_status(database: Database) -> tuple[list[str], list[GradebookLink]]:
    """Returns the sites that have a token, and their courses."""
    with database.begin_read() as connection:
        return list(load_encrypted_tokens(connection)), list_gradebook_links(connection)


def load_connection_statuses(database: Database) -> list[ConnectionStatus]:
    with database.begin_read() as connection:
        links, new_rows = list_gradebook_links(connection), list_discovered_courses(connection, course_id=None)
    statuses, now = [], datetime.now(UTC)
    for stored in list_connections(database):
        pulls = [
            (link.course.settings.name, link.last_pull) for link in links if link.lms_courses[0].site == stored.site
        ]
        rows = [row for row in new_rows if row.site == stored.site]
        errors = [(name, pull.error) for name, pull in pulls if pull and pull.error]
        errors += [(row.listing["title"], row.error) for row in rows if row.error]
        synced_count = sum(bool(pull and pull.pulled_at and not pull.error) for _, pull in pulls)
        waiting_count = sum(not row.error and row.due_at <= now for row in rows)
        statuses.append(ConnectionStatus(stored, synced_count, waiting_count, errors))
    return statuses
