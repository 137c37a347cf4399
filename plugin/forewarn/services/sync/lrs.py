"""Pulls statements from LRSs. An interrupted pull resumes after the last stored page."""

import logging
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from forewarn.common import encryption, http
from forewarn.db.admin.jobs import JobBusyError, hold_job_lease
from forewarn.db.database import Database
from forewarn.db.statements.feeds import LrsFeed, Sweep, format_pull_job_name, get_lrs_feed, list_feeds, update_feed
from forewarn.errors import ForewarnError, describe_failure
from forewarn.integrations.xapi.lrs_client import LrsClient, StatementPage
from forewarn.services.statements.ingest import StatementIngester
from forewarn.services.statements.preparation import VALID_YEAR_RANGE
from forewarn.settings import Settings

log = logging.getLogger(__name__)

TIME_SLICE_SECONDS = 60  # so that a long backfill delays neither new statements nor other feeds


@dataclass(frozen=True)
class SweepSchedule:
    interval: timedelta
    overlap: timedelta | None  # if None, each sweep starts from the beginning


# A conformant LRS needs only NEW_SWEEP, plus FULL_SWEEP for a backfill. Ralph's `since` filters on the event time
# instead of the arrival time, so there LATE_SWEEP and FULL_SWEEP recur to find statements that arrived late.
NEW_SWEEP, LATE_SWEEP, FULL_SWEEP = "new", "late", "all"
SWEEP_SCHEDULES = {
    NEW_SWEEP: SweepSchedule(timedelta(minutes=10), timedelta(minutes=15)),
    LATE_SWEEP: SweepSchedule(timedelta(hours=12), timedelta(days=7)),
    FULL_SWEEP: SweepSchedule(timedelta(days=7), None),
}


def pull_due_feeds(settings: Settings, database: Database) -> None:
    with database.begin_read() as connection:
        names = [feed.source.name for feed in list_feeds(connection, LrsFeed) if feed.is_due]
    for name in names:
        try:
            with suppress(JobBusyError):
                pull_lrs_feed(settings, database, name, TIME_SLICE_SECONDS)
        except ForewarnError as error:
            log.error("The pull from %s failed. %s", name, error)
        except Exception:
            log.exception("The pull from %s failed.", name)


def pull_lrs_feed(settings: Settings, database: Database, name: str, seconds: float = math.inf) -> Counter[str]:
    """Returns the statement counts `read`, `new` and `set_aside`. `seconds` limits the duration of each sweep."""
    database.run_read(get_lrs_feed, name)
    job_name = format_pull_job_name(name)
    with hold_job_lease(database, job_name), http.HttpSession(http.BACKGROUND_TIMEOUT_SECONDS) as session:
        feed = _prepare_pull(database, name)
        try:
            client = LrsClient(session, feed.url, encryption.decrypt_secret(settings, feed.login))
            return _LrsPull(database, StatementIngester(settings, database), feed, client).run(seconds)
        except Exception as error:
            database.run_write(update_feed, feed, problem=describe_failure(error))
            raise


def _prepare_pull(database: Database, name: str) -> LrsFeed:
    with database.begin_write() as connection:
        feed = get_lrs_feed(connection, name)
        feed.sweeps.setdefault(NEW_SWEEP, Sweep(_format_initial_since(feed.since))).due_at = None
        if feed.backfill_from:
            feed.sweeps[FULL_SWEEP] = Sweep(_format_initial_since(feed.backfill_from))
        due_at = datetime.now(UTC) + SWEEP_SCHEDULES[NEW_SWEEP].interval
        update_feed(connection, feed, backfill_from=None, sweeps=msgspec.to_builtins(feed.sweeps), due_at=due_at)
    return feed


def _format_initial_since(day: date | None) -> str | None:
    """Starts one day before `day`, to cover every time zone."""
    return f"{day - timedelta(days=1)}T00:00:00+00:00" if day and day > date.min else None


class _LrsPull:
    def __init__(self, database: Database, ingester: StatementIngester, feed: LrsFeed, client: LrsClient) -> None:
        self._database, self._ingester, self._feed, self._client = database, ingester, feed, client
        self._counts: Counter[str] = Counter()

    def run(self, seconds: float) -> Counter[str]:
        for name in SWEEP_SCHEDULES:
            sweep = self._feed.sweeps.get(name)
            if sweep and (sweep.due_at is None or sweep.due_at <= datetime.now(UTC)):
                sweep.due_at = None
                if not self._run_sweep(name, sweep, time.monotonic() + seconds):
                    self._save_progress(due_at=datetime.now(UTC))
                    break
        return self._counts

    def _run_sweep(self, name: str, sweep: Sweep, deadline: float) -> bool:
        """Returns False if it stopped at `deadline` with pages remaining."""
        start_since, by_event_time = sweep.since, False
        for page in self._client.iter_pages(sweep.since):
            receipt = self._ingester.ingest(self._feed.source, page.statements)
            self._counts.update(read=len(page.statements), new=receipt.new_count, set_aside=receipt.set_aside_count)
            by_event_time = page.consistent_through is None
            sweep.since, sweep.reached = page.resume_since or sweep.since, _compute_watermark(sweep, page)
            self._save_progress()
            if time.monotonic() > deadline and page.more_url and sweep.since != start_since:
                return False
        self._finish_sweep(name, sweep.reached, start_since, by_event_time)
        return True

    def _finish_sweep(
        self, name: str, watermark: datetime | None, start_since: str | None, by_event_time: bool
    ) -> None:
        sweeps, now = self._feed.sweeps, datetime.now(UTC)
        del sweeps[name]
        for sweep_name in SWEEP_SCHEDULES if by_event_time else [NEW_SWEEP]:
            schedule = SWEEP_SCHEDULES[sweep_name]
            if sweep_name not in sweeps:
                if not schedule.overlap:
                    since = _format_initial_since(self._feed.since)
                else:
                    since = (watermark - schedule.overlap).isoformat() if watermark else start_since
                sweeps[sweep_name] = Sweep(since, due_at=now + schedule.interval)
        self._save_progress(**{"caught_up_at": now} if name == NEW_SWEEP else {})

    def _save_progress(self, **values: Any) -> None:
        with self._database.begin_write() as connection:
            sweeps = msgspec.to_builtins(self._feed.sweeps)
            if not update_feed(connection, self._feed, sweeps=sweeps, problem=None, **values):
                raise ForewarnError(f"{self._feed.source.name} was changed or removed during the pull: pull again.")


def _compute_watermark(sweep: Sweep, page: StatementPage) -> datetime | None:
    """The sweep's first `consistent_through` or, if the LRS reports none, the latest plausible event time.

    The event time keeps its UTC offset, since Ralph compares it as text with the same sender's other timestamps.
    """
    if page.consistent_through:
        return sweep.reached or page.consistent_through
    now = datetime.now(UTC)
    timestamps = page.list_timestamps("timestamp")
    times = [timestamp for timestamp in timestamps if timestamp <= now and timestamp.year in VALID_YEAR_RANGE]
    return max([*times, sweep.reached] if sweep.reached else times, default=None)
