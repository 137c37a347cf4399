from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from msgspec.structs import replace

from forewarn.cli.main import main
from forewarn.db.courses.categories import list_categories, save_course_category
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.db.privacy.audit import AuditActor, insert_audit_entries
from forewarn.db.tables.outreach import outbox
from forewarn.demo.lms.state import Department
from tests.support.lms import run_lms, sqlite_only
from tests.support.lms_campus import build_course, list_selection_options
from tests.support.panel import CourseDriver
from tests.support.site_report import (
    DAY_COUNT,
    START,
    create_course,
    get_course_time,
    parse_report_csv,
    record_contacts,
    save_listing,
)

LEARNERS = [f"s{index:03}" for index in range(200)]
LISTED, FAILED = LEARNERS[:80], LEARNERS[20:110]


def list_active_days(learner):
    """The listed students stop after day 5. The first 24 of them return on day 18."""
    return [*range(6), *[18] * (learner < "s024")] if learner in LISTED else range(DAY_COUNT)


@pytest.fixture
def course(database):
    course = create_course(database, "bio1", LEARNERS, list_active_days, FAILED)
    save_listing(database, course, 14, LEARNERS, LISTED)
    return course


@pytest.fixture
def read_report(forewarn):
    return lambda *options: parse_report_csv(forewarn("report", "--csv", *options).stdout)


def test_reach_counts_delivered_contacts_by_staff_and_advisors_after_the_listing(course, database, read_report):
    record_contacts(database, course, {"s000": 14.5, "s001": 17.5, "s002": 3.5, "s150": 15.5, "s003": 70})
    record_contacts(database, course, {"s001": 16.5, "s004": 40.5}, "met", by_advisor=True)
    record_contacts(database, course, {"s005": 15.5}, "note")
    entry_ids = record_contacts(database, course, {"s006": 24.5, "s007": 15.5}, "mailed")
    with database.begin_write() as connection:
        for entry_id, status in zip(entry_ids, ("sent", "failed"), strict=True):
            queue_mail(connection, Mail(course_id=course.id, entry_id=entry_id, recipient="", subject="", body=""))
            connection.execute(sa.update(outbox).filter_by(entry_id=entry_id).values(status=status))
    assert {key.removeprefix("reach/"): value for key, value in read_report().items() if key.startswith("reach/")} == {
        "scored_count": 200,
        "listed_count": 80,
        "contacted_count": 4,
        "by_instructor_count": 3,
        "by_advisor_count": 2,
        "median_delay_days": 6,
        "delay_days/0 to 2/contacted_count": 2,
        "delay_days/3 to 7/contacted_count": 0,
        "delay_days/8 to 14/contacted_count": 1,
        "delay_days/15 or more/contacted_count": 1,
    }


def test_what_followed_compares_listed_classmates(course, database, read_report, forewarn, tmp_path):
    record_contacts(database, course, dict.fromkeys(LISTED[:30], 15.5))
    report = read_report()
    assert report["what_followed/activity/contacted_rate"] == 0.8
    assert report["what_followed/activity/control_count"] == 50
    difference, low, high = report["what_followed/passing/difference"]
    assert difference == pytest.approx(20 / 30, abs=1e-4)
    standard_error = (20 / 30 * 10 / 30 / 30) ** 0.5  # no control passes
    assert (high - low) / 2 == pytest.approx(2.7 * standard_error, rel=0.15)
    output = forewarn("report", "--out", tmp_path / "out").stdout
    assert "80% of contacted students, and 0% of similar classmates. The contacted students did better" in output
    page = (tmp_path / "out" / "report.html").read_text()
    assert "This is not an experiment" in page
    assert not any(learner in page for learner in LEARNERS)
    assert "exported" in forewarn("audit", "--action", "exported").stdout


@sqlite_only
def test_an_outage_in_the_window_is_not_inactivity(database, read_report):
    def list_days(learner):
        return [day for day in list_active_days(learner) if not 17 <= day <= 27]

    course = create_course(database, "bio1", LEARNERS, list_days, FAILED)
    save_listing(database, course, 14, LEARNERS, LISTED)
    record_contacts(database, course, dict.fromkeys(LISTED[:30], 15.5))
    report = read_report()
    assert report["what_followed/activity/difference"] == "too few students"
    assert report["what_followed/passing/contacted_count"] == 30


def test_fairness_uses_an_early_run_and_never_one_after_the_end(course, database, forewarn, read_report, tmp_path):
    for day in (50, DAY_COUNT + 5):
        save_listing(database, course, day, LEARNERS, FAILED if day == 50 else LEARNERS)
    rows = [f"{learner},{'=odd' if index % 2 else 'even'}" for index, learner in enumerate(LEARNERS)]
    (file := tmp_path / "groups.csv").write_text("\n".join(["learner,parity", *rows]))
    forewarn("groups", "import", file)
    report = read_report()
    assert (report["fairness/median_day"], report["reach/listed_count"]) == (14, 110)
    assert report["fairness/parity/even/recall"] == (0.67, 0.52, 0.79)
    assert report["fairness/parity/'=odd/false_alarm_rate"][0] == 0.18
    assert report["fairness/parity/even/calibration_error"][0] == -0.11


