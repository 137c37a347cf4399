"""What advisors, students and other systems get when persons, links and restrictions change."""

import csv

import pytest
import sqlalchemy as sa

from forewarn.db.advising.caseloads import build_caseload_query
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.lms_people import LmsStudent, replace_lms_students
from forewarn.db.persons.records import find_learners
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import outbox
from tests.db.persons.test_persons import Site
from tests.services.outreach.test_mail import SEND_BUTTON, send_after_backoff
from tests.support.advising import AdvisingScenario, AdvisorClient, assign_advisor, ensure_platform
from tests.support.courses import LMS_URL
from tests.support.lms import sqlite_only
from tests.support.own_page import open_student_client


@pytest.fixture
def advising(app):
    return AdvisingScenario(app)


def test_an_advisors_notes_stay_with_their_own_student_when_a_wrong_join_ends(advising, forewarn, tmp_path):
    site = Site(forewarn, advising.database, tmp_path)
    site.import_roster("lms", "6,,ana@uni.example")
    (learner,) = advising.database.run_read(find_learners, key="6")
    assign_advisor(advising.database, "72", [learner.id], "Omar")
    client = AdvisorClient(advising.statistics, "72")
    client.get(f"students/{learner.id}").submit_form("Save", {"kind": "met", "note": "Private matter"})
    site.import_roster("lms", "6,,zoe@uni.example")
    assert "Private matter" not in advising.client.get_student_page("ana").text
    assert "Private matter" in client.get(f"students/{learner.id}").text


def test_a_courses_no_contact_mark_cancels_an_advisors_queued_mail(smtp, advising, settings):
    advising.save_nightly_runs(ana="hll", ben="hll")
    for key in ("ana", "ben"):
        advising.client.get_compose_page(key).submit_form(SEND_BUTTON)
    page = advising.art.open_staff_session().get_student_page("ana")
    page.submit_form("Take off the work list", {"correction-kind": "no_contact"})
    with smtp.serve_smtp():
        send_after_backoff(settings, advising.art)
    assert [message["To"] for message in smtp.messages] == ["ben@uni.example"]
    with advising.database.begin_read() as connection:
        assert sorted(connection.scalars(sa.select(outbox.c.status))) == ["cancelled", "sent"]


def test_removing_a_link_ends_the_student_session_that_it_may_have_opened(room, forewarn):
    room.database.run_write(link_accounts, LMS_URL, {"6": room.get_learner_id("ana")})
    ana, ben = (open_student_client(room, key) for key in ("ana", "ben"))
    ana.get()
    forewarn("course", "unlink-actor", LMS_URL, "6")
    ana.get(status=403)
    ben.get()


@sqlite_only
def test_a_placeholder_is_not_exported_as_a_student_number(room, forewarn):
    room.save_nightly_run()
    students = {key: LmsStudent(key, number, None, True) for key, number in {"ana": "N/A", "ben": "007"}.items()}
    with room.database.begin_write() as connection:
        replace_lms_students(connection, get_course_by_key(connection, room.key), students)
    rows = csv.DictReader(forewarn("export", "risks", "--all").stdout.splitlines())
    assert {row["learner"]: row["student_number"] for row in rows if row["student_number"]} == {"ben": "007"}


@sqlite_only
def test_an_unknown_student_number_does_not_assign_the_student_with_that_lms_user_id(forewarn, database, tmp_path):
    ensure_platform(database)
    numbers = {"6": "1001", "7": "1002", "1003": "2000"}
    Site(forewarn, database, tmp_path).import_roster("lms", "6,Ana,", "7,Ben,", "1003,Eve,", numbers=numbers)

    def import_caseload(*students):
        (file := tmp_path / "caseloads.csv").write_text(
            "student,advisor_lms_id\n" + "".join(f"{s},71\n" for s in students)
        )
        output = forewarn("advisor", "import", file).output
        with database.begin_read() as connection:
            return output, set(
                connection.scalars(sa.select(learners.c.key).where(learners.c.id.in_(build_caseload_query(1))))
            )

    output, keys = import_caseload(1001, 1002, 1003)
    assert keys == {"6", "7"}
    assert "no student matches '1003'" in output
    assert import_caseload(6, 1003)[1] == {"6", "1003"}
