"""Runs each registered job at its interval. `forewarn serve` keeps exactly one scheduler process running."""

import logging
import os
import signal
import sys
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from forewarn.common.logging import configure_logging
from forewarn.db.database import Database
from forewarn.settings import Settings, load_settings

# Lazy, because each spawned scoring process imports this module as its `__main__` and needs few of the jobs' modules.
lazy from forewarn.services.jobs.registry import JOBS
lazy from forewarn.services.jobs.worker import run_job

log = logging.getLogger("forewarn.scheduler")

# A job waits this long for the GIL after every query while another trains a model. The default is 5 ms.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def start_scheduler(settings: Settings, database: Database) -> BackgroundScheduler:
    executor = ThreadPoolExecutor(len(JOBS))  # one thread per job, so that a job that hangs delays only its own kind
    now, job_defaults = datetime.now(UTC), {"misfire_grace_time": None}
    scheduler = BackgroundScheduler(executors={"default": executor}, job_defaults=job_defaults, timezone=UTC)
    for job in JOBS:
        arguments = (job, settings, database)
        scheduler.add_job(run_job, "interval", arguments, seconds=job.interval_seconds, next_run_time=now)
    scheduler.start()
    return scheduler


def main() -> None:
    configure_logging()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    settings = load_settings()
    start_scheduler(settings, Database(settings))
    log.info("The scheduler has started.")
    sys.stdin.read()  # returns at EOF, when the server process exits for any reason
    os.killpg(os.getpid(), signal.SIGTERM)  # the process group includes the nightly job's workers


if __name__ == "__main__":
    main()
