"""A reason, the student's page and the draft message agree, on randomly generated courses."""

import random
import re
from collections import Counter
from gettext import NullTranslations

import polars as pl
import pytest

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.risk.reason_registry import STUDENT_REASON_TYPES
from forewarn.analytics.risk.snapshot import build_feature_snapshot
from forewarn.analytics.types import Reason
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.records import load_records
from forewarn.records import LMS_STATUSES, SCHEMAS
from tests.support.panel import build_roster, extract_text, get_relative_date, get_relative_noon

LEARNERS = [f"s{index:02}" for index in range(14)]


def generate_datasets(seed):
    """Odd seeds have an LMS's verdicts. Every third seed has no due dates."""
    generator = random.Random(seed)

    def draw(probability, value):
        return value if generator.random() < probability else None

    assessments = [
        {
            "assessment": f"a{index}",
            "title": f"Task {index}",
            "due": draw(0.8 * bool(seed % 3), get_relative_noon(4 * index - 28)),
            "weight": generator.choice([0.5, 1, 2, 5]),
            "max": 100,
            "optional": generator.random() < 0.15,
        }
        for index in range(9)
    ]
    scores, events = [], []
    for learner in LEARNERS:
        diligence = generator.choice([0.2, 0.6, 0.95, 0.95, 0.95])
        for index in range(9):
            key, day = {"learner": learner, "assessment": f"a{index}"}, 4 * index - 28
            if generator.random() < diligence:
                time = get_relative_noon(day - generator.randrange(3))
                events.append({"learner": learner, "time": time, "action": "VIEW", "item": f"Page {index}"})
            rows = [
                key | {"submitted": get_relative_noon(day + generator.randint(-3, 1))}
                for _ in range(generator.choice([1, 1, 2]) * (generator.random() < diligence))
            ]
            rows = [row | {"score": draw(0.85, round(generator.random() * diligence * 100))} for row in rows]
            last_row = key | {
                "excused": generator.random() < 0.04,
                "due": draw(0.08, get_relative_noon(day + generator.randint(-2, 20))),
            }
            if seed % 2:
                last_row["is_assigned"] = generator.random() < 0.9
                last_row["lms_status"] = draw(0.2, generator.choice(LMS_STATUSES))
                last_row["learner_weight"] = draw(0.3, generator.choice([1, 4]))
            scores += [*rows, last_row]
            if generator.random() < 0.1:
                scores.append(key | {"graded": get_relative_noon(day + 3), "score": generator.choice([0, 0, 35])})
    joined = [draw(0.2, get_relative_noon(-generator.randint(5, 34))) for _ in LEARNERS]
    rows_by_dataset = {"assessments": assessments, "scores": scores, "events": events}
    datasets = {name: pl.DataFrame(rows, SCHEMAS[name]) for name, rows in rows_by_dataset.items()}
    return datasets | {"roster": build_roster({key: key.upper() for key in LEARNERS}, joined=joined)}


def read_score_rows(page):
    """(title, result, weight) of each row of the page's score tables."""
    rows = [[extract_text(cell) for cell in row.select("th, td")] for row in page.soup.select("#scores tbody tr")]
    return [(title, result, weight) for title, _, result, weight, _ in rows]


def assert_reason_matches_page(text, page):
    """Returns the name of the claim in `text` that was checked, or None."""
    rows = read_score_rows(page)
    missing_titles = [title for title, result, _ in rows if result.startswith("Missing")]
    if match := re.match(r"Has missed (\d+) assessments, most recently (.+)", text):
        assert (len(missing_titles), match[2] in missing_titles) == (int(match[1]), True)
        return "missed"
    if match := re.match(r"Has (?:not handed in|no mark for) (Task \d)", text):
        assert missing_titles == [match[1]]
        return "missed"
    if match := re.match(r"Averages (\d+%)", text):
        assert f"Average score {match[1]}" in page.text
        return "average"
    if match := re.match(r"Scored (\d+%) on (Task \d)", text):
        assert next(result for title, result, _ in rows if title == match[2]).startswith(match[1])
        return "score"
    if match := re.match(r"Was late with (\d+) of the (\d+)", text):
        results = [result for _, result, weight in rows if weight != "Optional"]
        assert sum(result.endswith("Late") for result in results) == int(match[1])
        assert sum(bool(re.match(r"\d|Not graded", result)) for result in results) >= int(match[2])
        return "late"
    if match := re.match(r"Has opened (\d+) of the (\d+)", text):
        assert len(page.select_texts("#materials li")) == int(match[2]) - int(match[1])
        return "materials"
    return None


def assert_average_matches_rows(page):
    counted = [
        (int(match[1]), float(weight))
        for _, result, weight in read_score_rows(page)
        if weight != "Optional" and (match := re.search(r"(\d+)%", result))
    ]
    if counted:
        average = sum(percent * weight for percent, weight in counted) / sum(weight for _, weight in counted)
        assert int(re.search(r"Average score (\d+)%", page.text)[1]) == pytest.approx(average, abs=0.51)
    else:
        assert "Average score No data" in page.text


def list_candidate_reasons(table, learner):
    """Every coursework reason that could be worded for `learner`, whether or not its rule would select it."""
    row = table.filter(learner=learner)
    conditions = {
        "missed_work": "missed_count",
        "low_scores": "graded_count",
        "low_last_score": "graded_count",
        "late_work": "late_count",
        "behind_materials": "core_items",
    }
    return [
        Reason(code, row.select(**STUDENT_REASON_TYPES[code].values).row(0, named=True))
        for code, column in conditions.items()
        if row[column].item()
    ]


@pytest.mark.parametrize("seed", range(6))
def test_reasons_page_and_draft_agree(room, forewarn, seed):
    room.update_datasets(**generate_datasets(seed))
    forewarn("run", "--course", room.key)
    with room.database.begin_read() as connection:
        records = load_records(connection, get_course_by_key(connection, room.key))
    table = build_feature_snapshot(records, get_relative_date(0)).table
    staff, displayed_claims = room.open_staff_session(), Counter()
    for learner in LEARNERS:
        page = staff.get_student_page(learner)
        displayed_claims.update(assert_reason_matches_page(text, page) for text in page.select_texts(".reasons strong"))
        for reason in list_candidate_reasons(table, learner):
            assert assert_reason_matches_page(format_reason(reason, NullTranslations()), page)
        assert_average_matches_rows(page)
        missing_titles = [title for title, result, _ in read_score_rows(page) if result.startswith("Missing")]
        assert len(missing_titles) == table.filter(learner=learner)["missed_count"].item()
        (draft,) = staff.get_compose_page(learner, topic="missed_work").select_texts("textarea")
        assert re.findall(r"Task \d", draft) == missing_titles
    assert displayed_claims.keys() - {None}
