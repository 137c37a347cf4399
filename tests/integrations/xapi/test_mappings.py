import json

import pytest

from tests.integrations.xapi.test_moodle import SAMPLE_SITE_URL
from tests.support.paths import REPOSITORY_ROOT
from tests.support.statements import (
    MOODLE_SAMPLE,
    build_activity,
    build_score_result,
    build_statement,
    compute_percent_scores,
)

EXAMPLE_MAPPINGS_PATH = REPOSITORY_ROOT / "config" / "mappings.toml"


def test_reread_applies_the_example_mappings_to_stored_statements(lms, monkeypatch):
    extension_prefix, report_iri = "https://reader.example/extensions/", "https://lab.example/reports/1"
    slide = build_activity(
        "urn:book",
        extensions={
            f"{extension_prefix}operation": "ADD MEMO",
            f"{extension_prefix}slide": 4,
            f"{extension_prefix}material": "m1",
        },
    )
    lms.post_statements(
        build_statement(target=slide, context={"extensions": {f"{extension_prefix}course": "2"}}),
        build_statement("https://player.example/verbs/heartbeat"),
        build_statement("https://lab.example/verbs/delivered", report_iri),
        build_statement("https://lab.example/verbs/delivered", "https://lab.example/orders/1"),
    )
    assert lms.export_event_rows("action") == [("HEARTBEAT",), ("DELIVERED",), ("DELIVERED",)]
    monkeypatch.setenv("FOREWARN_MAPPINGS", str(EXAMPLE_MAPPINGS_PATH))
    assert "4" in lms.forewarn("source", "reread").stderr
    expected = [("ADD_MEMO", "reading", "4"), ("SUBMIT", "homework", ""), ("DELIVERED", "other", "")]
    assert lms.export_event_rows("action", "kind", "page") == expected
    assert [row["assessment"] for row in lms.export_datasets()["scores"]] == [report_iri]


def test_a_rule_can_make_an_exam_the_final_grade(lms, monkeypatch, tmp_path):
    lms.post_statements(build_statement("completed", "urn:exam", result=build_score_result(3, 4)))
    assert compute_percent_scores(lms.export_datasets()) == [("6", "urn:exam", 75)]
    (tmp_path / "own.toml").write_text('[[rules]]\nobject_prefix = "urn:exam"\nmeaning = "outcome"')
    monkeypatch.setenv("FOREWARN_MAPPINGS", str(tmp_path / "own.toml"))
    lms.forewarn("source", "reread")
    datasets = lms.export_datasets()
    assert (datasets["scores"], datasets["events"], float(datasets["outcomes"][0]["grade"])) == ([], [], 75)


def test_reread_without_mappings_changes_nothing(receiver):
    receiver.add_course({"activities": [f"{SAMPLE_SITE_URL}/course/view.php?id=2"], "account_homes": [SAMPLE_SITE_URL]})
    receiver.post_statements(*json.loads(MOODLE_SAMPLE.read_text()))
    before = receiver.export_datasets()
    receiver.forewarn("source", "reread")
    assert receiver.export_datasets() == before
    assert before["scores"]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_an_invalid_mapping_is_reported_with_the_cause(forewarn, monkeypatch, tmp_path):
    monkeypatch.setenv("FOREWARN_MAPPINGS", str(tmp_path / "own.toml"))
    for rule, cause in (('meaning = "nothing"', "needs `verb`"), ('verb = "v"\nkind = "film"', "`kind` is not one")):
        (tmp_path / "own.toml").write_text(f"[[rules]]\n{rule}")
        assert cause in forewarn("source", "reread", fails=True).stderr
