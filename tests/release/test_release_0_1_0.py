"""Data written by release 0.1.0 must stay usable. Fix a failure with a migration, never by changing a fixture."""

import csv
import json
import shutil
import tarfile
import tomllib
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.release.harness import Installation, MockServices, create_http_session, get_page_text, parse_html, wait_until

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "0.1.0"
FINISHED_COURSE, LTI_COURSE, SEMINAR_COURSE = "stat101-2026", "moodle-2", "seminar-2026"
RELEASE_DATE, NEXT_DATE = "2027-01-08", "2027-01-09"
RISK_COLUMNS = ("performance_risk", "engagement_risk")
RISK_TOLERANCE = 0.005

# Maps a table's name in 0.1.0 to its current name, or to None if a migration moves its rows to other tables.
MIGRATED_TABLE_NAMES = {"job_requests": None}


@dataclass
class Server:
    base_url: str
    installation: Installation
    services: MockServices


def extract_archive(file_name, output_directory):
    with tarfile.open(FIXTURE_DIRECTORY / file_name) as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory


def read_text(path):
    return path.read_text(encoding="utf-8")


def read_json(path):
    return json.loads(read_text(path))


def parse_csv(text):
    return list(csv.DictReader(text.splitlines(keepends=True)))


def assert_contains(actual, expected, path):
    """Asserts equality, except that a dictionary at any depth of `actual` may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has no key {key!r}"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path} has {len(actual)} items, expected {len(expected)}"
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{index}]")
    else:
        assert actual == expected, f"{path} is {actual!r}, expected {expected!r}"


def assert_course_export_matches(installation, expected_course_directory, output_directory):
    installation.run_command("export", "course", expected_course_directory.name, output_directory)
    for expected_file in expected_course_directory.iterdir():
        parse = tomllib.loads if expected_file.suffix == ".toml" else parse_csv
        actual = parse(read_text(output_directory / expected_file.name))
        assert_contains(actual, parse(read_text(expected_file)), expected_file.name)


def export_risks(installation, course_key):
    return parse_csv(installation.run_command("export", "risks", "--course", course_key))


def export_student(installation, student_key, output_directory):
    output_file = output_directory / f"{student_key}.json"
    installation.run_command("student", "export", student_key, output_file)
    return read_json(output_file)


def assert_risks_are_close(actual_rows, expected_file):
    expected_rows = parse_csv(read_text(expected_file))
    assert {row["learner"]: row["basis"] for row in actual_rows} == {
        row["learner"]: row["basis"] for row in expected_rows
    }
    for column in RISK_COLUMNS:
        expected = {row["learner"]: float(row[column]) for row in expected_rows}
        actual = {row["learner"]: float(row[column]) for row in actual_rows}
        assert actual == pytest.approx(expected, abs=RISK_TOLERANCE), column


def get_status(installation):
    return json.loads(installation.run_command("status", "--json"))


def get_roster_sizes(installation):
    return {course["key"]: course["roster"] for course in get_status(installation)["courses"]}


def create_database(request, template_name="template1"):
    """Returns the URL of a new PostgreSQL database, which is dropped at the end of the scope of `request`."""
    postgres, database_name = request.getfixturevalue("postgres"), f"release_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE DATABASE {database_name} TEMPLATE {template_name}")
    request.addfinalizer(lambda: postgres.execute(f"DROP DATABASE {database_name} WITH (FORCE)"))
    return postgres.get_database_url(database_name)


def clone_installation(request, source, data_directory):
    shutil.copytree(source.data_directory, data_directory)
    database_url = source.database_url and create_database(request, source.database_url.rpartition("/")[2])
    return replace(source, data_directory=data_directory, database_url=database_url)


@pytest.fixture(scope="module")
def expected_directory(tmp_path_factory):
    return extract_archive("expected.tar.xz", tmp_path_factory.mktemp("expected"))


@pytest.fixture(scope="module")
def inputs(expected_directory):
    return read_json(expected_directory / "inputs.json")


@pytest.fixture(scope="module")
def services(inputs):
    with MockServices(inputs) as services:
        yield services


@pytest.fixture(scope="module", params=["data_directory", "sqlite_restore", "postgresql_restore"])
def upgraded_installation(request, tmp_path_factory, services):
    """The release's data after migration. Tests use clones of it."""
    data_directory = extract_archive("data-directory.tar.xz", tmp_path_factory.mktemp("upgraded"))
    database_url = create_database(request) if request.param == "postgresql_restore" else ""
    installation = Installation(data_directory, services.proxy_url, database_url)
    if request.param == "data_directory":
        installation.run_command("course", "list")
    else:
        (data_directory / "forewarn.sqlite3").unlink()  # The key files remain, because a backup omits them.
        installation.run_command("restore", FIXTURE_DIRECTORY / "backup.zip")
    return installation


