import json

from forewarn.common.staff import Viewer
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.tables.models import track_records
from tests.support.classes import RecordsBuilder, get_course_noon, simulate_class
from tests.support.console import ConsoleClient, extract_main_text
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.panel import open_client_session
from tests.support.terms import backdate_course, import_records


def build_finished_records():
    """Build a finished course in which two of the three failing students become inactive."""
    builder = (
        RecordsBuilder()
        .add_student("absent")
        .add_student("leaver", range(20), [70], left=get_course_noon(50))
        .add_student("unlucky", range(84), [80] * 5)
    )
    failing_outcomes = {"absent": "fail", "leaver": "withdrawn", "unlucky": "fail"}
    builder.parts["outcomes"] = [
        {"learner": row["learner"], "outcome": failing_outcomes.get(row["learner"], "pass")}
        for row in builder.parts["roster"]
    ]
    return backdate_course(builder.records, days_ago=200)


def get_track_record(forewarn):
    return json.loads(forewarn("track-record", "--course", "stat101", "--json").stdout)


def test_track_record_counts_hits_misses_and_days_of_warning(forewarn, tmp_path):
    import_records(forewarn, tmp_path, build_finished_records())
    record = get_track_record(forewarn)
    assert (record["failed"], record["failed_listed"], record["passed"], record["passed_listed"]) == (3, 2, 20, 0)
    assert 40 < record["median_days_of_warning"] < 55
    sixth, last = record["weeks"][5], record["weeks"][-1]
    assert [sixth[name] for name in ("students", "named", "hits", "rule_hits", "unlisted")] == [23, 2, 2, 2, 1]
    assert (last["students"], last["failed"]) == (22, 2)
    assert sum(band["forecasts"] for band in record["calibration"]) == sum(week["students"] for week in record["weeks"])


@sqlite_only
def test_track_record_trains_only_on_previously_finished_courses(forewarn, tmp_path):
    earlier_records = backdate_course(simulate_class(120, 1, invert_outcomes=True).records, days_ago=400, key="before")
    overlapping_records = backdate_course(
        simulate_class(120, 2, invert_outcomes=True).records, days_ago=210, key="beside"
    )
    import_records(forewarn, tmp_path, earlier_records, overlapping_records, build_finished_records())
    assert get_track_record(forewarn)["learned_from"] == ["before"]


@sqlite_only
def test_a_running_course_or_one_without_outcomes_has_no_track_record(forewarn, tmp_path):
    import_records(
        forewarn,
        tmp_path,
        backdate_course(RecordsBuilder().records, 20),
        backdate_course(RecordsBuilder().records, 200, key="old"),
    )
    assert "runs until" in forewarn("track-record", "--course", "stat101", fails=True).stderr
    assert "import its final results" in forewarn("track-record", "--course", "old", fails=True).stderr


def test_a_track_record_requested_by_an_instructor_is_also_shown_to_admins(
    forewarn, tmp_path, app, client, settings, database
):
    import_records(forewarn, tmp_path, build_finished_records())
    with database.begin_read() as connection:
        course_id = get_course_by_key(connection, "stat101").id
    token = open_client_session(client, database, Viewer(course_id=course_id, key="ida", name="Ida"))
    page_url = f"/panel/{token}/track-record"
    assert "being replayed" in extract_main_text(client.post(page_url, follow_redirects=True))
    run_job_by_name("track records", settings, database)
    for text in (
        extract_main_text(client.get(page_url)),
        ConsoleClient(app).get_page_text(f"/admin/courses/{course_id}/track-record"),
    ):
        assert text.index("Too few results to judge") < text.index("Replay the term")
        assert "Forewarn Spreadsheet Simple rule" in text
        assert "AUC" not in text
        assert "were listed 2 / 3" in text
        assert "Passed, yet were listed 0 / 20" in text


@sqlite_only
def test_a_track_record_stored_without_the_rank_sum_still_opens(forewarn, tmp_path, app, database):
    import_records(forewarn, tmp_path, build_finished_records())
    body = get_track_record(forewarn) | {"failed": 10}
    for week in body["weeks"]:
        del week["rank_sum_auc"], week["rank_sum_hits"]
    with database.begin_write() as connection:
        connection.execute(track_records.update().values(body=body))
    text = ConsoleClient(app).get_page_text("/admin/courses/1/track-record")
    assert "days since the last activity: it put" in text
    assert "Spreadsheet" not in text
