"""xAPI statement builders, and a driver that posts statements to the app."""

import base64
import json
import uuid

import sqlalchemy as sa

from forewarn.db.tables.base import metadata
from forewarn.integrations.xapi.redaction import decompress_document
from tests.support.courses import COURSE_IRI, LMS_URL, export_course_rows, write_course
from tests.support.paths import MOODLE_SAMPLES_DIRECTORY

ADL_VERB_PREFIX = "http://adlnet.gov/expapi/verbs/"
VIEWED = "http://id.tincanapi.com/verb/viewed"
COURSE_TYPE = "http://adlnet.gov/expapi/activities/course"
PAGE_IRI = f"{LMS_URL}/page/1"
TIMESTAMP = "2027-02-03T10:00:00Z"
ROSTER = "learner,email\n6,Ada@uni.example\n7,ben@uni.example\n"
MOODLE_SAMPLE = MOODLE_SAMPLES_DIRECTORY / "course-statements.json"


def build_activity(id_, type_=None, name=None, **definition):
    definition |= {key: value for key, value in (("type", type_), ("name", name and {"en": name})) if value}
    return {"id": id_, "definition": definition} if definition else {"id": id_}


def build_account(name, home=LMS_URL):
    return {"account": {"homePage": home, "name": name}}


def build_statement(verb=VIEWED, target=PAGE_IRI, **overrides):
    """By default, learner 6 views a course page. A None in `overrides` omits that property."""
    defaults = {
        "id": str(uuid.uuid4()),
        "actor": build_account("6"),
        "verb": {"id": verb if ":" in verb else ADL_VERB_PREFIX + verb},
        "object": build_activity(target) if isinstance(target, str) else target,
        "context": build_context(),
        "timestamp": TIMESTAMP,
    }
    return {name: value for name, value in (defaults | overrides).items() if value is not None}


def build_context(*parents, **context):
    return {"contextActivities": {"parent": [*parents, build_activity(COURSE_IRI, COURSE_TYPE)]}, **context}


def build_voiding_statement(target):
    return build_statement("voided", {"objectType": "StatementRef", "id": target["id"]}, context=None)


def build_score_result(raw, max_score, **score_fields):
    return {"score": {"raw": raw, "max": max_score, **score_fields}}


def build_basic_auth_header(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def select_columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def compute_percent_scores(datasets):
    """Return (learner, assessment, percentage) for each score."""
    max_scores = {row["assessment"]: float(row["max"] or 100) for row in datasets["assessments"]}
    return [
        (row["learner"], row["assessment"], round(float(row["score"]) / max_scores[row["assessment"]] * 100, 6))
        for row in datasets["scores"]
        if row["score"]
    ]


class XapiDriver:
    """Drives an installation through the xAPI endpoint and the CLI."""

    def __init__(self, client, forewarn, directory):
        self.client, self.forewarn, self.directory = client, forewarn, directory
        self.credentials = forewarn("source", "add", "lms").stdout.strip()

    def add_course(self, settings=None, roster=ROSTER, **files):
        self.forewarn("import", "course", write_course(self.directory / "in", settings, roster=roster, **files))

    def send_xapi_request(self, method="POST", path="/xapi/statements", **options):
        return self.client.open(
            path, method=method, **{"headers": build_basic_auth_header(self.credentials), **options}
        )

    def post_statements(self, *statements):
        response = self.send_xapi_request(data=json.dumps(statements), content_type="application/json")
        assert response.status_code == 200, response.text
        assert len(response.json) == len(statements)
        return response.json

    def read_cli_status(self):
        return json.loads(self.forewarn("status", "--json").stdout)

    def get_statement_counts(self):
        """Return (stored count, set-aside count)."""
        status = self.read_cli_status()
        return status["statements"], status["set_aside"]

    def list_set_aside_reasons(self):
        return [reason for source in self.read_cli_status()["sources"] for reason in source["set_aside"]]

    def export_datasets(self):
        return export_course_rows(self.forewarn, self.directory / uuid.uuid4().hex)

    def export_event_rows(self, *names):
        return select_columns(self.export_datasets()["events"], *names)

    def dump_database(self):
        """Return every table as text, with the original statement documents decompressed."""
        with self.client.application.extensions["forewarn"].database.begin_read() as connection:
            rows = [row for table in metadata.tables.values() for row in connection.execute(sa.select(table))]
        return repr([(row, decompress_document(row.original) if "original" in row._fields else None) for row in rows])
