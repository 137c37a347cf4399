"""An extension has a time of record, which an export keeps."""

import polars as pl
import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.extensions import save_extension
from forewarn.db.courses.origins import EXTENSION_ORIGIN, PULLED_GRADEBOOK_ORIGIN
from forewarn.records import conform_to_schema
from tests.services.outreach.test_extensions import submit_extension
from tests.support.panel import get_relative_date, get_relative_noon
from tests.support.statuses import load_statuses


def list_states(room, *day_offsets):
    return [load_statuses(room.database, "Quiz 1", get_relative_date(offset))["ana"] for offset in day_offsets]


@pytest.mark.parametrize("is_pulled", [False, True])
def test_a_replay_sees_only_the_extensions_recorded_before_it(room, is_pulled):
    if is_pulled:
        verdicts = pl.DataFrame([{"learner": "ana", "assessment": "q1", "is_assigned": True, "lms_status": "missing"}])
        save_course_updates(room.database, [CourseUpdate(room.course, {"scores": verdicts}, PULLED_GRADEBOOK_ORIGIN)])
    room.save_nightly_run()
    course_id = room.database.run_read(get_course_by_key, "stat101").id
    extension = (room.get_learner_id("ana"), "q1", get_relative_noon(-4), get_relative_noon(-7))
    room.database.run_write(save_extension, course_id, *extension)
    submit_extension(room.open_staff_session().get_student_page("ana"), 3)
    assert list_states(room, -7, -6, -1, 0) == ["missing", "open", "missing", "open"]


@pytest.mark.parametrize("is_other_database", [False, True])
def test_an_exported_and_imported_extension_can_be_withdrawn(room, forewarn, tmp_path, is_other_database):
    room.save_nightly_run()
    staff = room.open_staff_session()
    submit_extension(staff.get_student_page("ana"), 3)
    forewarn("export", "course", "stat101", tmp_path / "export")
    if is_other_database:  # which has none of the panel's rows
        save_course_updates(
            room.database, [CourseUpdate(room.course, {"scores": conform_to_schema("scores")}, EXTENSION_ORIGIN)]
        )
    forewarn("import", "course", tmp_path / "export")
    assert list_states(room, -1, 0) == ["missing", "open"]
    staff.get_student_page("ana").submit_form("Withdraw Quiz 1")
    forewarn("import", "course", tmp_path / "export")
    assert list_states(room, 0) == ["missing"]
    assert "Withdraw Quiz 1" not in staff.get_student_page("ana").text
