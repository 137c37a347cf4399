"""A data subject with rows in every table that can hold personal data, and a search for those rows."""

import hashlib
import io
import re
import zlib
from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from forewarn.db.advising.cases import save_baseline
from forewarn.db.changes.statements import track_changes
from forewarn.db.courses.catalog import add_staff_key, get_course_by_key
from forewarn.db.courses.gradebooks import PendingUpload, save_enrolment_statuses, save_pending_upload
from forewarn.db.courses.lms_people import LmsStudent, replace_lms_students
from forewarn.db.courses.records import load_part
from forewarn.db.imports.entries import ImportSource
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.db.persons.refresh import link_accounts
from forewarn.db.reporting.demographics import replace_groups
from forewarn.db.scoring.studies import save_findings
from forewarn.db.statements.cache import load_cached_statement_rows
from forewarn.db.tables.outreach import case_entries
from forewarn.db.tables.privacy import former_enrolments
from forewarn.db.tables.statements import identities
from forewarn.integrations.xapi.redaction import decompress_document
from forewarn.services.imports.preview import ImportOptions
from forewarn.services.imports.upload import commit_import, preview_import
from forewarn.services.scoring.load import load_training_rows
from tests.support.advising import assign_advisor
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.own_page import StudentClient
from tests.support.panel import (
    STUDENT_NAMES,
    CourseDriver,
    build_default_datasets,
    build_roster,
    get_relative_date,
    get_relative_noon,
)
from tests.support.paths import REPOSITORY_ROOT
from tests.support.statements import XapiDriver, build_account, build_activity, build_context, build_statement

SUBJECT_KEY, SUBJECT_NAME, SUBJECT_EMAIL, SUBJECT_LOGIN = (
    "73519046",
    "Zelda Quillfeather",
    "Zelda.Q@uni.example",
    "zquill",
)
NOTE = "Spoke about her xylophone exam"
MBOX_SHA1 = hashlib.sha1(f"mailto:{SUBJECT_EMAIL}".encode()).hexdigest()
SUBJECT_DATA_PATTERN = re.compile(f"{SUBJECT_KEY}|zelda|quill|xylophone|{MBOX_SHA1}", re.IGNORECASE)
ACTORS = [
    build_account(SUBJECT_KEY),
    build_account(f"Learner:{SUBJECT_KEY}"),
    build_account(f"{SUBJECT_KEY}@0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f"),
    build_account(SUBJECT_LOGIN, "https://library.example"),
    {"mbox": f"mailto:{SUBJECT_EMAIL}"},
    {"mbox_sha1sum": MBOX_SHA1},
]
PROFILE = build_activity(f"{LMS_URL}/user/view.php?id={SUBJECT_KEY}&course=2", name=SUBJECT_NAME)
PRIVACY_DOC_PATH = REPOSITORY_ROOT / "docs" / "privacy.md"


def parse_data_inventory():
    """Return the table names under each heading of the data inventory in docs/privacy.md."""
    sections = PRIVACY_DOC_PATH.read_text(encoding="utf-8").partition("## Data inventory")[2].split("### ")[1:]
    first_cells = {text.partition("\n")[0]: re.findall(r"^\|([^|]*)\|", text, re.MULTILINE) for text in sections}
    return {heading: set(re.findall(r"`(\w+)`", "".join(cells))) for heading, cells in first_cells.items()}


def build_subject_datasets(offset_days=0):
    """Return the default datasets plus the data subject, with times shifted by `offset_days`."""
    datasets = build_default_datasets()
    emails = [*(f"{key}@uni.example" for key in STUDENT_NAMES), SUBJECT_EMAIL]
    subject_events = pl.DataFrame(
        {
            "learner": SUBJECT_KEY,
            "time": [get_relative_noon(-20), get_relative_noon(-3)],
            "action": "NEXT",
            "item": "book",
            "page": 1,
        }
    )
    subject_score = pl.DataFrame(
        {"learner": [SUBJECT_KEY], "assessment": "q1", "submitted": get_relative_noon(-11), "score": 13.5}
    )
    datasets |= {
        "roster": build_roster(STUDENT_NAMES | {SUBJECT_KEY: SUBJECT_NAME}, email=emails),
        "events": pl.concat([datasets["events"], subject_events], how="diagonal_relaxed"),
        "scores": pl.concat([datasets["scores"], subject_score], how="diagonal_relaxed"),
        "outcomes": pl.DataFrame({"learner": [SUBJECT_KEY, "ben"], "outcome": ["fail", "pass"]}),
    }
    return {
        name: rows.with_columns(pl.col(pl.Datetime).dt.offset_by(f"{offset_days}d")) for name, rows in datasets.items()
    }


def build_view_statement(actor, **overrides):
    return build_statement(actor=actor, **{"timestamp": get_relative_noon(-2).isoformat()} | overrides)


def build_subject_statements():
    """Return seven valid statements and two that are set aside."""
    invalid_statements = [
        build_view_statement(build_account(SUBJECT_KEY), timestamp="soon"),
        build_view_statement(ACTORS[4], result={"score": {"scaled": 7}}),
    ]
    return [
        *map(build_view_statement, ACTORS),
        build_view_statement(build_account(SUBJECT_KEY), target=PROFILE),
        *invalid_statements,
    ]


def build_peer_statements():
    """Return Ben's statements. Four reference the data subject, and one of those is set aside."""
    return [
        build_view_statement(build_account("ben")),
        build_view_statement(
            build_account("ben"), context=build_context(instructor={"name": SUBJECT_NAME, **build_account(SUBJECT_KEY)})
        ),
        build_view_statement(
            build_account("ben"), context=build_context(extensions={"https://x.example/partner": SUBJECT_EMAIL})
        ),
        build_view_statement(
            build_account("ben"), target=PROFILE | {"id": f"{LMS_URL}/user/profile.php?id={SUBJECT_KEY}"}
        ),
        build_view_statement(build_account("ben"), context=build_context(instructor=ACTORS[4]), timestamp="soon"),
    ]