@sqlite_only
def test_excluded_and_erased_students_are_not_counted(course, forewarn, read_report):
    forewarn("student", "exclude", "s000")
    forewarn("student", "erase", "s001", "--yes")
    assert read_report()["reach/listed_count"] == 78


def record_view(database, key, what, at):
    entry = AuditActor("panel", "ida").build_entries("viewed", what, key)[0]
    database.run_write(insert_audit_entries, [replace(entry, at=at)])


def test_a_list_is_opened_only_by_a_view_of_it_after_the_first_listing(course, database, read_report):
    record_view(database, "bio1", "lists: work", get_course_time(10))
    record_view(database, "bio1", "overview: overview", get_course_time(20))
    assert read_report()["unopened_lists/bio1/last_opened"] == "never"
    record_view(database, "bio1", "lists: work", get_course_time(20))
    assert "unopened_lists/bio1/last_opened" not in read_report()


@sqlite_only
def test_a_running_course_is_unopened_after_two_weeks(database, read_report):
    viewed_at = datetime.now(UTC) - timedelta(days=20)
    course = create_course(database, "now", LEARNERS, list_active_days, start=viewed_at.date() - timedelta(days=15))
    save_listing(database, course, 14, LEARNERS, LISTED)
    record_view(database, "now", "lists: work", viewed_at)
    assert read_report()["unopened_lists/now/last_opened"] == str(viewed_at.date())


@pytest.mark.parametrize(
    ("kind", "note", "absent_figure"),
    [
        ("follow-ups", "retention has deleted their contacts: 1.", "80 of 200"),
        ("predictions", "retention has deleted their predictions or roster: 1.", "80 of 200"),
        ("course-records", "retention has deleted their predictions or roster: 1.", "80 of 200"),
        ("audit-log", "before the audit log now begins: 1.", "nobody opens: 1"),
    ],
)
@sqlite_only
def test_purged_data_is_not_reported_as_inaction(course, forewarn, kind, note, absent_figure):
    assert absent_figure in forewarn("report").stdout
    forewarn("retention", "set", kind, 200)
    forewarn("retention", "purge", "--yes")
    forewarn("retention", "set", kind, "keep")
    output = forewarn("report").stdout
    assert note in output
    assert absent_figure not in output


def test_scopes(course, database, forewarn, read_report):
    other = create_course(database, "art1", LEARNERS[:10], list_active_days, start=START + timedelta(days=200))
    save_listing(database, other, 14, LEARNERS[:10], LISTED)
    database.run_write(save_course_category, course.id, "Science / Biology", "Spring")
    database.run_write(save_course_category, other.id, "Science fiction")
    expected_counts = {
        (): 90,
        ("--category", "Science"): 80,
        ("--category", "Biology"): 80,
        ("--term", "Spring"): 80,
        ("--keys", "art*"): 10,
        ("--from", "2020-06-01"): 10,
        ("--to", "2020-06-01"): 80,
    }
    assert {options: read_report(*options)["reach/listed_count"] for options in expected_counts} == expected_counts
    assert "choose from Spring" in forewarn("report", "--term", "Fall", fails=True).stderr
    assert "Science / Biology" in forewarn("report", "--category", "Law", fails=True).stderr
    assert "no course to report on" in forewarn("report", "--keys", "x", fails=True).stderr


@sqlite_only
def test_a_real_view_of_the_work_list_counts(app, read_report):
    course_driver = CourseDriver(app)
    course_driver.save_nightly_run(-1, ana="high")
    assert read_report()["unopened_lists/stat101/last_opened"] == "never"
    course_driver.open_staff_session().get()
    app.extensions["audit"].flush()
    assert "unopened_lists/stat101/last_opened" not in read_report()


@sqlite_only
@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_discovery_stores_the_category_path(app, forewarn, database, kind):
    with run_lms(app, kind) as site:
        root = site.lms.departments[0]
        site.lms.departments += [Department(70, "Science", root.id), Department(71, "Biology", 70)]
        site.lms.courses.append(course := build_course(2))
        course.department_id = 71
        CliRunner().invoke(main, ["lms", "connect", site.lms.url, "--kind", kind], input=site.lms.api_token)
        forewarn("lms", "select", site.lms.url, *list_selection_options(kind))
        forewarn("lms", "sync")
    assert database.run_read(list_categories)[-1] == f"{root.name} / Science / Biology"
    assert "of 8 enrolments were listed" in forewarn("report", "--category", "Science").stdout
