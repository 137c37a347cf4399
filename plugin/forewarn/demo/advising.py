"""Gives the demo an advisor with a caseload and a referral, and turns on the student's own page."""

from collections.abc import Sequence

from forewarn.common.staff import Viewer
from forewarn.db.advising import advisors, caseloads
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.database import Database
from forewarn.db.outreach.class_list import Student, StudentFilter
from forewarn.demo.lms import Person
from forewarn.services.outreach.cases import update_cases
from forewarn.services.outreach.referrals import refer_student
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.services.student_page.settings import set_student_page_enabled

ADVISOR = Person("4", "Sample Advisor", "advisor", "advisor@sample.example")
REFERRAL_NOTE = "I have not been able to reach them, and I wonder whether it is the same in their other courses."


def set_up_advising(
    database: Database, lms_url: str, course: StoredCourse, instructor: Person, student_keys: Sequence[str]
) -> None:
    """`course` must have been scored. Its instructor refers one of `student_keys` who has stopped taking part."""
    with database.begin_write() as connection:
        advisor = advisors.save_advisor(connection, lms_url, ADVISOR.id, ADVISOR.id, ADVISOR.name, ADVISOR.email or "")
        learner_ids = find_learner_ids(connection, course.realm, student_keys).values()
        caseloads.add_import(connection, "demo", "caseloads.csv", [(advisor.id, id_) for id_ in learner_ids])
    with PanelSnapshot.open(database, Viewer(course_id=course.id, key=instructor.id, name=instructor.name)) as panel:
        students = panel.find_students(StudentFilter(keys=student_keys), Student)
        silent = [row for row in students if any(reason.code == "silent" for reason in row.reasons or ())]
        update_cases(
            panel, (silent or students)[:1], "demo", lambda editor: refer_student(editor, REFERRAL_NOTE, False)
        )
    set_student_page_enabled(database, True)
