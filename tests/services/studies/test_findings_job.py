"""The findings of many courses are computed by the nightly workers."""

import pytest

from forewarn.db.admin.job_queue import NIGHTLY_JOB
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.scoring.studies import list_stale_findings_course_ids
from forewarn.errors import ForewarnError
from forewarn.services.studies import jobs
from tests.support.courses import write_course
from tests.support.lms import sqlite_only

pytestmark = sqlite_only


@pytest.fixture(autouse=True)
def stale_courses(forewarn, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MIN_COURSES_FOR_POOL", 2)
    forewarn("import", "course", *(write_course(tmp_path / key, {"key": key}, roster="learner\n6\n") for key in "ab"))


def test_pooled_findings_wait_for_the_nightly_job(settings, database):
    with hold_job_lease(database, NIGHTLY_JOB):
        jobs.refresh_findings(settings, database)
    assert len(database.run_read(list_stale_findings_course_ids)) == 2
    jobs.refresh_findings(settings, database)
    assert database.run_read(list_stale_findings_course_ids) == []


def test_failure_in_the_pool_is_reported_and_does_not_stop_the_other_courses(settings, database, monkeypatch):
    def schedule_studies(offerings, findings):
        if offerings.course.settings.key == "b":
            raise ForewarnError("No connection.")

    monkeypatch.setattr(jobs, "schedule_studies", schedule_studies)
    with pytest.raises(ForewarnError, match=r"Courses whose findings failed: 1\. No connection"):
        jobs.refresh_findings(settings, database)
    assert database.run_read(list_stale_findings_course_ids) == []
