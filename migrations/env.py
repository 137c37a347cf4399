"""Forewarn runs the migrations itself, on the connection that it passes in."""

from alembic import context

from forewarn.db.persons.refresh import rebuild_persons

connection = context.config.attributes["connection"]
context.configure(connection=connection, render_as_batch=True)
context.run_migrations()
# Persons are derived by the current code, which needs the current schema.
if context.get_revision_argument() == context.get_head_revision():
    rebuild_persons(connection)