@pytest.fixture
def installation(request, upgraded_installation, tmp_path):
    return clone_installation(request, upgraded_installation, tmp_path / "data")


@pytest.fixture
def empty_installation(services, tmp_path):
    return Installation(tmp_path / "data", services.proxy_url)


@pytest.fixture(scope="module")
def server(request, upgraded_installation, inputs, tmp_path_factory):
    installation = clone_installation(request, upgraded_installation, tmp_path_factory.mktemp("server") / "data")
    with MockServices(inputs) as services:
        installation.proxy_url = services.proxy_url
        mail_settings = {"FOREWARN_SMTP_URL": services.smtp_url, "FOREWARN_MAIL_FROM": "forewarn@sample.example"}
        with installation.run_server(**mail_settings) as base_url:
            yield Server(base_url, installation, services)


@pytest.fixture
def session():
    with create_http_session() as session:
        yield session


def sign_in_as_admin(session, server, inputs):
    sign_in_url = f"{server.base_url}/admin/sign-in"
    fields = {field["name"]: field.get("value", "") for field in parse_html(session.get(sign_in_url))("input")}
    response = session.post(sign_in_url, fields | inputs["admin"])
    assert response.status_code == 200, response.text


def test_every_table_keeps_its_rows(installation, expected_directory):
    expected_counts = read_json(expected_directory / "row-counts.json")
    assert min(expected_counts.values()) > 0
    for release_name, expected_count in expected_counts.items():
        if table_name := MIGRATED_TABLE_NAMES.get(release_name, release_name):
            row_count = installation.count_rows(table_name)
            if release_name == "audit_log":  # Each command appends an entry.
                assert row_count >= expected_count
            else:
                assert row_count == expected_count, table_name


def test_course_exports_are_unchanged(installation, expected_directory, tmp_path):
    for course_key in (FINISHED_COURSE, LTI_COURSE, SEMINAR_COURSE):
        assert_course_export_matches(installation, expected_directory / "courses" / course_key, tmp_path / course_key)


def test_undoing_an_import_restores_the_stored_course(installation, expected_directory, tmp_path):
    course_directory = expected_directory / "courses" / FINISHED_COURSE
    wrong_directory = shutil.copytree(course_directory, tmp_path / "wrong")
    for file in wrong_directory.glob("*.csv"):
        file.write_text(read_text(file).partition("\n")[0], encoding="utf-8")
    installation.run_command("import", "course", wrong_directory)
    assert get_roster_sizes(installation)[FINISHED_COURSE] == 0
    installation.run_command("import", "undo", "1")
    assert_course_export_matches(installation, course_directory, tmp_path / "restored")


def test_stored_risks_are_unchanged(installation, expected_directory):
    for course_key in (FINISHED_COURSE, LTI_COURSE):
        expected = parse_csv(read_text(expected_directory / "risks" / f"{course_key}.csv"))
        assert_contains(export_risks(installation, course_key), expected, course_key)


