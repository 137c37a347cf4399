"""Builds the simulated university in an empty PostgreSQL database, with the schema of release 0.1.0.

A few template courses are imported as Moodle statements, and SQL copies their rows to every course. The stored
`original` of a copy is therefore its template's. The data is for timing only: it is not valid for measuring accuracy.
"""

import json
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache

import numpy as np
import polars as pl
import psycopg

from bench.measuring import measure_command
from bench.moodle_site import FIRST_USER_ID, SAMPLE_FILE, SITE

TEMPLATE_COUNT, STUDENT_COUNT, DURATION_DAYS, DAY_SECONDS = 3, 100, 98, 86_400
VIEW_COUNT = 52_500  # in a template's whole term; a copy has 40,000 statements by week 11
BREAK_DAYS = range(42, 49)
DUE_DAYS = (9, 20, 30, 40, 58, 68, 80, 94)  # quizzes and assignments alternate
TEMPLATE_START = date(2020, 1, 6)
FIRST_TEMPLATE_ID = 777_000  # Moodle's id of a course is also the prefix of its modules' ids
OMITTED_VIEW_PERIOD = 20  # each copy omits a different one in this many views, so that no two courses are equal

_COPY_STATEMENTS_SQL = f"""
CREATE TEMP TABLE template_rows AS
SELECT s.*, row_number() OVER (PARTITION BY u.number / {STUDENT_COUNT} ORDER BY s.id) - 1 AS position,
    u.number / {STUDENT_COUNT} AS template, u.number % {STUDENT_COUNT} AS student
FROM statements s JOIN (SELECT id, name::int - {FIRST_USER_ID} AS number FROM identities) u ON u.id = s.identity_id;
CREATE INDEX ON template_rows (template, time);
CREATE TEMP TABLE template_places AS
SELECT * FROM places JOIN (SELECT DISTINCT place_id AS id, template FROM template_rows) used USING (id);
CREATE TEMP TABLE template_activities AS SELECT * FROM place_activities;
TRUNCATE statements, identities, places, place_activities RESTART IDENTITY;
INSERT INTO identities (home, name)
SELECT '{SITE}', {FIRST_USER_ID} + number
FROM generate_series(0, (SELECT count(*) FROM copies) * {STUDENT_COUNT} - 1) number;
INSERT INTO places (id, digest, item, title, kind)
SELECT index * 10000 + id, uuid_send(gen_random_uuid()),
    replace(item, ({FIRST_TEMPLATE_ID} + template)::text, (index + 1)::text), title, kind
FROM copies JOIN template_places USING (template);
SELECT setval('places_id_seq', max(id)) FROM places;
INSERT INTO place_activities (activity, place_id)
SELECT replace(activity, ({FIRST_TEMPLATE_ID} + template)::text, (index + 1)::text), index * 10000 + id
FROM copies JOIN template_places USING (template) JOIN template_activities ON place_id = id;
ALTER TABLE statements DROP CONSTRAINT pk_statements, DROP CONSTRAINT uq_statements_uuid;
DROP INDEX ix_statements_place_id_time;
ANALYZE template_rows, copies;
"""
# One day at a time and in order of time, so that the courses are interleaved on disk as on a real site.
_COPY_DAY_SQL = f"""
INSERT INTO statements (uuid, fingerprint, source_id, received_at, time, identity_id, place_id, meaning, action, page,
    attempt, detail, score, score_max, original)
SELECT decode(md5(index || ':' || position), 'hex'), fingerprint, source_id, time + shift, time + shift,
    index * {STUDENT_COUNT} + student + 1, index * 10000 + place_id, meaning, action, page, attempt, detail, score,
    score_max, original
FROM copies, LATERAL (
    SELECT * FROM template_rows
    WHERE template = copies.template AND time >= %(start)s - shift AND time < %(end)s - shift OFFSET 0
) day_rows
WHERE action <> 'VIEW' OR mod(position + index, {OMITTED_VIEW_PERIOD}) <> 0
ORDER BY time + shift
"""
_FINISH_SQL = """
ALTER TABLE statements ADD CONSTRAINT pk_statements PRIMARY KEY (id), ADD CONSTRAINT uq_statements_uuid UNIQUE (uuid);
CREATE INDEX ix_statements_place_id_time ON statements (place_id, time);
UPDATE sources SET statement_count = (SELECT count(*) FROM statements);
UPDATE erasure_state SET statements = (SELECT max(id) FROM statements);
"""


