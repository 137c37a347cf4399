from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event
from zipfile import ZipFile

import msgspec
import pytest
import sqlalchemy as sa

from forewarn.db.admin.job_queue import enqueue_job
from forewarn.db.admin.jobs import list_jobs
from forewarn.db.database import DatabaseUnavailableError
from forewarn.db.scoring.models import set_paused
from forewarn.db.scoring.track_records import request_track_record
from forewarn.db.tables.courses import courses
from forewarn.errors import ForewarnError
from forewarn.services.jobs.registry import JobDefinition
from forewarn.services.jobs.worker import run_job
from forewarn.services.operations.backup import restore_backup
from tests.release.test_release_0_1_0 import FIXTURE_DIRECTORY
from tests.support.jobs import list_queued_jobs, run_job_by_name

KIND = "test"
TIMEOUT_SECONDS = 60


def enqueue_jobs(database, *subject_ids, kind=KIND, **options):
    with database.begin_write() as connection:
        for subject_id in subject_ids:
            enqueue_job(connection, kind, subject_id, **options)


def list_states(database):
    return [(job.subject_id, job.state, job.attempts, job.outcome) for job in list_queued_jobs(database)]


@pytest.fixture
def run_queue(settings, database):
    """Returns a function that runs the due jobs with `handler(subject_id)`, and returns their subject ids."""

    def run_due_jobs(handler=lambda _: None, kind=KIND, **options):
        subject_ids = []

        def record_call(_settings, _database, subject_id):
            subject_ids.append(subject_id)
            return handler(subject_id)

        run_job(JobDefinition(kind, 1, record_call, **options), settings, database)
        return subject_ids

    return run_due_jobs


def build_failing_handler(error):
    def fail_first_subject(subject_id):
        if subject_id == 1:
            raise error

    return fail_first_subject


def test_a_rolled_back_transaction_leaves_no_job(database):
    with pytest.raises(ZeroDivisionError), database.begin_write() as connection:  # noqa: PT012
        enqueue_job(connection, KIND, 1)
        raise ZeroDivisionError
    assert list_queued_jobs(database) == []


def test_duplicate_requests_run_once_and_leave_no_row(database, run_queue):
    enqueue_jobs(database, 1, 1, 2)
    assert (run_queue(), run_queue(), list_queued_jobs(database)) == ([1, 2], [], [])


def test_a_job_waits_for_run_after(database, run_queue):
    enqueue_jobs(database, 1, run_after=datetime.now(UTC) + timedelta(hours=1))
    assert (run_queue(), list_states(database)) == ([], [(1, "queued", 0, None)])


def test_a_job_requested_while_running_runs_again(database, run_queue):
    enqueue_jobs(database, 1)
    assert run_queue(lambda subject_id: enqueue_jobs(database, subject_id)) == [1]
    assert run_queue(lambda _: "Finished.") == [1]
    assert (run_queue(), list_states(database)) == ([], [(1, "done", 1, "Finished.")])


def test_a_job_resumes_after_a_kill_or_a_database_outage(database, run_queue):
    enqueue_jobs(database, 1)
    with pytest.raises(KeyboardInterrupt):
        run_queue(build_failing_handler(KeyboardInterrupt()))
    run_queue(build_failing_handler(DatabaseUnavailableError("Down.")))
    run_queue(lambda _: "Finished.")
    assert list_states(database) == [(1, "done", 3, "Finished.")]


def test_a_failure_is_final_and_does_not_store_the_exception_text(database, run_queue):
    enqueue_jobs(database, 1, 2)
    assert (run_queue(build_failing_handler(ValueError("Ada's answer"))), run_queue()) == ([1, 2], [])
    assert list_states(database) == [(1, "failed", 1, "ValueError: see the server's log.")]


def test_a_retryable_failure_is_reported_and_blocks_no_other_job(database, run_queue):
    enqueue_jobs(database, 1, 2)
    assert run_queue(build_failing_handler(ForewarnError("Broken.")), retry_on_error=True) == [1, 2]
    with database.begin_read() as connection:
        assert [(job.name, job.error) for job in list_jobs(connection)] == [(KIND, "Broken.")]
    assert run_queue() == [1]


def test_a_hanging_job_is_not_run_twice_and_delays_only_its_own_kind(database, run_queue):
    started, released = Event(), Event()

    def wait_for_release(_subject_id):
        started.set()
        released.wait(TIMEOUT_SECONDS)

    enqueue_jobs(database, 1)
    enqueue_jobs(database, 2, kind="other")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_queue, wait_for_release)
        assert started.wait(TIMEOUT_SECONDS)
        concurrent_runs = (run_queue(), run_queue(kind="other"))
        released.set()
    assert (future.result(), concurrent_runs) == ([1], ([], [2]))


def test_deleting_a_course_deletes_its_jobs(database):
    with database.begin_write() as connection:
        connection.execute(
            sa.insert(courses).values(id=1, key="c", realm="", settings={}, changed_at=datetime.now(UTC))
        )
        request_track_record(connection, 1)
        connection.execute(sa.delete(courses))
    assert list_queued_jobs(database) == []


def load_release_rows(table_name):
    with ZipFile(FIXTURE_DIRECTORY / "backup.zip") as archive:
        chunks = [msgspec.msgpack.decode(archive.read(name)) for name in archive.namelist() if name.endswith("msgpack")]
    return [
        dict(zip(columns, row, strict=True)) for name, columns, rows in chunks if name == table_name for row in rows
    ]


def test_the_migration_carries_over_pending_and_finished_work(database):
    restore_backup(database, FIXTURE_DIRECTORY / "backup.zip")
    mail_ids = [row["id"] for row in load_release_rows("outbox") if row["status"] == "queued"]
    outcomes = {row["name"]: row["outcome"] for row in load_release_rows("job_requests")}
    assert len(mail_ids) == 2
    assert [(job.kind, job.subject_id, job.state, job.outcome) for job in list_queued_jobs(database)] == [
        ("erasures", 0, "queued", None),
        ("gradebooks", load_release_rows("gradebook_pulls")[0]["course_id"], "queued", None),
        *(("mail", mail_id, "queued", None) for mail_id in mail_ids),
        ("re-reading", 0, "queued", None),
        ("set-aside retry", 0, "done", outcomes["set-aside retry"]),
        ("studies", 3, "queued", None),
        *(("track records", row["course_id"], "queued", None) for row in load_release_rows("track_records")),
    ]


def test_the_erasure_job_stays_queued_until_every_step_is_done(settings, database):
    restore_backup(database, FIXTURE_DIRECTORY / "backup.zip")
    for is_paused in (True, False):
        with database.begin_write() as connection:
            set_paused(connection, "training", paused=is_paused)
        run_job_by_name("erasures", settings, database)
        assert any(job.kind == "erasures" for job in list_queued_jobs(database)) == is_paused
