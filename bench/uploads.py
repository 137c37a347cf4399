"""Moodle's file exports and web service, for one course with 30 scores and 100 log rows per student."""

import csv
import logging
import random
import subprocess
from datetime import timedelta

from bench.measuring import FOREWARN_COMMAND, compare_sizes, measure_forewarn, run_forewarn
from bench.moodle_site import ELAPSED_DAYS, FIRST_USER_ID, get_start_time, write_rosters
from tests.support.grade_services import GRADE_ITEMS_FUNCTION, TOKEN, FakeMoodle
from tests.support.servers import serve_wsgi_app

QUIZ_IDS = range(30)
PERSON_COLUMNS = ["First name", "Last name", "ID number", "Email address"]
LOG_COLUMNS = ["Time", "User full name", "Event context", "Event name", "Description", "Origin"]


def generate_exports(users, generator):
    """The header and rows of each file, keyed by its `import` subcommand."""
    people, start = (
        [["Student", user, user, f"{user}@example.invalid"] for user in users],
        get_start_time(finished=False),
    )

    def generate_scores():
        return [
            cell for score in generator.choices(range(21), k=len(QUIZ_IDS)) for cell in (score, f"{5 * score}.00 %")
        ]

    def generate_log_row(days):
        user, page = generator.choice(users), generator.randrange(50)
        description = f"The user with id '{user}' viewed the 'page' activity with course module id '{page}'."
        time = f"{start + timedelta(days):%d/%m/%y, %H:%M:%S}"
        return [time, f"Student {user}", f"Page: Page {page}", "Course module viewed", description, "web"]

    columns = [f"Quiz: Quiz {quiz} ({form})" for quiz in QUIZ_IDS for form in ("Real", "Percentage")]
    return {
        "roster": ([*PERSON_COLUMNS, "Groups"], ([*person, "Lab"] for person in people)),
        "gradebook": ([*PERSON_COLUMNS, *columns], (person + generate_scores() for person in people)),
        "log": (
            LOG_COLUMNS,
            map(
                generate_log_row,
                sorted((generator.uniform(0, ELAPSED_DAYS) for _ in range(100 * len(users))), reverse=True),
            ),
        ),
        "outcomes": (["learner", "grade"], ([user, generator.randrange(100)] for user in users)),
    }


def create_moodle_app(users, generator):
    moodle = FakeMoodle()
    item = moodle.responses_by_function[GRADE_ITEMS_FUNCTION]["usergrades"][0]["gradeitems"][0] | {"itemmodule": "quiz"}
    items = [item | {"id": quiz, "cmid": 100 + quiz, "itemname": f"Quiz {quiz}"} for quiz in QUIZ_IDS]
    moodle.responses_by_function[GRADE_ITEMS_FUNCTION]["usergrades"] = [
        {"userid": user, "gradeitems": [grade_item | {"graderaw": generator.randrange(21)} for grade_item in items]}
        for user in users
    ]
    return moodle.app


def measure_rows(directory, students):
    users, generator = range(FIRST_USER_ID, FIRST_USER_ID + students), random.Random(0)
    options = {"gradebook": ["--graded", get_start_time(finished=False).date()], "log": ["--dates", "day-first"]}
    with serve_wsgi_app(create_moodle_app(users, generator)) as site:
        run_forewarn("import", "course", *write_rosters(directory, 1, students, site=site))
        for kind, (header, rows) in generate_exports(users, generator).items():
            with (directory / f"{kind}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([header, *rows])
            yield (
                f"`import {kind}`",
                measure_forewarn("import", kind, file.name, "--course", "c0", *options.get(kind, [])),
            )
        subprocess.run(
            [*FOREWARN_COMMAND, "gradebook", "connect", site], input=TOKEN.encode(), capture_output=True, check=True
        )
        yield "`gradebook pull`", measure_forewarn("gradebook", "pull", "--course", "c0")


def run_benchmark(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    compare_sizes(directory, measure_rows, 300, "students")
