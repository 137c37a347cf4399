"""Administration of statement sources: senders' credentials, feeds and set-aside statements."""

from collections.abc import Sequence

from forewarn.db.admin import health, job_queue
from forewarn.db.database import Database
from forewarn.db.statements import feeds, sources
from forewarn.db.statements.raw_statements import SetAsideSummary, list_set_aside_summaries
from forewarn.errors import ForewarnError
from forewarn.services.transactions import with_read_transaction, with_write_transaction

list_sources = with_read_transaction(sources.list_sources)
set_source_sites = with_write_transaction(sources.set_source_sites)
remove_feed = with_write_transaction(feeds.remove_feed)
request_job = with_write_transaction(job_queue.enqueue_job)


def add_source(database: Database, name: str, sites: Sequence[str] = ()) -> str:
    """Returns the credentials as KEY:SECRET. Empty `sites` leaves an existing restriction in place."""
    with database.begin_write() as connection:
        credentials = sources.add_source(connection, name)
        if sites:
            sources.set_source_sites(connection, name, sites)
    return credentials


def revoke_source(database: Database, name: str) -> None:
    with database.begin_write() as connection:
        source = sources.get_source(connection, name)
        if not source.has_credentials and source.id in health.load_feed_problems(connection):
            raise ForewarnError(f"{name} is a feed and has no credentials to revoke: `forewarn feed remove` stops it.")
        sources.revoke_source(connection, name)


def list_feeds(database: Database) -> tuple[list[feeds.LrsFeed], list[feeds.CanvasFeed]]:
    with database.begin_read() as connection:
        return feeds.list_feeds(connection, feeds.LrsFeed), feeds.list_feeds(connection, feeds.CanvasFeed)


def load_set_aside_status(database: Database) -> tuple[list[SetAsideSummary], dict[str, job_queue.JobRequest], bool]:
    """Returns the summaries, the job requests by name, and whether a scheduler is running."""
    with database.begin_read() as connection:
        requests = job_queue.load_job_requests(connection)
        return list_set_aside_summaries(connection), requests, health.has_scheduler(connection)
