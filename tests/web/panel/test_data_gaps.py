"""What instructors and admins see of a gap in the data, and which run the panel shows."""

import json
from datetime import timedelta

import pytest

from forewarn.services.operations.metrics import generate_metrics
from tests.support.classes import FIRST_DAY, get_course_noon
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.gaps import DROPOUTS, list_students, remove_data, simulate_steady_class
from tests.support.panel import CourseDriver, get_relative_date
from tests.support.statements import build_account, build_statement
from tests.support.terms import export_risk_rows, import_records, shift_course_start

TODAY_INDEX = 50
START = get_relative_date(-TODAY_INDEX)


@pytest.fixture
def score_class(app, forewarn, tmp_path):
    """Imports a simulated class that is on day TODAY_INDEX, scores it, and returns a driver for its panel."""

    def import_and_score(builder):
        driver = CourseDriver(app)
        import_records(forewarn, tmp_path, shift_course_start(builder.records, START))
        forewarn("run", "--course", "stat101")
        return driver

    return import_and_score


def list_flagged_learners(forewarn):
    return {key for key, row in export_risk_rows(forewarn).items() if row["level"] in ("medium", "high")}


def simulate_holiday(first_day=39):
    return remove_data(simulate_steady_class(), first_day, learners=list_students(*range(7), divisor=10))


def test_a_stopped_section_reaches_the_instructor_and_the_admin(score_class, forewarn):
    driver = score_class(remove_data(simulate_steady_class(), 33, learners=list_students(2)))
    message = "Almost no activity has arrived for section C in 17 teaching days"
    staff = driver.open_staff_session()
    assert message in staff.get().text
    assert message in forewarn("status").stdout
    assert b'forewarn_data_gap_days{course="stat101",kind="section_stopped"} 17' in generate_metrics(driver.database)
    assert "Missing" not in staff.get_student_page("s02").select_texts("#scores")[0]
    assert "Missing" in staff.get_student_page("dropout2").select_texts("#scores")[0]


def test_one_click_declares_a_break(score_class, forewarn):
    driver = score_class(simulate_holiday())
    assert "Has teaching stopped" not in driver.open_staff_session("tom", role="assistant").get().text
    page = driver.open_staff_session().get()
    assert page.select_texts(".notice button") == ["Yes, for a break", "No, teaching continues"]
    assert "Has teaching stopped" not in page.submit_form("Yes, for a break").text
    page.submit_form("No, teaching continues", status=409)
    forewarn("run", "--course", "stat101")
    assert "has been away" not in driver.open_staff_session().get().text
    assert len(list_flagged_learners(forewarn) ^ DROPOUTS) <= 4


def test_one_click_makes_the_days_count(score_class, forewarn):
    driver = score_class(simulate_holiday(30))
    driver.open_staff_session().get().submit_form("No, teaching continues")
    forewarn("run", "--course", "stat101")
    assert len(list_flagged_learners(forewarn)) > 25


def test_one_click_ends_the_course(score_class):
    builder = simulate_holiday()
    del builder.parts["assessments"][3:]
    page = score_class(builder).open_staff_session().get().submit_form("Yes, teaching has ended")
    assert "This course ended on" in page.text
    assert "has been away" not in page.text


@pytest.mark.parametrize("code", ["source_stopped", "unmatched_accounts"])
def test_gaps_are_found_in_statements(score_class, forewarn, tmp_path, code):
    builder = simulate_steady_class(activities=(COURSE_IRI,), account_homes=(LMS_URL,))
    students, statements = list_students(0, divisor=4), {"lms": [], "reader": []}
    for learner, time in {(row["learner"], row["time"]) for row in builder.parts["events"]}:
        is_lost = learner in students and time >= get_course_noon(39)
        if time < get_course_noon(TODAY_INDEX) and not (is_lost and code == "source_stopped"):
            statements["reader" if learner in students and code == "source_stopped" else "lms"].append(
                build_statement(
                    actor=build_account(f"other-{learner}" if is_lost else learner),
                    timestamp=(time - (FIRST_DAY - START)).isoformat(),
                )
            )
    builder.parts["events"] = []
    for name in filter(statements.get, statements):
        (path := tmp_path / f"{name}.json").write_text(json.dumps(statements[name]))
        forewarn("import", "statements", path, "--source", name)
    score_class(builder)
    assert json.loads(forewarn("status", "--json").stdout)["courses"][0]["warning"]["code"] == code
    assert "low" not in {row["level"] for key, row in export_risk_rows(forewarn).items() if key in students}
    assert len(list_flagged_learners(forewarn) ^ DROPOUTS) <= 4


def test_a_run_dated_in_the_future_is_exported_but_not_shown(app, forewarn):
    driver = CourseDriver(app)
    driver.save_nightly_run(ana="high")
    staff = driver.open_staff_session()
    before = staff.get().text, staff.get_student_page("ana").text, staff.get("class").text
    for offset in (1, 30):
        forewarn("run", "--as-of", get_relative_date(offset))
    assert (staff.get().text, staff.get_student_page("ana").text, staff.get("class").text) == before
    assert json.loads(forewarn("status", "--json").stdout)["courses"][0]["last_run"] == str(get_relative_date(0))
    assert "Data warning" in forewarn("export", "risks", "--course", "stat101").stderr


def test_moving_the_start_into_the_future_removes_the_warnings(app):
    driver = CourseDriver(app)
    driver.save_nightly_run(ana="high")
    staff = driver.open_staff_session()
    staff.get("settings/course").submit_form("Save", {"start": str(get_relative_date(0) + timedelta(days=5))})
    page = staff.get()
    assert "There are no warnings yet" in page.text
    assert not page.names
    assert "Missing" not in staff.get_student_page("ana").text


@pytest.mark.parametrize("answer", ["Yes, for a break", "Yes, teaching has ended", "No, teaching continues"])
def test_each_answer_can_be_undone_once(score_class, answer):
    builder = simulate_holiday()
    del builder.parts["assessments"][3:]
    page = score_class(builder).open_staff_session().get().submit_form(answer)
    assert "Has teaching stopped" not in page.text
    assert answer in page.submit_form("Undo this answer").select_texts(".notice button")
    page.submit_form("Undo this answer", status=409)


def test_simultaneous_gaps_are_shown_and_dismissed_separately(score_class, forewarn):
    driver = score_class(remove_data(simulate_steady_class(), 33, learners=list_students(1, 2)))
    staff = driver.open_staff_session()
    assert all(f"for section {name}" in staff.get().text for name in "BC")
    assert generate_metrics(driver.database).count(b'kind="section_stopped"') == 1
    page = staff.get()
    page.submit_form(page.select_texts(".notice button")[0])
    forewarn("run", "--course", "stat101")
    assert [f"for section {name}" in staff.get().text for name in "BC"] == [False, True]
    staff.get("settings/course").submit_form("Undo this answer")
    forewarn("run", "--course", "stat101")
    assert all(f"for section {name}" in staff.get().text for name in "BC")
