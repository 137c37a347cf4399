import importlib
import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from forewarn.db import tables
from forewarn.db.database import Database
from forewarn.db.tables.base import metadata
from forewarn.errors import ForewarnError


def test_migrations_match_the_tables(database):
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")
    with database.begin_read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_newer_release_is_refused(database, settings):
    with database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ForewarnError, match="upgrade Forewarn"):
        Database(settings)


def test_health_check_returns_ok(client):
    assert client.get("/healthz").json == {"status": "ok"}
