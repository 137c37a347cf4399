"""Checks the API against its OpenAPI document with generated requests."""

import hypothesis
import pytest
import schemathesis

from forewarn.analytics.types import Reason
from forewarn.common.api_access import API_RESOURCES
from tests.support.api import ApiClient
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver


@pytest.fixture
def schema(app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Schemathesis reads and writes files in the working directory
    return schemathesis.openapi.from_wsgi("/api/v1/openapi.json", app)


@sqlite_only
def test_the_document_is_valid_and_has_only_the_resources(schema):
    schema.validate()
    assert set(schema.raw_schema["paths"]) == {f"/api/v1/{resource}" for resource in API_RESOURCES}


def test_generated_requests_get_the_documented_responses(app, forewarn, room, schema):
    room.save_nightly_run(warning=Reason("no_data"), ana="high", ben="unknown")
    room.open_staff_session().get_student_page("ana").submit_form("Save", {"state": "met"})
    CourseDriver(app, "never scored")
    api, responses = ApiClient(app, forewarn, "--site", "--rate-limit", 10_000), set()
    for resource in API_RESOURCES:
        for mode in schemathesis.GenerationMode:

            @hypothesis.settings(max_examples=20, suppress_health_check=list(hypothesis.HealthCheck))
            @hypothesis.given(schema[f"/api/v1/{resource}"]["GET"].as_strategy(generation_mode=mode))
            def check_case(case):
                responses.add((case.path, case.call_and_validate(headers=api.headers).status_code))

            check_case()
    assert responses >= {(f"/api/v1/{resource}", status) for resource in API_RESOURCES for status in (200, 400)}
