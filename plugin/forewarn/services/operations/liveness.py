"""The check behind GET /healthz."""

from forewarn.db.database import Database


def check_database_connection(database: Database) -> None:
    """Raises DatabaseUnavailableError if a transaction cannot be started."""
    with database.begin_read():
        pass
