import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.services.scoring import load
from forewarn.services.scoring.job import score_due_courses
from tests.support.classes import RecordsBuilder
from tests.support.console import TODAY, ConsoleClient, extract_main_text, read_course_settings
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver
from tests.support.terms import backdate_course, import_records

TERM_OPTIONS = ("--start", "2027-02-01", "--end", "2027-05-28", "--timezone", "UTC")


def read_rate(forewarn, key="stat101"):
    return read_course_settings(forewarn, key).get("expected_failure_rate")


def load_effective_rate(database):
    course = database.run_read(get_course_by_key, "stat101")
    return load.load_scoring_input(database, course, TODAY).decompress().snapshot.course.expected_failure_rate


def test_site_default_reaches_analytics_but_not_the_export(forewarn, database, tmp_path):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, 20))
    assert load_effective_rate(database) is None
    assert "is 12.5%" in forewarn("model", "failure-rate", "12.5").stdout
    assert load_effective_rate(database) == 12.5
    forewarn("export", "course", "stat101", tmp_path / "export")
    assert "expected_failure_rate" not in (tmp_path / "export/course.toml").read_text()
    forewarn("course", "set", "stat101", "--expected-failure-rate", "30")
    assert load_effective_rate(database) == 30
    forewarn("course", "set", "stat101", "--expected-failure-rate", "")
    assert load_effective_rate(database) == 12.5
    assert "not set" in forewarn("model", "failure-rate", "--clear").stdout


@sqlite_only
def test_changing_the_default_rescores_only_the_courses_that_use_it(forewarn, settings, database, tmp_path):
    records = RecordsBuilder().records
    own_rate = backdate_course(records, 20, key="own", expected_failure_rate=30)
    import_records(forewarn, tmp_path, backdate_course(records, 20), own_rate)
    score_due_courses(settings, database)
    forewarn("model", "failure-rate", "10")
    assert [line.split(",")[0] for line in score_due_courses(settings, database).lines] == ["stat101"]


@sqlite_only
def test_rate_survives_export_copy_and_bulk_setup(forewarn, tmp_path):
    forewarn("course", "add", "stat101", *TERM_OPTIONS, "--expected-failure-rate", "15%")
    forewarn("export", "course", "stat101", tmp_path / "export")
    forewarn("course", "set", "stat101", "--expected-failure-rate", "50")
    forewarn("import", "course", tmp_path / "export")
    forewarn("course", "add", "copy", *TERM_OPTIONS, "--copy-from", "stat101")
    assert read_rate(forewarn) == read_rate(forewarn, "copy") == 15
    (file := tmp_path / "courses.csv").write_text("key,expected_failure_rate\nstat101,\ncopy,22%\n")
    forewarn("course", "bulk", file)
    forewarn("course", "set", "copy", "--copy-from", "stat101")
    assert (read_rate(forewarn), read_rate(forewarn, "copy")) == (15, 22)


@sqlite_only
@pytest.mark.parametrize("rate", ["0", "0.15", "100", "nan"])
def test_invalid_rate_is_rejected_on_every_route(forewarn, tmp_path, rate):
    forewarn("course", "add", "stat101", *TERM_OPTIONS)
    (file := tmp_path / "courses.csv").write_text(f"key,expected_failure_rate\nstat101,{rate}\n")
    toml = f'key = "stat101"\nstart = 2027-02-01\nend = 2027-05-28\nexpected_failure_rate = {rate}\n'
    (tmp_path / "course.toml").write_text(toml)
    for arguments in (
        ("course", "set", "stat101", "--expected-failure-rate", rate),
        ("model", "failure-rate", rate),
        ("course", "bulk", file),
        ("import", "course", tmp_path),
    ):
        assert "expected_failure_rate" in forewarn(*arguments, fails=True).stderr
    assert read_rate(forewarn) is None


@sqlite_only
def test_panel_and_console_ask_for_the_rate(app, forewarn):
    page = CourseDriver(app).open_staff_session().get("settings/course")
    assert "how many usually fail or withdraw?" in page.text
    page.submit_form("Save", {"expected_failure_rate": "18"})
    assert read_rate(forewarn) == 18
    console = ConsoleClient(app)
    console.submit_form("/admin/courses/1/settings", "Save", expected_failure_rate="")
    assert read_rate(forewarn) is None
    term = {"start": "2027-02-01", "end": "2027-05-28", "timezone": "UTC"}
    console.submit_form("/admin/courses/new", "Create", key="new", expected_failure_rate="25", **term)
    assert read_rate(forewarn, "new") == 25
    assert "between 1 and 99" in extract_main_text(console.submit_form("/admin/models", "Save", rate="0.2"))
    console.submit_form("/admin/models", "Save", rate="20")
    assert "is 20%" in forewarn("model", "failure-rate").stdout
    console.submit_form("/admin/models", "Save", rate="")
    assert "not set" in forewarn("model", "failure-rate").stdout
