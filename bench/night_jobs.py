"""Runs each job of the scheduler until it has no work left, and prints the seconds of each as JSON.

    python bench/night_jobs.py baseline|current [SKIPPED_JOB...]

This is a script, so that the interpreter of release 0.1.0 can run it too.
"""

import json
import sys
import time

import sqlalchemy as sa

from forewarn.settings import load_settings

HEALTH_CHECK_SECONDS = 15  # the job stops after this time, and continues at its next interval


def run_jobs(release, *skipped_names):
    if release == "baseline":
        from forewarn.server.scheduler import JOBS
        from forewarn.server.scheduler import _attempt as run_job
        from forewarn.store.database import Database
    else:
        from forewarn.db.database import Database
        from forewarn.services.jobs.registry import JOBS
        from forewarn.services.jobs.worker import run_job
    database = Database(settings := load_settings())

    def has_work_left(name, seconds):
        query = sa.text("SELECT count(*) FROM studies WHERE state IN ('scheduled', 'queued')")
        with database.engine.connect() as connection:
            has_studies = name == "studies" and connection.scalar(query)
        return has_studies or (name == "health checks" and seconds > HEALTH_CHECK_SECONDS)

    jobs = [job for job in JOBS if job.name not in skipped_names]
    for job in sorted(jobs, key=lambda job: job.name == "studies"):  # the findings job schedules the studies
        start = time.perf_counter()
        while True:
            call_start = time.perf_counter()
            run_job(job, settings, database)
            if not has_work_left(job.name, time.perf_counter() - call_start):
                break
        yield job.name, time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(dict(run_jobs(*sys.argv[1:]))))
