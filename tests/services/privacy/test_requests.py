import json
import stat

import polars as pl
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from forewarn.course import Course
from forewarn.db.courses.catalog import save_course
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.records import load_records
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.integrations.xapi import mentions
from forewarn.services.scoring.load import load_training_rows
from tests.support.console import extract_main_text
from tests.support.console import extract_table_rows as table_rows
from tests.support.courses import LMS_URL
from tests.support.jobs import run_job_by_name
from tests.support.panel import MailServer, get_relative_date
from tests.support.privacy import (
    MBOX_SHA1,
    NOTE,
    SUBJECT_EMAIL,
    SUBJECT_KEY,
    SUBJECT_LOGIN,
    SUBJECT_NAME,
    build_subject_datasets,
    build_view_statement,
)
from tests.support.statements import build_account
from tests.support.terms import export_risk_rows

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
OTHER_LMS = "https://other.example"


def add_course(campus, realm, roster, homes=()):
    course = Course(key="launched", start=get_relative_date(-5), end=get_relative_date(5), account_homes=homes)
    with campus.database.begin_write() as connection:
        save_course(connection, course, realm)
    save_course_updates(campus.database, [CourseUpdate(course, {"roster": pl.DataFrame(roster)})])


def test_a_student_is_found_only_by_an_exact_identifier(campus, forewarn):
    accounts = [
        (f"Learner:{SUBJECT_KEY}", LMS_URL),
        (SUBJECT_LOGIN, "https://library.example/"),
        (MBOX_SHA1.upper(), "mbox_sha1sum"),
    ]
    for arguments in (
        [SUBJECT_KEY],
        [SUBJECT_EMAIL.upper()],
        *([name, "--account-at", home] for name, home in accounts),
    ):
        assert SUBJECT_NAME in forewarn("student", "show", *arguments).stdout
    for arguments in (
        [SUBJECT_NAME],
        [SUBJECT_KEY[:-1]],
        [SUBJECT_KEY, "--account-at", OTHER_LMS],
        [SUBJECT_KEY, "--realm", LMS_URL],
        ["%@uni.example"],
    ):
        assert "Nobody has that" in forewarn("student", "show", *arguments, fails=True).output


def test_a_key_in_two_realms_is_two_people(campus, forewarn, console):
    add_course(campus, OTHER_LMS, {"learner": [SUBJECT_KEY], "name": ["Omar Other"]}, (OTHER_LMS,))
    campus.lms.post_statements(build_view_statement(build_account(SUBJECT_KEY, OTHER_LMS)))
    assert f"--realm '{OTHER_LMS}'" in forewarn("student", "erase", SUBJECT_KEY, "--yes", fails=True).output
    assert len(table_rows(console.submit_form("/admin/students", "Find", text=SUBJECT_KEY))) == 2
    forewarn("student", "erase", SUBJECT_KEY, "--realm", "imported", "--yes")
    output = forewarn("student", "show", SUBJECT_KEY).stdout
    assert "Omar Other" in output
    assert f"{SUBJECT_KEY} at {OTHER_LMS}" in output


@sqlite_only
@pytest.mark.parametrize(
    ("row", "homes"), [({"learner": ["z9"], "email": [SUBJECT_EMAIL]}, ()), ({"learner": [SUBJECT_KEY]}, (LMS_URL,))]
)
def test_records_that_share_an_email_or_an_account_are_one_person(campus, forewarn, row, homes):
    add_course(campus, OTHER_LMS, row, homes)
    assert f"(realm {OTHER_LMS})" in forewarn("student", "show", SUBJECT_KEY).stdout
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert campus.find_subject_tables() == set()


@sqlite_only
def test_an_email_shared_with_a_classmate_is_not_erased(campus, forewarn):
    add_course(campus, "", {"learner": ["twin"], "email": [SUBJECT_EMAIL]})
    assert "2 students" in forewarn("student", "show", SUBJECT_EMAIL, fails=True).output
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert "at mbox" in forewarn("student", "show", "twin").stdout


def test_the_export_contains_all_subject_data_and_none_of_other_learners(campus, forewarn, tmp_path):
    campus.populate_subject_tables()
    forewarn("student", "export", SUBJECT_KEY, file := tmp_path / "her.json")
    exported = json.loads(file.read_text())
    assert {name: len(rows) for name, rows in exported.items() if name not in ("exported_at", "audit_log")} == {
        "records": 1,
        "accounts": 6,
        "roster": 2,
        "former_enrolments": 1,
        "marked_as_staff": 1,
        "lms_enrolments": 1,
        "lms_students": 1,
        "demographic_groups": 1,
        "caseloads": 1,
        "advising_cases": 1,
        "import_history": 1,
        "scores": 2,
        "outcomes": 2,
        "events": 4,
        "follow_ups": 1,
        "referrals": 1,
        "notes_and_messages": 3,
        "predictions": 1,
        "level_changes": 1,
        "summaries": 1,
        "findings": 1,
        "statements": 7,
        "set_aside": 2,
        "mentions": 4,
    }
    assert exported["summaries"][0]["average"] == 67.5
    assert "No activity for 12" in exported["predictions"][0]["reasons"]
    assert {"viewed", "contacted", "changed", "exported"} == {entry["action"] for entry in exported["audit_log"]}
    assert '"ben"' not in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@sqlite_only