def test_student_exports_and_case_histories_are_unchanged(installation, expected_directory, tmp_path):
    """The exports also hold restrictions, prediction inputs, and decompressed original statements."""
    for student_key in ("6", "7", "8", "9", "14", "15", "1001"):
        expected = read_json(expected_directory / "students" / f"{student_key}.json")
        actual = export_student(installation, student_key, tmp_path)
        for document in (expected, actual):
            del document["exported_at"]
            del document["audit_log"][0]  # The newest entry records the export itself.
        assert_contains(actual, expected, f"student {student_key}")


def test_original_statements_decode(installation, inputs, expected_directory, tmp_path):
    exported = export_student(installation, "6", tmp_path)
    assert inputs["stored_statement"] in [row["original"] for row in exported["statements"]]
    assert "soon" in [row["original"]["timestamp"] for row in exported["set_aside"]]
    installation.run_command("source", "reread")
    assert_course_export_matches(installation, expected_directory / "courses" / LTI_COURSE, tmp_path / "course")


def test_model_list_is_unchanged(installation, expected_directory):
    expected_lines = read_text(expected_directory / "model-list.txt").splitlines()[1:]
    actual_lines = installation.run_command("model", "list").splitlines()[1:]
    # The first three columns are the id, the risk and the training date.
    assert [line.split()[:3] for line in actual_lines] == [line.split()[:3] for line in expected_lines]


def test_stored_models_score(installation, expected_directory, tmp_path):
    assert get_status(installation)["paused"] == ["training"]
    installation.run_command("run", "--course", LTI_COURSE, "--as-of", NEXT_DATE)
    expected_file = expected_directory / "rescored-risks" / f"{LTI_COURSE}.csv"
    assert_risks_are_close(export_risks(installation, LTI_COURSE), expected_file)
    predictions = {row["day"]: row for row in export_student(installation, "6", tmp_path)["predictions"]}
    assert (predictions[NEXT_DATE]["performance_model_id"], predictions[NEXT_DATE]["engagement_model_id"]) == (1, 4)


def test_secrets_decrypt(installation, services, inputs):
    services.lrs_credentials.clear()
    services.gradebook_tokens.clear()
    installation.run_command("feed", "pull", "lrs")
    installation.run_command("gradebook", "pull", "--course", LTI_COURSE)
    assert services.lrs_credentials[0] == inputs["lrs"]
    assert services.gradebook_tokens[0] == inputs["gradebook_token"]


def test_erased_student_is_absent_and_rejected_on_import(installation, inputs, tmp_path):
    student, statement_count = inputs["erased_student"], get_status(installation)["statements"]
    student_keys = (student["key"], "6")  # Student 6 is the control, whose data must be accepted.
    statements = [
        inputs["stored_statement"]
        | {"id": str(uuid.uuid4()), "actor": {"account": {"homePage": inputs["lms_url"], "name": student_key}}}
        for student_key in student_keys
    ]
    statement_file, roster_file = tmp_path / "statements.json", tmp_path / "roster.csv"
    statement_file.write_text(json.dumps(statements))
    installation.run_command("import", "statements", statement_file, "--source", "lms")
    assert get_status(installation)["statements"] == statement_count + 1

    roster_file.write_text(f"learner,email\n{student['key']},\n98,{student['email']}\n99,control@sample.example\n")
    installation.run_command("import", "roster", roster_file, "--course", LTI_COURSE)
    installation.run_command("export", "course", LTI_COURSE, tmp_path / "course")
    exported_keys = {
        row.get("learner") for path in (tmp_path / "course").glob("*.csv") for row in parse_csv(read_text(path))
    }
    assert exported_keys & {student["key"], "98", "99"} == {"99"}


def test_unfinished_erasures_complete(installation):
    assert installation.run_command("student", "erasures").count("Erased.") < 3
    installation.run_command("model", "resume", "training")
    output = installation.run_command("student", "erasures")
    assert output.count("Erased.") == 3, output
    assert get_roster_sizes(installation)[SEMINAR_COURSE] == 2


def test_lti_key_set_is_unchanged(server, session, expected_directory):
    actual = session.get(f"{server.base_url}/lti/jwks").json()
    assert_contains(actual, read_json(expected_directory / "jwks.json"), "jwks")


