"""Which learners are one person, through the files, syncs and commands that change it."""

import random
import re
import uuid
from datetime import date

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from forewarn.course import Course
from forewarn.db.courses.catalog import find_course, get_course_by_key, save_course
from forewarn.db.courses.lms_people import LmsStudent, replace_lms_students
from forewarn.db.persons.names import NameRelation, compare_names
from forewarn.db.persons.refresh import rebuild_persons
from forewarn.db.persons.search import resolve_identifiers
from forewarn.db.privacy.restrictions import list_restricted_learners
from forewarn.db.tables.courses import learners
from forewarn.db.tables.persons import learner_identifiers, persons
from tests.support.console import extract_main_text
from tests.support.courses import LMS_URL, write_course
from tests.support.lms import sqlite_only

OTHER_URL = "https://other.example"
REALMS = {"lms": LMS_URL, "lms2": LMS_URL, "other": OTHER_URL}  # by course key; the other courses are imported
ANA = "ana,Ana Silva,ana@uni.example"


class Site:
    def __init__(self, forewarn, database, directory):
        self.forewarn, self.database, self.directory = forewarn, database, directory

    def import_roster(self, course_key, *rows, homes=(), numbers=None, **files):
        """Each of `rows` is `learner,name,email`. `numbers` are stored as an LMS sync stores them."""
        if course_key in REALMS:
            with self.database.begin_write() as connection:
                if not find_course(connection, course_key):
                    course = Course(key=course_key, start=date(2027, 2, 1), end=date(2027, 5, 28))
                    save_course(connection, course, REALMS[course_key])
        settings = {"key": course_key, "account_homes": list(homes), "activities": []}
        roster = "\n".join(["learner,name,email", *rows])
        directory = write_course(self.directory / uuid.uuid4().hex, settings, roster=roster, **files)
        self.forewarn("import", "course", directory)
        if numbers is not None:
            students = {key: LmsStudent(key, number, None, True) for key, number in numbers.items()}
            with self.database.begin_write() as connection:
                replace_lms_students(connection, get_course_by_key(connection, course_key), students)

    def undo_last_import(self):
        with self.database.begin_read() as connection:
            import_id = connection.scalar(sa.text("SELECT max(id) FROM imports WHERE undone_at IS NULL"))
        self.forewarn("import", "undo", import_id)

    def list_joins(self):
        """Return the keys of each person who has several, and check that `persons` has exactly the ids in use."""
        keys = {}
        with self.database.begin_read() as connection:
            for learner in connection.execute(sa.select(learners).where(learners.c.realm != "erased")):
                keys.setdefault(learner.person_id, []).append(learner.key)
            assert set(connection.scalars(sa.select(persons.c.id))) == keys.keys()
        return sorted(" ".join(sorted(group)) for group in keys.values() if len(group) > 1)

    def list_restricted_keys(self):
        return sorted(row.key for row in self.database.run_read(list_restricted_learners))


@pytest.fixture
def site(forewarn, database, tmp_path):
    return Site(forewarn, database, tmp_path)


@sqlite_only
@pytest.mark.parametrize(
    ("imported_rows", "lms_rows", "expected"),
    [
        ([ANA], ["6,SILVA Ána,Ana@Uni.example"], ["6 ana"]),
        ([ANA], ["6,,ana@uni.example"], ["6 ana"]),
        ([ANA], ["6,Ben Silva,ana@uni.example"], []),
        ([ANA], ["6,Ana Silva,ana.silva@uni.example"], []),
        ([ANA, "twin,,ana@uni.example"], ["6,,ana@uni.example"], []),
        (["ana,,NoEmail@uni.example"], ["6,,noemail@uni.example"], []),
        (["6,Ana Silva,"], ["6,Ana Silva,"], []),
    ],
)
def test_only_an_address_that_one_student_can_have_joins_realms(site, imported_rows, lms_rows, expected):
    site.import_roster("sis", *imported_rows)
    site.import_roster("lms", *lms_rows, homes=[LMS_URL])
    assert site.list_joins() == expected