def test_the_html_export_escapes_text(campus, console):
    campus.staff.get_student_page(SUBJECT_KEY).submit_form("Save", {"note": f"<script>{NOTE}</script>"})
    download = console.submit_form(f"/admin/students/{campus.id}", "Download as a page")
    page = BeautifulSoup(download.text, "html.parser")
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert SUBJECT_NAME in page.h1.text
    assert f"<script>{NOTE}</script>" in page.text
    assert not page.select("script")


def test_an_excluded_student_is_in_no_analysis_until_included(campus, forewarn, console):
    def is_analysed():
        with campus.database.begin_read() as connection:
            records = load_records(connection, campus.get_stored_course())
        tables = [records.roster, records.events, records.scores, records.outcomes]
        tables.append(load_training_rows(campus.database, campus.get_stored_course("stat100"), get_relative_date(0)))
        is_on_page = [SUBJECT_NAME in campus.staff.get(path).text for path in ("", "students", "students.csv")]
        return {
            SUBJECT_KEY in export_risk_rows(forewarn),
            *is_on_page,
            *(SUBJECT_KEY in rows["learner"] for rows in tables),
        }

    assert is_analysed() == {True}
    console.submit_form(f"/admin/students/{campus.id}", "Leave out")
    campus.course_driver.update_datasets(**build_subject_datasets(1))
    assert is_analysed() == {False}
    campus.staff.get_student_page(SUBJECT_KEY, status=404)
    assert f"{SUBJECT_KEY} imported Left out of analysis" in console.get_page_text("/admin/students")
    forewarn("student", "include", SUBJECT_KEY)
    assert is_analysed() == {True}


def test_do_not_contact_applies_to_every_course_and_cancels_queued_mail(campus, forewarn, console, settings):
    campus.queue_mail()
    campus.queue_mail("ana", "ana@uni.example")
    forewarn("student", "no-contact", SUBJECT_KEY)
    campus.staff.client.post(f"{campus.staff.home}students/{campus.id}", data={"action": "restore", "once": "o" * 22})
    page = campus.staff.get_student_page(SUBJECT_KEY)
    assert "Only an administrator can change that" in page.text
    assert "Not delivered" in page.text
    assert "Undo" not in page.select_texts("button")
    assert "has asked not to be contacted" in campus.staff.get_compose_page(SUBJECT_KEY).text
    assert campus.staff.get("students").statuses[SUBJECT_NAME] == "Asked not to be contacted"
    campus.past_course_driver.save_nightly_run(-380)
    assert (
        "has asked not to be contacted"
        in campus.past_course_driver.open_staff_session().get_compose_page(SUBJECT_KEY).text
    )
    with campus.database.begin_write() as connection:  # simulates a page opened before the restriction
        late_mail = Mail(
            course_id=campus.get_stored_course().id, entry_id=3, recipient=SUBJECT_EMAIL, subject="Hi", body="Hello"
        )
        queue_mail(connection, late_mail)
    with MailServer().serve_smtp() as server:
        run_job_by_name(
            "mail", replace(settings, smtp_url=server.url, mail_from="forewarn@uni.example"), campus.database
        )
    assert [message.recipients for message in server.messages] == [["ana@uni.example"]]
    assert "open to contact" in extract_main_text(console.submit_form(f"/admin/students/{campus.id}", "Allow contact"))
    assert "has asked not to be contacted" not in campus.staff.get_compose_page(SUBJECT_KEY).text


JSON_KEYS = st.sampled_from(["actor", "account", "homePage", "name", "mbox", "id", "metadata", "body", "user_id"])
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(JSON_KEYS, children, max_size=4),
    max_leaves=12,
)


@given(
    DOCUMENTS,
    st.sampled_from([build_account("6"), {"name": 6, "homePage": f"{LMS_URL}/"}, f"{LMS_URL}/courses/2/users/6"]),
)
def test_redaction_removes_only_the_mention_from_any_document(document, mention):
    redacted = mentions.redact_mentions(
        {"other": document, "by": [mention]}, lambda identity: identity == (LMS_URL, "6")
    )
    assert redacted == {"other": document, "by": ["[removed]"]}
    assert mentions.find_subject_identity(document) != (LMS_URL, "6")
