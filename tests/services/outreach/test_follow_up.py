from datetime import timedelta

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from forewarn.db.courses.catalog import load_staff_keys
from forewarn.db.tables.outreach import case_entries, cases
from forewarn.services.outreach.worklist import ROUND_ROBIN_ORDER, split_capacity
from tests.support.panel import (
    INACTIVE_REASON,
    LOW_SCORES_REASON,
    MISSED_WORK_REASON,
    STUDENT_NAMES,
    get_relative_date,
    get_relative_noon,
)

ANA, BEN, CHI, DEV, EVE = STUDENT_NAMES.values()


def backdate_cases(room):
    """Move contact times, due dates and case entries about one week into the past."""
    with room.database.begin_write() as connection:
        connection.execute(sa.update(cases).values(contacted_at=get_relative_noon(-7), due=get_relative_date(0)))
        connection.execute(sa.update(case_entries).values(at=get_relative_noon(-8)))


def submit_correction(staff, key, kind, **fields):
    changes = {f"correction-{name}": value for name, value in {"kind": kind, **fields}.items()}
    return staff.get_student_page(key).submit_form("Take off the work list", changes)


def test_cases_progress_from_contact_to_resolution(room):
    room.save_nightly_run(-7, ana="high", ben="high", chi="medium")
    staff = room.open_staff_session()
    assert staff.get_compose_page("ana", "ben", "chi").submit_form("Record as sent by hand").names == []
    assert staff.get("students?status=open").statuses == dict.fromkeys((ANA, BEN, CHI), "Contacted")
    backdate_cases(room)
    room.save_nightly_run(0, ana="high", chi="high")
    page = staff.get()
    assert list(page.statuses.items()) == [(CHI, "Worse"), (ANA, "Follow-up due"), (BEN, "Improved since contact")]
    assert "No activity since then" in page.select_texts(".case")[1]
    assert "Active on 6 days since then" in page.select_texts(".case")[2]

    subjects = [field["value"] for field in staff.get_compose_page("ana", "ben").soup.select("[name$=subject]")]
    assert subjects == ["Following up about Statistics", "Good to see your progress in Statistics"]

    staff.get_student_page("chi").submit_form(
        "Save", {"state": "referred", "due": str(get_relative_date(5)), "note": "To <tutoring>"}
    )
    assert "To <tutoring>" in staff.get_student_page("chi").select_texts(".history li")[0]
    page = staff.get().submit_form("Mark as resolved", {"student": room.get_learner_id("ben")})
    assert page.names == [ANA]
    assert "Done this week: 2 of 15" in page.text
    assert staff.get_student_page("ana").submit_form("Save", {"state": "replied"}).soup.find(id="due")["value"] == str(
        get_relative_date(7)
    )
    assert "Nobody needs you" in staff.get().text


@pytest.mark.parametrize(
    ("nightly_levels", "reopens"),
    [
        ([("medium", MISSED_WORK_REASON)], False),
        ([("medium", LOW_SCORES_REASON, MISSED_WORK_REASON)], False),
        (["low"], False),
        ([("high", MISSED_WORK_REASON)], True),
        ([("medium", MISSED_WORK_REASON, INACTIVE_REASON)], True),
        (["low", ("medium", MISSED_WORK_REASON)], True),
    ],
)
def test_a_closed_case_reopens_only_on_new_evidence(room, nightly_levels, reopens):
    room.save_nightly_run(-3, ana=("medium", MISSED_WORK_REASON), ben=("medium", MISSED_WORK_REASON))
    staff = room.open_staff_session()
    staff.get_student_page("ana").submit_form("Save", {"state": "resolved"})
    submit_correction(staff, "ben", "wrong_flag")
    for day_offset, level in enumerate(nightly_levels, -1):
        room.save_nightly_run(day_offset, ana=level, ben=level)
    assert staff.get().statuses == (dict.fromkeys((ANA, BEN), "Reopened") if reopens else {})
    assert staff.get_student_page("ana").submit_form("Save", {"state": "resolved"}).select_texts(".heading .badge") == [
        "Resolved"
    ]


