"""Calls that are sent in batches give the same gradebook as single calls."""

import pytest

from forewarn.common.http import HttpSession
from forewarn.demo.lms import Lms, create_lms_app
from forewarn.demo.lms.coursework import Override
from forewarn.integrations.lms_types import LmsSite
from forewarn.integrations.moodle.client import BATCH_FUNCTION
from forewarn.integrations.moodle.connector import MoodleConnector
from tests.support.grade_services import GRADE_ITEMS_FUNCTION
from tests.support.lms import get_cached_key
from tests.support.lms_api import RELEASE_FUNCTIONS
from tests.support.lms_campus import END, build_course
from tests.support.servers import serve_wsgi_app


@pytest.fixture
def campus_lms():
    lms = Lms("moodle", "", "http://127.0.0.1", [build_course(2)], get_cached_key("lms"))
    lms.courses[0].assessments[0].overrides.append(Override(END, group_id=4))
    with serve_wsgi_app(create_lms_app(lms)) as lms.url:
        yield lms


def fetch_snapshot(lms):
    lms.request_counts.clear()
    with HttpSession(30) as session:
        return MoodleConnector(session, LmsSite("moodle", lms.url, lms.api_token)).fetch_course("2")


@pytest.mark.parametrize("version", [(4, 5), (5, 1), (5, 3)])
@pytest.mark.parametrize("functions", [None, {*RELEASE_FUNCTIONS, BATCH_FUNCTION}])
def test_batches_change_neither_the_gradebook_nor_its_warnings(campus_lms, version, functions):
    campus_lms.moodle_version, campus_lms.allowed_functions = version, functions
    batched = fetch_snapshot(campus_lms)
    campus_lms.offers_batches = False
    assert batched == fetch_snapshot(campus_lms)
    assert bool(batched.gradebook.warnings) == bool(functions)


def test_60_students_and_10_assessments_take_few_requests(campus_lms):
    campus_lms.courses[0] = build_course(2, 60, 10)
    campus_lms.courses[0].assessments[-1].overrides.append(Override(END, "69"))
    entries = fetch_snapshot(campus_lms).gradebook.entries
    assert [entry.user for entry in entries if entry.due] == ["69"]
    assert campus_lms.request_counts.total() <= 15


def test_a_student_whom_the_grade_report_omits_is_not_inactive(lms):
    lms.add_assessment()
    lms.responses[GRADE_ITEMS_FUNCTION] = {"usergrades": [{"userid": 1, "gradeitems": []}]}
    snapshot = fetch_snapshot(lms.lms)
    assert [member.is_active for member in snapshot.members] == [True] * 3
    assert [user.user for user in snapshot.gradebook.users] == ["1"]
