from datetime import UTC, date, datetime

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.scoring.models import ModelSummary, load_paused_targets, save_model_version
from forewarn.db.scoring.runs import is_scoring_due
from tests.support.console import RUNNING_COURSE_SETTINGS, TODAY, extract_main_text, extract_table_rows
from tests.support.lms import sqlite_only


def test_repeated_rollback_reverts_only_one_model_version(console, database):
    with database.begin_write() as connection:
        for day, promote in ((1, True), (2, True), (3, False)):
            summary = ModelSummary("history", ("stat101",), 1200, 0.8 + day / 100, 0.5, None, 0.6)
            save_model_version(
                connection, "performance", date(2026, 3, day), str(day), "{}" if promote else None, "", summary
            )
    page = console.get("/admin/models")
    assert "Rejected 0.830" in extract_table_rows(page)[0]
    assert "In use 0.820" in extract_table_rows(page)[1]

    assert "The next run uses model 1" in extract_main_text(console.submit_form(page, "Roll back performance"))
    repeated_page = console.submit_form(page, "Roll back performance")
    assert "nothing was rolled back" in extract_main_text(repeated_page)
    assert "In use" in extract_table_rows(repeated_page)[2]
    with database.begin_read() as connection:
        assert load_paused_targets(connection) == {"training"}
    assert "Resumed training" in extract_main_text(console.submit_form(repeated_page, "Resume training"))


@sqlite_only
def test_rescore_request_makes_a_running_course_due(console, database, forewarn, receiver):
    def is_course_due():
        with database.begin_read() as connection:
            return is_scoring_due(connection, get_course_by_key(connection, "stat101"), TODAY, datetime.now(UTC))

    assert "Only running courses" in extract_main_text(console.submit_form("/admin/jobs", "Score all"))
    receiver.add_course(RUNNING_COURSE_SETTINGS)
    for path, button in (("/admin/jobs", "Score all"), ("/admin/courses/1", "Score again")):
        forewarn("run")
        assert not is_course_due()
        console.submit_form(path, button)
        assert is_course_due()
    assert extract_table_rows(console.get("/admin/jobs"))[0].startswith("Nightly Ended well")
