"""Persons after a sync through Names and Roles."""

import re

from forewarn.demo.lms import Person
from forewarn.services.sync.roster import sync_due_rosters
from tests.support.courses import write_course
from tests.support.lms import TEACHER, sqlite_only


@sqlite_only
def test_a_sync_joins_an_imported_student_by_address_and_applies_their_restriction(
    site, forewarn, settings, database, tmp_path
):
    roster = "learner,name,email\nS1,Juergen Mueller,jm@uni.example\nS2,Ben Cho,family@uni.example\n"
    forewarn("import", "course", write_course(tmp_path / "sis", {"account_homes": []}, roster=roster))
    for key in ("S1", "S2"):
        forewarn("student", "no-contact", key)
    people = [
        Person("101", "Jürgen Müller", email="JM@uni.example"),
        Person("102", "Eve Cho", email="family@uni.example"),
    ]
    site.add_course("3", [TEACHER, *people])
    site.launch("3", TEACHER)
    sync_due_rosters(settings, database)
    joined, sibling = (
        re.sub(" +", " ", forewarn("student", "show", site.lms.get_user_id(id_)).stdout) for id_ in ("101", "102")
    )
    for text in ("Key S1 (realm imported)", f"Course {site.lms.kind}-3", "Contact none"):
        assert text in joined
    for text in ("Not joined S2", "Contact allowed"):
        assert text in sibling
