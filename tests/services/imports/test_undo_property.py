"""Any sequence of imports and undos equals importing only the files that were not undone."""

import itertools

import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.records import load_part
from forewarn.db.imports.entries import ImportSource
from forewarn.files.datetimes import DateHints
from forewarn.records import SCHEMAS
from forewarn.services.imports.course_folder import import_course_folders
from forewarn.services.imports.entries import list_imports
from forewarn.services.imports.preview import ImportOptions
from forewarn.services.imports.undo import commit_undo, preview_undo
from forewarn.services.imports.upload import commit_import, preview_import
from tests.support.courses import write_course
from tests.support.lms import sqlite_only

# Every roster has these, because an undo does not repeat the matching of later files.
MEMBERS = ("a", "b", "c")
COURSE_NUMBERS = itertools.count()


def build_subsets(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


def build_table(header, rows):
    return "\n".join([header, *rows]) + "\n"


@st.composite
def build_imports(draw, kind):
    """Draws (kind, text, options)."""
    members, options = draw(build_subsets(MEMBERS)), {"replace": draw(st.sampled_from([False, False, True]))}
    if kind in ("roster", "course"):
        header = "learner,section" if kind == "course" or draw(st.booleans()) else "ID number,Groups"
        keys = [*MEMBERS, *draw(st.lists(st.sampled_from("wxyz"), unique=True))]
        return kind, build_table(header, [f"{key},{draw(st.sampled_from(['', 'A', 'B']))}" for key in keys]), {}
    if kind == "outcomes":
        return kind, build_table("learner,grade", [f"{key},{draw(st.integers(39, 41))}" for key in members]), options
    if kind == "log":
        days = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
        rows = [f"{key},book,OPEN,2027-02-0{day} 10:00:00" for key in members for day in days]
        hints = DateHints(zone=draw(st.sampled_from([None, "Asia/Tokyo"])))
        return kind, build_table("userid,contentsid,operationname,eventtime", rows), options | {"date_hints": hints}
    titles, cells = draw(build_subsets("PQ")), st.sampled_from(["-", "3", "7"])
    rows = [",".join([key, *(draw(cells) for _ in titles)]) for key in members]
    options["maxima"] = {title: draw(st.sampled_from(["10", "20"])) for title in titles}
    options["due"] = {title: f"2026-12-0{draw(st.integers(1, 2))}" for title in titles}
    return kind, build_table(",".join(["ID number", *(f"{title} (Real)" for title in titles)]), rows), options


@st.composite
def build_histories(draw):
    """Draws imports, mostly of one kind so that they interact, and the indexes of the imports to undo after each."""
    kinds = draw(st.sampled_from([["roster", "roster", "course"], ["log"], ["gradebook"], ["outcomes", "course"]]))
    kinds = st.sampled_from([*kinds * 5, "roster", "log", "gradebook", "outcomes"])
    imports = draw(st.lists(kinds.flatmap(build_imports), min_size=3, max_size=5))
    indexes = draw(st.lists(st.integers(0, len(imports) - 1), min_size=1, max_size=3, unique=True))
    undo_times = {index: draw(st.integers(index, len(imports) - 1)) for index in indexes}
    return imports, undo_times


def import_file(database, directory, key, kind, text, options):
    if kind == "course":
        course_settings = {"key": key, "pass_mark": len(text) % 100}
        import_course_folders(database, [write_course(directory, course_settings, roster=text)], DateHints(), "admin")
        return list_imports(database, key, 1)[0].id
    (path := directory.with_suffix(".csv")).write_text(text, encoding="utf-8")
    preview = preview_import(database, kind, path, key, ImportOptions(**options))
    return commit_import(database, preview, ImportSource(kind, path.name, "admin"))


def run_history(database, directory, imports, undo_times):
    """Returns the pass mark and the stored rows of a new course."""
    key, import_ids = f"course-{next(COURSE_NUMBERS)}", []
    events = build_table("learner,time,action", [f"{member},2027-02-01,VIEW" for member in MEMBERS])
    first_folder = write_course(
        directory / "first", {"key": key}, roster=build_table("learner", MEMBERS), events=events
    )
    import_course_folders(database, [first_folder], DateHints(), "admin")
    for time, arguments in enumerate(imports):
        import_ids.append(import_file(database, directory / "next", key, *arguments))
        for index in (index for index, undo_time in undo_times.items() if undo_time == time):
            commit_undo(database, preview_undo(database, import_ids[index]), "admin")
    course = database.run_read(get_course_by_key, key)
    parts = {part: database.run_read(load_part, course, part) for part in SCHEMAS}
    parts["roster"] = parts["roster"].with_columns(pl.col("left").is_null())  # the time is that of the import
    return course.settings.pass_mark, {part: rows.rows() for part, rows in parts.items()}


@sqlite_only
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(build_histories())
def test_undoing_imports_equals_never_making_them(database, tmp_path, history):
    imports, undo_times = history
    remaining = [arguments for index, arguments in enumerate(imports) if index not in undo_times]
    assert run_history(database, tmp_path, imports, undo_times) == run_history(database, tmp_path, remaining, {})