@sqlite_only
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("sis", "S1,Ana Silva,", None), ("lms", "6,Ana Silva,", "S1"), ["6 S1"]),
        (("sis", "S1,Ben Cho,", None), ("lms", "6,Ana Silva,", "S1"), []),
        (("sis", "S1,,", None), ("lms", "6,Ana Silva,", "S1"), []),
        (("lms2", "7,Ana Silva,", "S1"), ("lms", "6,Ana Silva,", "S1"), ["6 7"]),
        (("lms2", "7,Ben Cho,", "S1"), ("lms", "6,Ana Silva,", "S1"), []),
        (("lms2", "7,Ana Silva,", "000"), ("lms", "6,Ana Silva,", "000"), []),
        (("lms2", "7,Ana Silva,", " "), ("lms", "6,Ana Silva,", " "), []),
        (("other", "7,Ana Silva,", "S1"), ("lms", "6,Ana Silva,", "S1"), []),
    ],
)
def test_a_student_number_joins_only_equal_names_at_one_institution(site, first, second, expected):
    for course_key, row, number in (first, second):
        site.import_roster(course_key, row, numbers={row.partition(",")[0]: number} if number else None)
    assert site.list_joins() == expected


def test_an_account_home_joins_keys_until_it_is_removed(site, forewarn):
    site.import_roster("lms", "6,Ana Silva,", "7,Ben Cho,", "8,Eve Ito,", homes=[LMS_URL])
    rows = ("6,Ana M. Silva,", "7,Dev Rao,")
    site.import_roster("sis", *rows, events="learner,time,action\n8,2027-02-02 10:00,viewed\n")
    assert site.list_joins() == []
    site.import_roster("sis", *rows, homes=[LMS_URL])
    assert site.list_joins() == ["6 6", "8 8"]
    site.undo_last_import()
    assert site.list_joins() == []


def test_a_link_joins_until_it_is_removed(site, forewarn, database):
    site.import_roster("lms", "6,Bill Ng,", homes=[LMS_URL])
    site.import_roster("sis", "wng,William Wu,")
    with database.begin_write() as connection:
        connection.execute(sa.text("INSERT INTO identities (home, name) VALUES (:home, '6')"), {"home": LMS_URL})
    forewarn("student", "no-contact", "6")
    forewarn("course", "link-actor", "sis", LMS_URL, "6", "wng")
    assert (site.list_joins(), site.list_restricted_keys()) == (["6 wng"], ["6", "wng"])
    forewarn("course", "unlink-actor", LMS_URL, "6")
    assert (site.list_joins(), site.list_restricted_keys()) == ([], ["6"])


@sqlite_only
@pytest.mark.parametrize("repair", ["undo", "correct"])
@pytest.mark.parametrize(
    ("course_key", "correct_rows", "wrong_rows"),
    [
        ("sis", ["ana,,ana@uni.example", "ben,,ben@uni.example"], ["ben,,ana@uni.example"]),
        ("sis", ["ana,,ana@uni.example"], ["ben,,ana@uni.example"]),
        ("lms", ["ben,,ben@uni.example"], ["ben,,ana@uni.example"]),
    ],
)
def test_a_wrong_join_and_its_restriction_end_with_the_file(
    site, forewarn, repair, course_key, correct_rows, wrong_rows
):
    site.import_roster("sis", "ana,,ana@uni.example")
    site.import_roster(course_key, *correct_rows)
    forewarn("student", "exclude", "ana")
    site.import_roster(course_key, *wrong_rows)
    assert (site.list_joins(), site.list_restricted_keys()) == (["ana ben"], ["ana", "ben"])
    if repair == "undo":
        site.undo_last_import()
    else:
        site.import_roster(course_key, *correct_rows)
    assert (site.list_joins(), site.list_restricted_keys()) == ([], ["ana"])
    forewarn("student", "erase", "ana", "--yes")
    assert "included" in forewarn("student", "show", "ben").stdout


def test_undoing_a_file_removes_the_join_of_a_key_that_only_it_listed(site):
    site.import_roster("sis", "ana,,ana@uni.example")
    site.import_roster("lms", "6,,ben@uni.example")
    site.import_roster("lms", "6,,ben@uni.example", "7,,ana@uni.example")
    assert site.list_joins() == ["7 ana"]
    site.undo_last_import()
    assert site.list_joins() == []


@sqlite_only
def test_an_address_passes_to_a_new_key_but_not_to_a_new_student(site):
    site.import_roster("sis", ANA, "ben,Ben Cho,desk@uni.example")
    site.import_roster("sis", ANA.replace("ana,", "a-1,"), "dev,Dev Rao,desk@uni.example")
    assert site.list_joins() == ["a-1 ana"]


