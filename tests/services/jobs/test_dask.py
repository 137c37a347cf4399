import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster, get_task_stream

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.scoring.studies import list_studies, queue_study
from forewarn.settings import load_settings
from tests.support.classes import get_course_date, simulate_class
from tests.support.jobs import run_job_by_name
from tests.support.servers import wait_until
from tests.support.studies import simulate_task_course, store_course_records
from tests.support.terms import export_risk_rows, import_records

COURSE_KEYS = [f"c{seed}" for seed in range(6)]


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
def test_a_cluster_that_loses_a_worker_gives_the_local_risks(forewarn, database, tmp_path, monkeypatch):
    import_records(
        forewarn, tmp_path, *(simulate_class(25, seed, key=key).records for seed, key in enumerate(COURSE_KEYS))
    )
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        process_ids = client.run(os.getpid)

        def kill_busy_worker():
            busy_workers = wait_until(lambda: [worker for worker, tasks in client.processing().items() if tasks])
            os.kill(process_ids[busy_workers[0]], signal.SIGKILL)

        kill_future = pool.submit(kill_busy_worker)
        monkeypatch.setenv("FOREWARN_DASK_SCHEDULER", cluster.scheduler_address)
        forewarn("run", "--as-of", get_course_date(45))
        kill_future.result()

        store_course_records(database, simulate_task_course(60))
        with database.begin_write() as connection:
            queue_study(connection, course_id := get_course_by_key(connection, "c").id, "sequences", "")
        with get_task_stream(client) as task_stream:
            run_job_by_name("studies", load_settings(), database)
    with database.begin_read() as connection:
        assert ([study.state for study in list_studies(connection, course_id)], len(task_stream.data)) == (["done"], 1)
    cluster_risks = [export_risk_rows(forewarn, key) for key in COURSE_KEYS]

    monkeypatch.setenv("FOREWARN_HOME", str(tmp_path / "local"))
    for name in ("FOREWARN_DASK_SCHEDULER", "FOREWARN_DATABASE_URL"):
        monkeypatch.delenv(name)
    forewarn("import", "course", *(tmp_path / key for key in COURSE_KEYS))
    forewarn("run", "--as-of", get_course_date(45))
    assert [export_risk_rows(forewarn, key) for key in COURSE_KEYS] == cluster_risks