def test_admin_signs_in(server, session, inputs):
    admins_url = f"{server.base_url}/admin/admins"
    assert "invited@sample.example" not in get_page_text(session, admins_url)
    sign_in_as_admin(session, server, inputs)
    assert "invited@sample.example" in get_page_text(session, admins_url)


def test_source_credentials_are_accepted(server, session, inputs):
    credentials = tuple(inputs["source_credentials"].split(":"))
    response = session.post(f"{server.base_url}/xapi/statements", json=[inputs["stored_statement"]], auth=credentials)
    assert (response.status_code, response.json()) == (200, [inputs["stored_statement"]["id"]])


def test_instructor_launches_and_sees_case_history(server, session, expected_directory):
    expected = read_json(expected_directory / "students" / "6.json")
    panel_url = server.services.launch_as_instructor(session, server.base_url)
    student_list = parse_html(session.get(urljoin(panel_url, "students")))
    link = next(link for link in student_list("a") if link.text.strip() == expected["roster"][0]["name"])
    page_text = get_page_text(session, urljoin(panel_url, link["href"]))
    assert len(expected["notes_and_messages"]) == 2
    for entry in expected["notes_and_messages"]:
        assert " ".join(entry["text"].split()) in page_text


def test_stored_report_opens_and_is_marked_out_of_date(server, session):
    insights_url = urljoin(server.services.launch_as_instructor(session, server.base_url), "insights")
    page = parse_html(session.get(f"{insights_url}/studies/2"))
    assert "Problem 8b causes the most trouble" in page.select_one(".opening").text
    assert "an earlier version of Forewarn made it" in page.text


def test_scheduler_runs_pending_jobs(server, session, inputs):
    services = server.services
    sign_in_as_admin(session, server, inputs)
    insights_url = urljoin(services.launch_as_instructor(session, server.base_url), "insights")

    def count_queued_messages():
        return sum(b"Subject: Queued before the upgrade" in envelope.content for envelope in services.mail_envelopes)

    def wait_for_text(url, expected_text):
        wait_until(lambda: expected_text in get_page_text(session, url), f"{expected_text!r} at {url}")

    wait_until(count_queued_messages, "the queued message")
    wait_until(lambda: services.lrs_credentials, "the LRS pull")
    wait_until(lambda: services.gradebook_tokens, "the gradebook pull")
    wait_until(lambda: get_roster_sizes(server.installation)["moodle-3"] == 1, "the roster sync")
    wait_until(lambda: get_roster_sizes(server.installation)[SEMINAR_COURSE] == 2, "the erasure")
    wait_for_text(f"{server.base_url}/admin/sources/set-aside", "Statements read again")
    # The seminar has no outcomes, so its job ends with an error that the page displays.
    wait_for_text(f"{server.base_url}/admin/courses/3/track-record", "has no outcomes")
    # The queued study has id 3, and the page links to its report only after it completes.
    wait_until(lambda: parse_html(session.get(insights_url)).select("a[href$='/studies/3']"), "the queued study")
    assert count_queued_messages() == 1


def test_exported_course_imports(empty_installation, expected_directory, tmp_path):
    course_directory = expected_directory / "courses" / FINISHED_COURSE
    empty_installation.run_command("import", "course", course_directory)
    assert_course_export_matches(empty_installation, course_directory, tmp_path / "course")


def test_prior_file_loads_and_scores(empty_installation, expected_directory):
    empty_installation.run_command("import", "course", expected_directory / "courses" / LTI_COURSE)
    empty_installation.run_command("model", "pause", "training")
    prior_path = str(expected_directory / "prior.toml")
    empty_installation.run_command("run", "--course", LTI_COURSE, "--as-of", RELEASE_DATE, FOREWARN_PRIOR=prior_path)
    expected_file = expected_directory / "prior-risks" / f"{LTI_COURSE}.csv"
    assert_risks_are_close(export_risks(empty_installation, LTI_COURSE), expected_file)
