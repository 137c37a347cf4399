"""Persons after a sync with either dialect of the test LMS."""

import re

import pytest
from click.testing import CliRunner

from forewarn.cli.main import main
from tests.support.courses import write_course
from tests.support.lms import run_lms, sqlite_only
from tests.support.lms_campus import build_course, list_selection_options


@sqlite_only
@pytest.mark.usefixtures("cached_keys")
@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_a_sync_joins_an_imported_student_by_number_and_applies_their_restriction(app, forewarn, tmp_path, kind):
    roster = "learner,name\nN00011,Student 11\nN00012,Dev Rao\n"
    forewarn("import", "course", write_course(tmp_path / "sis", {"account_homes": []}, roster=roster))
    for key in ("N00011", "N00012"):
        forewarn("student", "no-contact", key)
    with run_lms(app, kind) as site:
        site.lms.courses.append(build_course(2))
        arguments = ["lms", "connect", site.lms.url, "--kind", kind]
        assert CliRunner().invoke(main, arguments, input=site.lms.api_token).exit_code == 0
        forewarn("lms", "select", site.lms.url, *list_selection_options(kind))
        forewarn("lms", "sync")
    joined, separate = (re.sub(" +", " ", forewarn("student", "show", key).stdout) for key in ("11", "12"))
    for text in ("Student number N00011", "Course stat101", f"Course {kind}-2", "Contact none"):
        assert text in joined
    assert "Not joined N00012" in separate
    assert "Contact allowed" in separate