@sqlite_only
def test_a_successor_keeps_a_restriction_when_its_address_changes(site, forewarn):
    site.import_roster("sis", ANA)
    forewarn("student", "no-contact", "ana")
    site.import_roster("sis", "a-1,Ana Silva,ana@uni.example")
    site.import_roster("sis", "a-1,Ana Silva,silva@uni.example")
    assert site.list_restricted_keys() == ["a-1", "ana"]


@sqlite_only
def test_lifting_one_restriction_of_a_split_person_leaves_the_other(site, forewarn):
    site.import_roster("sis", "ana,,ana@uni.example")
    site.import_roster("lms", "ben,,ana@uni.example")
    forewarn("student", "exclude", "ana")
    site.import_roster("lms", "ben,,ben@uni.example")
    forewarn("student", "include", "ben")
    site.import_roster("sis2", "ana,,ana@uni.example")
    assert site.list_restricted_keys() == ["ana"]


def test_every_request_covers_an_enrolment_that_appears_later(site, forewarn, console):
    site.import_roster("sis", "S1,Ana Silva,", "S2,Ben Cho,family@uni.example")
    forewarn("student", "exclude", "S1")
    site.import_roster("lms", "6,Ana Silva,family@uni.example", numbers={"6": "S1"})
    assert site.list_restricted_keys() == ["6", "S1"]
    output = re.sub(" +", " ", forewarn("student", "show", "6").stdout)
    for text in ("Student number S1", "Key S1 (realm imported)", "Course lms", "Course sis", "Not joined S2"):
        assert text in output
    page_text = extract_main_text(console.submit_form("/admin/students", "Find", text="S1"))
    assert "Student number S1" in page_text
    assert "Not joined S2" in page_text
    forewarn("student", "erase", "S1", "--yes")
    assert "was erased" in forewarn("student", "show", "6", fails=True).output
    assert "Ben Cho" in forewarn("student", "show", "family@uni.example").stdout


def test_identifiers_of_a_file_resolve_to_persons(site, database):
    site.import_roster("sis", ANA, "6,Ben Cho,none@uni.example")
    site.import_roster("lms", "6,Ana Silva,ana@uni.example", numbers={"6": "S1"})
    values = [" S1 ", "ANA@uni.example", "ana", "6", "none@uni.example", "", "unknown"]
    matches = database.run_read(resolve_identifiers, values)
    assert [len(matches[value]) for value in values] == [1, 1, 1, 2, 0, 0, 0]
    assert len({matches[value][0].person_id for value in values[:3]}) == 1
    (match,) = database.run_read(resolve_identifiers, ["6"], ["number"])["6"]
    assert match.learner.realm == ""


@sqlite_only
def test_incremental_updates_equal_a_rebuild(site, database):
    def load_state():
        with database.begin_read() as connection:
            return [set(connection.execute(sa.select(table))) for table in (learners, persons, learner_identifiers)]

    generator = random.Random(3)
    for _ in range(25):
        keys = generator.sample("abcd", generator.randint(1, 3))
        rows = [f"{key},{generator.choice(['', 'Ana', 'Ben'])},{generator.choice('abcdef')}@u.example" for key in keys]
        homes = [LMS_URL] if generator.random() < 0.3 else []
        site.import_roster(generator.choice(["sis", "sis2", "lms", "other"]), *rows, homes=homes)
        expected = load_state()
        with database.begin_write() as connection:
            connection.execute(sa.delete(learner_identifiers))
            rebuild_persons(connection)
        assert load_state() == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("O'Neil, Zoë", "zoe oneil", NameRelation.EQUAL),
        ("山田 太郎", "山田太郎", NameRelation.EQUAL),
        ("山田 太郎", "Taro Yamada", NameRelation.UNKNOWN),
        ("Z. O'Neil", "Zoë O'Neil", NameRelation.UNKNOWN),
        ("-", "Zoë", NameRelation.UNKNOWN),
        ("Student 1", "Student 12", NameRelation.DIFFERENT),
        ("Dan Cho", "Daniela Cho", NameRelation.DIFFERENT),
        ("Amy", "May", NameRelation.DISJOINT),
    ],
)
def test_names_are_compared_by_their_words(first, second, expected):
    assert compare_names([first], [second]) == expected


@given(st.text(max_size=12), st.text(max_size=12))
def test_the_name_relation_is_symmetric_and_no_name_contradicts_itself(first, second):
    assert compare_names([first], [second]) == compare_names([second], [first])
    assert compare_names([first], [first]) >= NameRelation.UNKNOWN
