"""Pages that span many courses."""

import sqlalchemy as sa

from forewarn.services.api import students
from tests.support.advising import AdvisingScenario
from tests.support.api import ApiClient
from tests.support.panel import CourseDriver


def test_pages_continue_across_batches_of_courses(app, forewarn, monkeypatch):
    monkeypatch.setattr(students, "FIRST_BATCH_SIZE", 1)
    scenario = AdvisingScenario(app)
    scenario.save_nightly_runs(ana="hlh", ben="llh", eve="hmh")
    items = ApiClient(app, forewarn).list_items("risks", level="high", limit=3)
    assert [(item["course"], item["learner"]) for item in items] == [
        *(("stat101", key) for key in ("ana", "eve")),
        *(("art101", key) for key in ("ana", "ben", "eve")),
    ]


def test_query_count_of_a_caseload_does_not_grow_with_its_courses(app, forewarn):
    scenario = AdvisingScenario(app)
    api, queries = ApiClient(app, forewarn, "--advisor", "71"), []

    def record_query(*call):
        queries.append(call[2])

    def count_queries_and_cases():
        queries.clear()
        sa.event.listen(scenario.database.engine, "before_cursor_execute", record_query)
        case_count = len(api.list_items("cases"))
        sa.event.remove(scenario.database.engine, "before_cursor_execute", record_query)
        return sum("enrolments" in query for query in queries), case_count

    def open_case(course):
        course.open_staff_session().get_student_page("ana").submit_form("Save", {"state": "met"})

    open_case(scenario.statistics)
    query_count, case_count = count_queries_and_cases()
    open_case(scenario.biology)
    open_case(CourseDriver(app, "chem101"))
    assert (case_count, count_queries_and_cases()) == (1, (query_count, 3))
