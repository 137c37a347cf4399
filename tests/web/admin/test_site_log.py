import io
import os

import pytest

from forewarn.errors import ForewarnError
from forewarn.services.imports import child_process
from forewarn.settings import load_settings
from forewarn.web.admin import site_log, uploads
from tests.support.console import ConsoleClient, extract_main_text, extract_table_rows
from tests.support.courses import export_course_rows
from tests.support.lms import sqlite_only
from tests.support.site_logs import SiteLogBuilder, create_site_courses

COHORT = (11, 12, 13)


@pytest.fixture
def console(app, forewarn, tmp_path):
    create_site_courses(forewarn, tmp_path, {7: COHORT, 8: COHORT})
    return ConsoleClient(app)


def upload_log(console, path="/admin/imports/site-log", course_ids=(7, 8, 99)):
    log = SiteLogBuilder()
    for course_id in course_ids:
        log.visit_quiz(COHORT, course_id, course_id * 10)
    return console.post(path, kind="log", file=(io.BytesIO(log.format_csv().encode()), "site.csv"))


def test_a_site_log_is_previewed_for_each_course_and_then_imported(console, forewarn, tmp_path):
    preview = upload_log(console)
    assert [row[:24] for row in extract_table_rows(preview)] == ["c7 6 3 Events: 6 added. ", "c8 6 3 Events: 6 added. "]
    assert "not in Forewarn: 6 (course 99: 6)" in extract_main_text(preview)
    assert export_course_rows(forewarn, tmp_path / "out", "c8")["events"] == []
    assert "Recorded as imports 3-4" in extract_main_text(console.submit_form(preview, "Import"))
    assert len(export_course_rows(forewarn, tmp_path / "out", "c8")["events"]) == 6
    assert console.get(preview.request.url).status_code == 404


@sqlite_only
@pytest.mark.parametrize(("module", "limit_name"), [(site_log, "MAX_COURSE_COUNT"), (uploads, "MAX_UPLOAD_ROW_COUNT")])
def test_a_log_that_is_too_large_is_refused_with_the_command(console, monkeypatch, module, limit_name):
    monkeypatch.setattr(module, limit_name, 1)
    assert "the console takes 1: run forewarn import site-log FILE" in extract_main_text(upload_log(console))


@sqlite_only
def test_a_large_upload_is_imported_by_a_child_process(console, forewarn, tmp_path, monkeypatch):
    preview = upload_log(console, "/admin/courses/1/upload/", [7])
    monkeypatch.setattr(child_process, "MAX_IN_PROCESS_BYTES", 0)
    monkeypatch.setattr("forewarn.services.imports.review.preview_import", None)  # affects only this process
    assert "Recorded as import 3" in extract_main_text(console.submit_form(preview, "Import"))
    assert len(export_course_rows(forewarn, tmp_path / "out", "c7")["events"]) == 6


class ExitOnUnpickling:
    def __reduce__(self):
        return os._exit, (1,)


@sqlite_only
def test_a_child_process_that_dies_is_reported(database, tmp_path):
    with pytest.raises(ForewarnError, match="ran out of memory or was stopped"):
        child_process.run_import_task(print, load_settings(), database, tmp_path / "a.xlsx", ExitOnUnpickling())