@dataclass(frozen=True)
class CourseCopy:
    index: int
    series: int
    start: date
    is_finished: bool = False

    @property
    def template(self):
        return self.series % TEMPLATE_COUNT


def list_course_copies(course_count, week):
    """`course_count` courses in week `week`, which began on different weekdays, and a tenth as many earlier ones."""
    today = datetime.now(UTC).date()
    running = [CourseCopy(index, index, today - timedelta(7 * (week - 1) + index % 7)) for index in range(course_count)]
    start = today - timedelta(400)
    return running + [CourseCopy(course_count + index, index, start, True) for index in range(course_count // 10)]


def build_university(command, database_url, directory, copies):
    """Stores everything before yesterday. `command` runs release 0.1.0 on `database_url`."""
    measure_command(*command, "import", "course", *(_write_course(directory, copy) for copy in copies))
    with (directory / "templates.jsonl").open("w") as file:
        for template in range(TEMPLATE_COUNT):
            rows = _simulate_template(template)
            file.writelines(format_statements(rows, FIRST_TEMPLATE_ID + template, template, TEMPLATE_START))
    measure_command(*command, "import", "statements", file.name, "--source", "moodle")
    with psycopg.connect(database_url, autocommit=True, options="-c work_mem=256MB -c jit=off") as connection:
        connection.execute("CREATE TEMP TABLE copies (index int, template int, shift bigint)")
        shifts = [(c.index, c.template, _to_microseconds(c.start) - _to_microseconds(TEMPLATE_START)) for c in copies]
        connection.cursor().executemany("INSERT INTO copies VALUES (%s, %s, %s)", shifts)
        connection.execute(_COPY_STATEMENTS_SQL)
        day = min(copy.start for copy in copies)
        while (next_day := day + timedelta(1)) < datetime.now(UTC).date():
            connection.execute(_COPY_DAY_SQL, {"start": _to_microseconds(day), "end": _to_microseconds(next_day)})
            day = next_day
        connection.execute("SET maintenance_work_mem = '1GB'")
        connection.execute(_FINISH_SQL)
        connection.execute("VACUUM ANALYZE")


def write_last_day(directory, copies):
    """Writes yesterday's statements as JSON Lines, and returns the path."""
    with (directory / "yesterday.jsonl").open("w") as file:
        for copy in copies:
            day = (datetime.now(UTC).date() - copy.start).days - 1
            is_included = (pl.col("form") != "view") | ((pl.col("position") + copy.index) % OMITTED_VIEW_PERIOD != 0)
            rows = _simulate_template(copy.template).filter(pl.col("second") // DAY_SECONDS == day, is_included)
            file.writelines(format_statements(rows, copy.index + 1, copy.index, copy.start))
    return file.name


@cache
def _simulate_template(seed):
    """A whole term. Less diligent students read less, score lower, skip work and drop out more often."""
    generator = np.random.default_rng(seed)
    diligence = generator.beta(3, 2, STUDENT_COUNT)
    drops_out = generator.random(STUDENT_COUNT) > diligence + 0.3
    last_days = np.where(drops_out, generator.uniform(3, DURATION_DAYS, STUDENT_COUNT), DURATION_DAYS)
    days = np.arange(DURATION_DAYS)
    weights = diligence[:, None] ** 2 * (days < last_days[:, None]) * np.where(np.isin(days, BREAK_DAYS), 0.2, 1)
    # Sessions of five views on average, a few minutes apart.
    cells = generator.choice(weights.size, VIEW_COUNT // 5, p=(weights / weights.sum()).ravel())
    session_seconds = cells % DURATION_DAYS * DAY_SECONDS + generator.integers(7 * 3600, 23 * 3600, len(cells))
    sessions = generator.integers(len(cells), size=VIEW_COUNT)
    seconds = session_seconds[sessions] + generator.integers(1500, size=VIEW_COUNT)
    weeks = (seconds // (7 * DAY_SECONDS) - generator.geometric(0.7, VIEW_COUNT) + 1).clip(0)
    modules = 100 + weeks * 10 + generator.integers(10, size=VIEW_COUNT)
    views = {"student": cells[sessions] // DURATION_DAYS, "second": seconds, "form": "view", "module": modules}
    tables = [pl.DataFrame(views).with_columns(score=0.0)]
    for module, due_day in enumerate(DUE_DAYS):
        students = np.flatnonzero((due_day < last_days) & (generator.random(STUDENT_COUNT) < diligence + 0.45))
        submitted = (due_day + 1) * DAY_SECONDS - generator.integers(3 * DAY_SECONDS, size=len(students))
        scores = np.clip(generator.normal(5 + 14 * diligence[students], 2.5), 1, 20).round()
        graded = (due_day + 3) * DAY_SECONDS + 50_000
        for form, second in [("submission", submitted), ("grade", graded)] if module % 2 else [("quiz", submitted)]:
            columns = {"student": students, "second": second, "form": form, "module": module, "score": scores}
            tables.append(pl.DataFrame(columns))
    return pl.concat(tables, how="vertical_relaxed").sort("second", maintain_order=True).with_row_index("position")


@cache
def _load_statement_formats():
    """Maps each form to a real site's statement, with `%` placeholders."""
    event_names = {"view": "mod_page", "submission": "assessable_submitted", "grade": "submission_graded"}
    samples, formats = json.loads(SAMPLE_FILE.read_text()), {}
    for form, event_name in (event_names | {"quiz": "attempt_submitted"}).items():
        statement = next(sample for sample in samples if event_name in json.dumps(sample))
        statement |= {"id": "%(id)s", "timestamp": "%(time)s"}
        statement["actor"] = {"name": "Student %(user)d", "account": {"homePage": SITE, "name": "%(user)d"}}
        if "result" in statement:
            statement["result"]["score"] = {"raw": "SCORE", "min": 0, "max": 20}
        text = json.dumps(statement).replace("http://127.0.0.1:58080", SITE).replace('"SCORE"', "%(score)d")
        text = text.replace("course/view.php?id=2", "course/view.php?id=%(course)d")
        for url in ("page/view.php?id=2", "assign/view.php?id=1", "quiz/view.php?id=6"):
            text = text.replace(f"{SITE}/mod/{url}", "%(url)s")
        formats[form] = text + "\n"
    return formats


def format_statements(rows, course_id, course_index, start):
    formats, midnight = _load_statement_formats(), datetime.combine(start, time(), UTC)
    for student, second, form, module, score in rows.drop("position").iter_rows():
        yield formats[form] % {
            "id": uuid.uuid4(),
            "time": (midnight + timedelta(seconds=second)).isoformat(),
            "user": FIRST_USER_ID + course_index * STUDENT_COUNT + student,
            "course": course_id,
            "url": _get_module_url(course_id, module),
            "score": score,
        }


def _get_module_url(course_id, module):
    names = ("quiz", "assign") if module < len(DUE_DAYS) else ("page", "resource", "page", "forum", "url")
    return f"{SITE}/mod/{names[module % len(names)]}/view.php?id={course_id}{module:03d}"


def _write_course(parent, copy):
    (directory := parent / f"c{copy.index}").mkdir()
    break_dates = [copy.start + timedelta(day) for day in (BREAK_DAYS[0], BREAK_DAYS[-1])]
    (directory / "course.toml").write_text(
        f'key = "c{copy.index}"\nseries = "s{copy.series}"\nstart = {copy.start}\n'
        f"end = {copy.start + timedelta(DURATION_DAYS)}\nbreaks = [[{break_dates[0]}, {break_dates[1]}]]\n"
        f'activities = ["{SITE}/course/view.php?id={copy.index + 1}"]\naccount_homes = ["{SITE}"]\n'
    )
    users = FIRST_USER_ID + copy.index * STUDENT_COUNT + np.arange(STUDENT_COUNT)
    roster = "".join(f"{user},Student {user},{user}@example.invalid\n" for user in users)
    (directory / "roster.csv").write_text(f"learner,name,email\n{roster}")
    assessments = "".join(
        f"{_get_module_url(copy.index + 1, module)},Task {module + 1},{copy.start + timedelta(day)}T23:59:59,20\n"
        for module, day in enumerate(DUE_DAYS)
    )
    (directory / "assessments.csv").write_text(f"assessment,title,due,max\n{assessments}")
    if copy.is_finished:
        scores = _simulate_template(copy.template).filter(pl.col("form").is_in(["quiz", "grade"]))
        grades = 5 * np.bincount(scores["student"], scores["score"], STUDENT_COUNT) / len(DUE_DAYS)
        pl.DataFrame({"learner": users, "grade": grades}).write_csv(directory / "outcomes.csv")
    return directory


def _to_microseconds(day):
    return (day - date(1970, 1, 1)).days * DAY_SECONDS * 1_000_000
