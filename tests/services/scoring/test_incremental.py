"""A night that reuses the earlier nights' caches gives the same results as a full recomputation."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest
import sqlalchemy as sa
from polars.testing import assert_frame_equal

from forewarn.analytics.features.table import CourseFeatures
from forewarn.analytics.risk.labels import build_labelled_rows
from forewarn.analytics.risk.snapshot import build_scoring_features
from forewarn.db.changes.statements import track_changes
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.learners import ensure_learners
from forewarn.db.courses.records import load_records
from forewarn.db.dump import iter_table_chunks
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.scoring.source_activity import load_source_activity
from forewarn.db.statements import cache
from forewarn.db.statements.rows import read_statement_rows
from forewarn.db.tables.models import course_caches, training_rows
from forewarn.db.tables.statements import statements
from forewarn.services.scoring.load import load_rows_and_scoring_input
from forewarn.services.statements.reprocess import reprocess_statements
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.lms import sqlite_only
from tests.support.statements import build_account, build_score_result, build_statement, build_voiding_statement

START = date(2025, 3, 3)  # daylight saving time begins during the course
LEARNER_COUNT, DAY_COUNT, FIRST_RUN_DAY = 14, 46, 33
QUIZ_DUE_DAYS = {f"{LMS_URL}/quiz/{day}": day for day in (4, 9, 16, 30, 40)}


class SimulatedCourse:
    """Each `change_*` method makes one random change to the course or its statements."""

    def __init__(self, lms, settings, database, seed):
        self.lms, self.site_settings, self.database, self.random = lms, settings, database, random.Random(seed)
        self.settings = {"start": str(START), "end": str(START + timedelta(90))}
        self.join_days = dict.fromkeys(map(str, range(LEARNER_COUNT)), 0)
        self.due_days, self.day, self.sent = dict(QUIZ_DUE_DAYS), FIRST_RUN_DAY, []
        self.unsent = sorted(self._simulate_statements(), key=lambda statement: statement["timestamp"])
        self._import_course()
        self._send_statements(START + timedelta(self.day), share=0.9)

    def run_night(self):
        self.lms.forewarn("run", "--as-of", START + timedelta(self.day))
        return self.lms.forewarn("export", "risks", "--course", "stat101").stdout

    def change_day(self):
        self.day += self.random.randint(1, 4)
        self._send_statements(START + timedelta(self.day + 1), share=0.7)

    def change_late_statements(self):
        self._send_statements(START + timedelta(self.day), share=0.15)

    def change_voided_statements(self):
        targets = self.random.sample(self.sent, 6) + self.random.sample(self.unsent, 2)
        self.lms.post_statements(*map(build_voiding_statement, targets))

    def change_account_link(self):
        account, key = self.random.sample(sorted(self.join_days), 2)
        learner_ids = ensure_learners(self.database, "", [key])
        self.database.run_write(link_accounts, LMS_URL, {account: learner_ids[key]})

    def change_mapping(self):
        """Simulates statements that an earlier release ignored, which a night has seen, and rereads them."""
        is_selected = statements.c.id % 5 == self.random.randrange(5)
        with self.database.begin_write() as connection:
            connection.execute(sa.update(statements).where(is_selected, statements.c.meaning == 1).values(meaning=0))
            connection.execute(sa.delete(course_caches))
        self.run_night()
        reprocess_statements(self.site_settings, self.database)

    def change_erased_learners(self):
        del self.join_days[key := self.random.choice(sorted(self.join_days))]
        self.lms.forewarn("student", "erase", key, "--yes")

    def change_excluded_learners(self):
        self.lms.forewarn("student", "exclude", self.random.choice(sorted(self.join_days)))

    def change_roster(self):
        self.join_days[self.random.choice(sorted(self.join_days))] = self.random.randint(3, 12)
        self.join_days[str(LEARNER_COUNT)] = 0  # this account has been sending statements all along
        self._import_course()

    def change_time_zone(self):
        self.settings["timezone"] = self.random.choice(["Asia/Kathmandu", "America/Los_Angeles"])
        self._import_course()

    def change_settings(self):
        first_day = START + timedelta(self.random.randint(2, 8))
        self.settings |= {"breaks": [[first_day, first_day + timedelta(1)]], "pass_mark": self.random.randint(45, 70)}
        self._import_course()

    def change_due_date(self):
        self.due_days[self.random.choice(sorted(self.due_days))] = self.random.randint(1, 8)
        self._import_course()

    def change_activities(self):
        """Statements arrive while the course is not linked to them."""
        self.settings["activities"] = []
        self._import_course()
        self.run_night()
        self.change_late_statements()
        self.settings["activities"] = [COURSE_IRI]
        self._import_course()

    def change_nothing_but_run_an_earlier_day(self):
        self.lms.forewarn("run", "--as-of", START + timedelta(self.random.randint(15, 28)))

    def _import_course(self):
        roster = "".join(f"{key},{START + timedelta(day)}\n" for key, day in self.join_days.items())
        assessments = "".join(f"{key},{START + timedelta(day)},10\n" for key, day in self.due_days.items())
        self.lms.add_course(
            self.settings, f"learner,joined\n{roster}", assessments=f"assessment,due,max\n{assessments}"
        )

    def _send_statements(self, end, share):
        batch = [row for row in self.unsent if row["timestamp"] < str(end) and self.random.random() < share]
        self.random.shuffle(batch)
        self.lms.post_statements(*batch)
        self.sent, self.unsent = self.sent + batch, [row for row in self.unsent if row not in batch]

    def _simulate_statements(self):
        def build(learner, day, *arguments, **options):
            time = datetime.combine(START, datetime.min.time(), UTC) + timedelta(day + self.random.random())
            return build_statement(*arguments, actor=build_account(str(learner)), timestamp=time.isoformat(), **options)

        for learner in range(LEARNER_COUNT + 1):
            last_day = DAY_COUNT if learner % 4 else self.random.randint(5, 30)
            for day in self.random.choices(range(-3, last_day), k=last_day):
                yield build(learner, day, target=f"{LMS_URL}/page/{(day + learner % 3) // 4}")
            for quiz, day in QUIZ_DUE_DAYS.items():
                if day < last_day:
                    result = build_score_result(self.random.randint(2, 10), 10)
                    yield build(learner, day - self.random.randrange(3), "completed", quiz, result=result)


def assert_caches_match_the_database(database, day):
    with database.begin_read() as connection:
        course = get_course_by_key(connection, "stat101")
        until = course.settings.get_day_start(day)
        records = load_records(connection, course, until)
        expected_statements = read_statement_rows(connection, course.settings)
        source_activity = load_source_activity(connection, course, until, expected_statements)
    features = build_scoring_features(records, day, source_activity)
    assert_frame_equal(cache.load_cached_statement_rows(database, course.id), expected_statements)
    rows, _ = load_rows_and_scoring_input(database, course, day)
    assert len(rows)
    assert_frame_equal(rows, build_labelled_rows(features, day), check_exact=True)


def list_cache_kinds(database):
    with database.begin_read() as connection:
        return sorted(connection.scalars(sa.select(course_caches.c.kind)))


@pytest.fixture
def course(lms, settings, database):
    course = SimulatedCourse(lms, settings, database, seed=0)
    course.run_night()
    assert list_cache_kinds(database) == ["features", "statements"]
    return course


def test_any_order_of_changes_gives_the_risks_of_a_full_recomputation(lms, settings, database):
    course = SimulatedCourse(lms, settings, database, seed=1 if database.is_sqlite else 2)
    names = [*(name for name in dir(course) if name.startswith("change_")), "change_day", "change_late_statements"]
    course.random.shuffle(names)
    course.run_night()
    for name in names if database.is_sqlite else names[:5]:
        getattr(course, name)()
        risks = course.run_night()
        assert_caches_match_the_database(database, START + timedelta(course.day))
        with database.begin_write() as connection:
            stored_caches = [row._asdict() for row in connection.execute(sa.select(course_caches))]
            for table in (course_caches, training_rows):
                connection.execute(sa.delete(table))
        assert course.run_night() == risks, name
        with database.begin_write() as connection:  # so that an error in them would accumulate
            connection.execute(sa.delete(course_caches))
            connection.execute(sa.insert(course_caches), stored_caches)


@sqlite_only
def test_next_night_reads_only_the_changed_days_and_computes_only_its_own_features(course, monkeypatch):
    row_counts, days, compute_features = [], [], CourseFeatures.compute_features

    def count_rows(*arguments):
        row_counts.append(len(rows := read_statement_rows(*arguments)))
        return rows

    monkeypatch.setattr(cache, "read_statement_rows", count_rows)
    monkeypatch.setattr(
        CourseFeatures, "compute_features", lambda self, day: days.append(day) or compute_features(self, day)
    )
    course.lms.post_statements(build_statement(timestamp=f"{START + timedelta(course.day)}T12:00:00Z"))
    course.day += 1
    course.run_night()
    assert row_counts == [1]
    assert days == [START + timedelta(course.day)]


@sqlite_only
def test_cache_of_another_version_is_rebuilt(course, database, monkeypatch):
    with database.begin_write() as connection:
        connection.execute(sa.update(course_caches).values(parquet=b"an earlier format"))
    monkeypatch.setattr(cache, "CACHE_VERSION", cache.CACHE_VERSION + 1)
    monkeypatch.setattr("forewarn.services.scoring.load.CODE_REVISION", "a later release")
    course.run_night()
    assert_caches_match_the_database(database, START + timedelta(course.day))


@sqlite_only
@pytest.mark.parametrize("timestamp", ["1960-01-01T00:00:00Z", "9999-06-01T00:00:00Z"])
def test_statement_with_an_extreme_time_reaches_the_cache(course, database, timestamp):
    course.lms.post_statements(build_statement(timestamp=timestamp))
    track_changes(database)
    assert_caches_match_the_database(database, START + timedelta(course.day))


@sqlite_only
@pytest.mark.parametrize(
    "arguments",
    [("erase", "3", "--yes"), ("erase", LEARNER_COUNT, "--account-at", LMS_URL, "--yes"), ("exclude", "3")],
    ids=["enrolled", "unmatched", "excluded"],
)
def test_privacy_request_deletes_the_caches(course, database, forewarn, arguments):
    forewarn("student", *arguments)
    assert list_cache_kinds(database) == []


def test_statements_that_are_erased_while_they_are_read_are_not_cached(course, database, forewarn, monkeypatch):
    encode_frame = cache.encode_frame
    monkeypatch.setattr(
        cache, "encode_frame", lambda rows: forewarn("student", "erase", "3", "--yes") and encode_frame(rows)
    )
    course.change_late_statements()
    track_changes(database)
    cache.load_cached_statement_rows(database, database.run_read(get_course_by_key, "stat101").id)
    assert list_cache_kinds(database) == []


@sqlite_only
def test_backup_omits_the_caches_and_retention_deletes_them(course, database, forewarn):
    with database.begin_read() as connection:
        assert "course_caches" not in {chunk.table for chunk in iter_table_chunks(connection)}
    forewarn("retention", "set", "course-records", "30")
    forewarn("retention", "purge", "--yes")
    assert list_cache_kinds(database) == []