class PrivacyScenario:
    def __init__(self, app, forewarn, directory):
        self.course_driver = course_driver = CourseDriver(app, activities=(COURSE_IRI,), account_homes=(LMS_URL,))
        self.directory = directory
        self.past_course_driver = CourseDriver(
            app, "stat100", start=get_relative_date(-435), end=get_relative_date(-350)
        )
        self.database, self.lms = course_driver.database, XapiDriver(app.test_client(), forewarn, directory)
        course_driver.update_datasets(**build_subject_datasets())
        self.past_course_driver.update_datasets(**build_subject_datasets(-400))
        self.id = course_driver.get_learner_id(SUBJECT_KEY)
        with self.database.begin_write() as connection:
            link_accounts(connection, "https://library.example", {SUBJECT_LOGIN: self.id})
        self.lms.post_statements(*build_subject_statements(), *build_peer_statements())
        with self.database.begin_read() as connection:
            query = sa.select(identities.c.id).where(identities.c.name.in_([SUBJECT_KEY, SUBJECT_LOGIN]))
            self.identity_ids = set(connection.scalars(query))
        course_driver.save_nightly_run(**{SUBJECT_KEY: "high", "ana": "high"})
        self.staff = course_driver.open_staff_session()

    def get_stored_course(self, key="stat101"):
        with self.database.begin_read() as connection:
            return get_course_by_key(connection, key)

    def queue_mail(self, key=SUBJECT_KEY, recipient=SUBJECT_EMAIL):
        """Record a contact and queue its mail in the outbox."""
        self.staff.get_compose_page(key).submit_form("Record as sent by hand")
        with self.database.begin_write() as connection:
            entry_id = connection.scalar(sa.select(sa.func.max(case_entries.c.id)))
            mail = Mail(
                course_id=self.get_stored_course().id,
                entry_id=entry_id,
                recipient=recipient,
                subject="Hi",
                body="Hello",
            )
            queue_mail(connection, mail)

    def populate_subject_tables(self):
        course, past = self.get_stored_course(), self.get_stored_course("stat100")
        self.staff.get_student_page(SUBJECT_KEY).submit_form("Save", {"note": NOTE})
        self.queue_mail()
        (roster_file := self.directory / "roster.csv").write_text(
            self.database.run_read(load_part, past, "roster").write_csv(), encoding="utf-8"
        )
        preview = preview_import(self.database, "roster", roster_file, "stat100", ImportOptions())
        commit_import(self.database, preview, ImportSource("roster", roster_file.name, "admin"))
        load_training_rows(self.database, past, get_relative_date(0))
        track_changes(self.database)
        load_cached_statement_rows(self.database, course.id)
        save_findings(
            self.database,
            course,
            datetime.now(UTC),
            {"day": str(get_relative_date(0))},
            {SUBJECT_KEY: {"paths": []}},
            {},
        )
        save_pending_upload(
            self.database, course.id, PendingUpload("roster", "class.csv", f"learner\n{SUBJECT_KEY}\n".encode())
        )
        with self.database.begin_write() as connection:
            add_staff_key(connection, past.id, SUBJECT_KEY)
            save_enrolment_statuses(connection, past, {SUBJECT_KEY: "staff"})
            replace_lms_students(connection, past, {SUBJECT_KEY: LmsStudent("7", "S0007", None, True)})
            replace_groups(connection, pl.DataFrame({"learner_id": [self.id], "attribute": "gender", "value": "F"}))
            former_enrolment = {"learner_id": self.id, "course_id": past.id, "email": SUBJECT_EMAIL.lower()}
            connection.execute(sa.insert(former_enrolments).values(former_enrolment))
            save_baseline(connection, self.id, {"stat101": "high"})
        assign_advisor(self.database, "adv1", [self.id], "Ines Advisor")
        self.staff.get_student_page(SUBJECT_KEY).submit_form("Refer", {"referral-note": "Please call."})
        StudentClient(self.course_driver, self.id)
        self.course_driver.app.extensions["audit"].flush()

    def find_subject_tables(self):
        """Return the tables with subject data. Reflects the schema so that undeclared tables are included."""
        with self.database.begin_read() as connection:
            (metadata := sa.MetaData()).reflect(connection)
            rows = {
                name: connection.execute(sa.select(table)).mappings().all() for name, table in metadata.tables.items()
            }
        return {name for name in rows if any(self._has_subject_data(row) for row in rows[name])}

    def _has_subject_data(self, row):
        if row.get("kind") == "statements" and "parquet" in row:  # a cache, which has identity ids and no keys
            return not self.identity_ids.isdisjoint(pl.read_parquet(row["parquet"])["identity_id"])
        text = " ".join(
            str(_COLUMN_DECODERS.get(column, repr)(value))
            for column, value in row.items()
            if _can_contain_identifier(value)
        )
        is_person = "student_number" in row and row.get("id") == self.id
        return is_person or row.get("learner_id") == self.id or SUBJECT_DATA_PATTERN.search(text)


def _can_contain_identifier(value):
    """Exclude numbers, because a microsecond timestamp can contain the key's digits by chance."""
    return not isinstance(value, int | float)


def _decode_parquet(value):
    return pl.read_parquet(io.BytesIO(value)).write_csv()


_COLUMN_DECODERS = {
    "original": decompress_document,
    "content": zlib.decompress,
    "parquet": _decode_parquet,
    "body": lambda value: _decode_parquet(value) if repr(value)[2:6] == "PAR1" else repr(value),
}
