"""One student whose name is spelled differently in the LMS and in a file."""

import pytest

from tests.db.persons.test_persons import Site
from tests.support.console import extract_main_text
from tests.support.courses import LMS_URL
from tests.support.lms import sqlite_only

pytestmark = sqlite_only

WARNING = f"Not included: 6 (realm {LMS_URL})."


@pytest.fixture
def site(forewarn, database, tmp_path):
    return Site(forewarn, database, tmp_path)


@pytest.fixture
def renamed_site(site):
    """A married name cannot be told from the name of a sibling who uses the same address."""
    site.import_roster("sis", "S1,Ana Silva,ana@uni.example", "S2,Ben Cho,ben@uni.example")
    site.import_roster("lms", "6,Ana Costa,ana@uni.example")
    return site


def test_an_address_joins_the_spellings_of_one_name(site):
    names = [
        ("Jürgen Müller", "Juergen Mueller"),
        ("Søren Ågård", "Soeren Aagaard"),
        ("Søren Ågård", "Soren Agard"),
        ("Łukasz Wałęsa", "WALESA Lukasz"),
        ("Đặng Thị Hà", "Ha Dang"),
        ("Iş\u0131l Y\u0131ld\u0131z", "Isil Yildiz"),
        ("Li Xiaoming", "Xiao-Ming Li"),
        ("山田太郎", "太郎 山田"),
        ("Ana Maria Silva", "Ana Silva"),
        ("Ana Silva-Costa", "Ana Silva"),
    ]
    rows = [*names, ("Li Xue", "Li Xu"), ("Daniel Cho", "Daniela Cho")]
    for column, course_key in enumerate(("sis", "lms")):
        site.import_roster(course_key, *(f"k{index},{row[column]},{index}@u.example" for index, row in enumerate(rows)))
    assert site.list_joins() == [f"k{index} k{index}" for index in range(len(names))]


def test_each_command_names_the_key_that_it_leaves_out(renamed_site, forewarn, tmp_path):
    for command, *arguments in (["export", tmp_path / "s.json"], ["exclude"], ["no-contact"], ["erase", "--yes"]):
        assert WARNING in forewarn("student", command, "S1", *arguments).output
        assert "Not included" not in forewarn("student", command, "S2", *arguments).output
    assert "ana@uni.example" in forewarn("student", "show", "6").stdout
    forewarn("student", "erase", "6", "--yes")
    assert "was erased" in forewarn("student", "show", "ana@uni.example", fails=True).output


def test_the_console_names_the_key_that_a_request_leaves_out(renamed_site, console):
    path = console.submit_form("/admin/students", "Find", text="S1").request.path
    assert WARNING in extract_main_text(console.submit_form(path, "Stop contact"))
    assert WARNING in extract_main_text(console.submit_form(path, "Erase this student", confirmation="erase"))
