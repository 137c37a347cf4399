"""A simulated Moodle site: course folders that contain only rosters, and statements based on a real site's."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bench.measuring import run_forewarn

SITE, ELAPSED_DAYS, FIRST_USER_ID = "https://lms.example", 70, 7_000_000
SAMPLE_FILE = Path(__file__).parents[1] / "tests" / "samples" / "moodle" / "course-statements.json"


def get_start_time(finished):
    return datetime.now(UTC) - timedelta(400 if finished else ELAPSED_DAYS)


def write_rosters(directory, course_count, students, *, finished=False, site=SITE):
    """The courses are c0, c1 and so on. A learner's key is their Moodle user id."""
    start = get_start_time(finished).date()
    for index in range(course_count):
        (folder := directory / f"c{index}").mkdir()
        (folder / "course.toml").write_text(
            f'key = "c{index}"\nstart = {start}\nend = {start + timedelta(98)}\n'
            f'activities = ["{site}/course/view.php?id={index + 1}"]\naccount_homes = ["{site}"]\n'
        )
        users = range(FIRST_USER_ID + index * students, FIRST_USER_ID + (index + 1) * students)
        rows = "".join(f"{user},Student {user},{user}@example.invalid\n" for user in users)
        (folder / "roster.csv").write_text(f"learner,name,email\n{rows}")
        yield folder


def generate_statements(course_count, students, statement_count, *, finished=False):
    """Yields page views as JSON, oldest first, with the courses interleaved as on a real site."""
    view = next(text for text in map(json.dumps, json.loads(SAMPLE_FILE.read_text())) if "course_module_viewed" in text)
    view, generator, start = view.replace("http://127.0.0.1:58080", SITE), random.Random(0), get_start_time(finished)
    for index in range(statement_count):
        course, student = divmod(user := generator.randrange(course_count * students), students)
        statement = json.loads(view.replace("course/view.php?id=2", f"course/view.php?id={course + 1}"))
        statement["id"] = str(uuid.uuid4())
        statement["actor"] = {
            "name": f"Student {student}",
            "account": {"homePage": SITE, "name": str(FIRST_USER_ID + user)},
        }
        statement["object"]["id"] = f"{SITE}/mod/page/view.php?id={course * 50 + generator.randrange(50)}"
        statement["timestamp"] = statement["stored"] = (
            start + timedelta(ELAPSED_DAYS * index / statement_count)
        ).isoformat(timespec="seconds")
        yield json.dumps(statement)


def write_statements(directory, course_count, students, statement_count, *, finished=False):
    with (directory / "statements.jsonl").open("w") as file:
        file.writelines(
            f"{document}\n"
            for document in generate_statements(course_count, students, statement_count, finished=finished)
        )
    return file.name


def import_site(directory, course_count, students, statement_count, *, finished=False, unconfigured_count=0):
    """`unconfigured_count` more courses send statements but are not imported."""
    run_forewarn("import", "course", *write_rosters(directory, course_count, students, finished=finished))
    file = write_statements(directory, course_count + unconfigured_count, students, statement_count, finished=finished)
    run_forewarn("import", "statements", file, "--source", "moodle")