def test_a_snooze_expires_and_other_corrections_persist_until_undone(room):
    room.save_nightly_run(**dict.fromkeys(STUDENT_NAMES, "high"))
    staff = room.open_staff_session()
    for key, kind in zip(STUDENT_NAMES, ("snoozed", "snoozed", "auditing", "not_student", "no_contact"), strict=True):
        submit_correction(staff, key, kind, until=str(get_relative_date(3)))
    assert staff.get().names == []
    assert DEV not in staff.get("students").names
    assert len(staff.get("students?status=paused").names) == 5
    assert "has asked not to be contacted" in staff.get_compose_page("eve").text
    assert not staff.get_compose_page("eve").select_texts("textarea")
    with room.database.begin_write() as connection:
        assert load_staff_keys(connection, 1) == {"dev"}
        connection.execute(
            sa.update(cases).where(cases.c.pause_until.is_not(None)).values(pause_until=get_relative_date(-1))
        )
    assert staff.get().names == [ANA, BEN]
    for key in ("chi", "dev", "eve"):
        staff.get_student_page(key).submit_form("Undo")
    assert len(staff.get().names) == 5


def test_an_invalid_form_saves_nothing_and_keeps_the_note(room):
    staff = room.open_staff_session()
    for changes in ({"due": "soon"}, {"due": str(get_relative_date(-1))}, {"owner": "stranger"}, {"state": "cured"}):
        page = staff.get_student_page("ana").submit_form("Save", {"note": "Keep me", **changes}, status=422)
        assert page.select_texts(".error")
        assert page.select_texts("#note") == ["Keep me"]
    page = staff.get_student_page("ana").submit_form("Take off the work list", {"correction-until": ""}, status=422)
    assert "needs a date" in page.text
    assert "Nothing yet" in page.text


def test_a_form_sent_twice_counts_once_unless_it_was_changed(room):
    page = room.open_staff_session().get_student_page("ana")
    page.submit_form("Save", {"note": "a\0b"})
    assert page.submit_form("Save", {"note": "a\0b"}).select_texts(".typed") == ["a\ufffdb"]
    assert page.submit_form("Save", {"note": "Went back"}).select_texts(".typed") == ["Went back", "a\ufffdb"]


def test_the_work_list_is_filtered_by_case_owner(room):
    room.save_nightly_run(ana="high", ben="high")
    instructor, assistant = room.open_staff_session(), room.open_staff_session("tom", role="assistant")
    assistant.get()
    instructor.get_student_page("ana").submit_form("Save", {"owner": "tom"})
    assert instructor.get().names == [BEN]
    assert instructor.get(owner="all").names == [ANA, BEN]
    assert assistant.get(owner="me").names == [ANA]


def test_the_list_is_capped_and_can_be_finished(room):
    room.save_nightly_run(**dict.fromkeys(STUDENT_NAMES, "high"))
    staff = room.open_staff_session()
    staff.get("settings").submit_form("Save", {"capacity": "2"})
    assert staff.get().names == [ANA, BEN]
    assert "3 more students are waiting" in staff.get().text
    assert staff.get().submit_form("Snooze for a week", {"student": room.get_learner_id("ana")}).names == [BEN, CHI]
    assert "Tick at least one" in staff.get().submit_form("Write to chosen students").text
    compose_page = staff.get().submit_form(
        "Write to chosen students", {"student": [room.get_learner_id("ben"), room.get_learner_id("chi")]}
    )
    assert "You have done this week's list" in compose_page.submit_form("Record as sent by hand").text
    assert staff.get("students?status=to_do").names == [DEV, EVE]
    assert f"Until {get_relative_date(0) + timedelta(7):%b %-d}" in staff.get_student_page("ana").text


@given(st.integers(-5, 100), st.fixed_dictionaries(dict.fromkeys(ROUND_ROBIN_ORDER, st.integers(0, 200))))
def test_split_capacity_allocates_to_every_nonempty_group(capacity, waiting_counts):
    allocation = split_capacity(capacity, waiting_counts)
    assert allocation.total() == min(max(capacity, 0), sum(waiting_counts.values()))
    assert all(allocation[status_group] <= waiting_counts[status_group] for status_group in ROUND_ROBIN_ORDER)
    assert capacity < 6 or all(
        allocation[status_group] for status_group in ROUND_ROBIN_ORDER if waiting_counts[status_group]
    )
