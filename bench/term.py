"""The demo's course in its eleventh week. Its statements are page turns, homework attempts and tasks."""

import json
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from random import Random

import polars as pl

from bench.measuring import compare_sizes, measure_forewarn, run_forewarn
from forewarn.demo.students import generate_students
from forewarn.demo.syllabus import SampleOffering, build_chapters_frame
from forewarn.demo.term import TermSimulator
from forewarn.files.folder import write_course_folder
from forewarn.records import make_records


def measure_rows(directory, size):
    now, students = datetime.now(UTC), generate_students(Random(1), size)
    offering = SampleOffering("2", "This term", now.date() - timedelta(days=70), "https://lms.example")
    roster = pl.DataFrame({"learner": [student.key for student in students]})
    records = make_records(
        offering.course, roster=roster, items=build_chapters_frame(), assessments=offering.build_assessments_frame()
    )
    write_course_folder(records, directory / "course")
    run_forewarn("import", "course", directory / "course")
    simulators = [TermSimulator(offering, student) for student in students]
    for simulator in simulators:
        simulator.simulate_until(now)
    recorded = [statement for simulator in simulators for statement in simulator.recorder.statements]
    recorded.sort(key=itemgetter("timestamp"))
    (directory / "term.jsonl").write_text("\n".join(map(json.dumps, recorded)))
    yield "Statements", f"{len(recorded):,}"
    yield "`import statements`", measure_forewarn("import", "statements", directory / "term.jsonl", "--source", "lrs")
    yield "`run`", measure_forewarn("run")


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 100, "students")
