"""A gradebook pull reaches the panel without a run, from Moodle and from Canvas."""

from datetime import UTC, datetime

from forewarn.services.jobs.changes import CHANGES_JOB
from tests.services.sync.test_lms_situations import Scenario
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only


@sqlite_only
def test_pulled_submission_replaces_missing(site, forewarn, app):
    scenario, context = Scenario(site, forewarn), app.extensions["forewarn"]
    work = scenario.add_work()
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Missing"] * 3
    scenario.submit(work, 1, submitted_at=datetime.now(UTC), graded_at=None)
    forewarn("gradebook", "pull", "--course", scenario.course_key)
    run_job_by_name(CHANGES_JOB, context.settings, context.database)
    assert scenario.fetch_results() == ["Not graded yet Submitted today Late", "Missing", "Missing"]
