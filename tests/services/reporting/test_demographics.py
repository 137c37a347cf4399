from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.tables.courses import learners
from forewarn.db.tables.demographics import demographic_groups
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, populate_course
from tests.support.site_report import create_course


@pytest.fixture
def import_groups(forewarn, tmp_path):
    def import_text(text, *options, fails=False):
        (file := tmp_path / "groups.csv").write_text(text, encoding="utf-8")
        return forewarn("groups", "import", file, *options, fails=fails)

    return import_text


@pytest.fixture
def load_groups(database):
    create_course(database, "bio1", ["7", "8", "9"], lambda _: [1])
    query = sa.select(learners.c.key, *demographic_groups.c["attribute", "value"]).join(demographic_groups)
    return lambda: database.run_read(lambda connection: sorted(map(tuple, connection.execute(query))))


def test_import_replaces_and_delete_removes(load_groups, import_groups, forewarn):
    result = import_groups("learner,name,Gender,First gen\n7,Al,F,yes\n8,Bo,f ,-\n9,Cy,F,\n404,Di,M,no\n")
    assert "match no student who is analysed: 1 (row 5)" in result.stderr
    expected = [("7", "First gen", "yes"), *((key, "Gender", "F") for key in "789")]
    assert load_groups() == expected
    import_groups("email,age\n8@UNI.example,18-20\n", "--dry-run")
    assert load_groups() == expected
    import_groups("email,age\n8@UNI.example,18-20\n")
    assert load_groups() == [("8", "age", "18-20")]
    forewarn("groups", "delete", "--yes")
    assert load_groups() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gender\nF\n", "no header row with a column learner"),
        ("learner,name\n7,Al\n", "has no groups"),
        ("learner,gender\n404,F\n", "No row of"),
        ("learner,email,gender\n7,8@uni.example,F\n", "No row of"),
        ("Student number,gender\n7,F\n8,F\n7.0,M\n", "rows 2 and 4: one student has two values of gender"),
        ("learner,gender,gender\n7,F,M\n", "has the column 'gender' twice"),
    ],
)
@sqlite_only
def test_a_bad_file_changes_nothing(load_groups, import_groups, text, message):
    import_groups("learner,age\n7,18\n")
    assert message in import_groups(text, fails=True).stderr
    assert load_groups() == [("7", "age", "18")]


@sqlite_only
def test_a_column_of_unique_values_is_not_stored(load_groups, import_groups):
    rows = "".join(f"{index},2001-01-{index:02},F\n" for index in range(1, 31))
    assert "'born' was left out" in import_groups(f"learner,born,gender\n{rows}").stderr
    assert {attribute for _, attribute, _ in load_groups()} == {"gender"}


@sqlite_only
def test_retention_counts_from_the_import(load_groups, import_groups, forewarn, database):
    import_groups("learner,age\n7,18\n")
    forewarn("retention", "set", "groups", 30)
    for age_days, expected_count in ((29, 1), (31, 0)):
        with database.begin_write() as connection:
            connection.execute(demographic_groups.update().values(imported_at=datetime.now(UTC) - timedelta(age_days)))
        forewarn("retention", "purge", "--yes")
        assert len(load_groups()) == expected_count


@sqlite_only
def test_scoring_exports_and_staff_pages_never_query_the_groups(app, forewarn, import_groups, tmp_path):
    course_driver = CourseDriver(app)
    populate_course(course_driver)
    forewarn("run")
    risks = forewarn("export", "risks", "--course", "stat101").stdout
    import_groups("learner,zodiac\nana,Capricorn\nben,Capricorn\n")
    statements = []

    def record_statement(_connection, _cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", record_statement)
    try:
        forewarn("run")
        assert forewarn("export", "risks", "--course", "stat101").stdout == risks
        forewarn("export", "course", "stat101", tmp_path / "folder")
        staff = course_driver.open_staff_session()
        pages = [*map(staff.get, ("", "students", "students.csv", "class")), staff.get_student_page("ana")]
        assert not any("Capricorn" in page.response.text for page in pages)
        assert not any(demographic_groups.name in statement for statement in statements)
        forewarn("report")
        assert any(demographic_groups.name in statement for statement in statements)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement)
