import json
from datetime import date, datetime

import pytest
import xlsxwriter

from forewarn.db.courses import datasets
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.records import load_records
from forewarn.files.folder import read_records
from tests.support.courses import export_course_rows, write_course
from tests.support.gradebooks import SAMPLES_DIRECTORY, get_column_values

ROSTER = "learner,name\ns1,Ann\ns2,Bo\n"
EVENTS = "learner,time,action\ns1,2027-02-03 10:00,OPEN\n"
COMPLETE_DATASETS = {
    "roster": "learner,name,email,section,joined,left\ns1,Ann,a@x.example,A,2027-01-20,\ns2,Bo,,,,2027-03-01\n",
    "events": "learner,time,action,item,kind,page,attempt,detail,count\n"
    "s1,2027-04-03 10:00:00.25,ADD_MARKER,b1,reading,3,1,difficult,2\n",
    "items": "item,title,pages\nb1,Book,12\n",
    "assessments": "assessment,title,due,weight,max,optional\nq1,Quiz,2027-02-20,0,20,true\n",
    "scores": "learner,assessment,submitted,score,graded,excused,due\n"
    "s1,q1,2027-02-19 09:00,,,,\ns1,q1,2027-02-19 09:00,0,2027-02-22 12:00,,2027-02-25\ns2,q1,,,,yes,\n",
    "outcomes": "learner,outcome,grade\ns1,,65.5\ns2,withdrawn,\n",
}


@pytest.fixture
def import_and_export(forewarn, tmp_path):
    """Return a function that imports a course folder with `files` and returns the exported rows."""

    def run_import(settings=None, options=(), **files):
        directory = write_course(tmp_path / f"in{len(list(tmp_path.iterdir()))}", settings, **files)
        forewarn("import", "course", directory, *options)
        return export_course_rows(forewarn, tmp_path / "out")

    return run_import


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def list_batches(database):
    with database.begin_read() as connection:
        return connection.exec_driver_sql("SELECT id, course_id FROM batches ORDER BY id").all()


def test_every_column_is_imported(import_and_export):
    exported = {
        dataset_name: [",".join(row.values()) for row in rows]
        for dataset_name, rows in import_and_export(**COMPLETE_DATASETS).items()
    }
    assert exported == {
        "roster": ["s1,Ann,a@x.example,A,2027-01-20T00:00:00+00:00,", "s2,Bo,,,,2027-03-01T00:00:00+00:00"],
        "events": ["s1,2027-04-03T10:00:00.250+01:00,ADD_MARKER,b1,reading,3,1,difficult,2"],
        "items": ["b1,Book,12"],
        "assessments": ["q1,Quiz,2027-02-20T23:59:59+00:00,0.0,20.0,true"],
        "scores": [
            "s1,q1,2027-02-19T09:00:00+00:00,,,false,,,,,,",
            "s1,q1,2027-02-19T09:00:00+00:00,0.0,2027-02-22T12:00:00+00:00,false,2027-02-25T23:59:59+00:00,,,,,",
            "s2,q1,,,,true,,,,,,",
        ],
        "outcomes": ["s1,,65.5", "s2,withdrawn,"],
    }


def test_settings_alone_or_header_only_files_create_a_course(import_and_export):
    assert not any(import_and_export().values())
    assert not any(
        import_and_export(
            **{dataset_name: text.partition("\n")[0] for dataset_name, text in COMPLETE_DATASETS.items()}
        ).values()
    )


def test_import_is_idempotent(import_and_export, database):
    first, batches = import_and_export(**COMPLETE_DATASETS), list_batches(database)
    assert (import_and_export(**COMPLETE_DATASETS), list_batches(database)) == (first, batches)


def test_a_file_replaces_its_earlier_copy_and_leaves_the_others(import_and_export, database):
    import_and_export(roster=ROSTER, events=EVENTS)
    exported = import_and_export(events=EVENTS.replace("OPEN", "CLOSE"))
    assert (get_column_values(exported["events"], "action"), len(exported["roster"])) == (["CLOSE"], 2)
    assert len(list_batches(database)) == 2
    assert import_and_export(events="learner,time,action\n")["events"] == []


def test_duplicate_rows_are_kept_and_sorting_by_time_is_stable(import_and_export):
    rows = ["s1,2028-01-01,LATE", *(f"s1,2027-02-03,{action}" for action in "ZAAM"), "s1,2026-01-01,EARLY"]
    events = import_and_export(roster=ROSTER, events="learner,time,action\n" + "\n".join(rows))["events"]
    assert get_column_values(events, "action") == ["EARLY", "Z", "A", "A", "M", "LATE"]
    assert {(row["kind"], row["count"]) for row in events} == {("other", "1")}


def test_importing_several_course_folders_is_atomic(forewarn, import_and_export, database, tmp_path):
    before, batches = import_and_export(roster=ROSTER, events=EVENTS), list_batches(database)
    changed = write_course(tmp_path / "a", {"title": "Renamed"}, events=EVENTS.replace("OPEN", "CLOSE"))
    new = write_course(tmp_path / "b", {"key": "new"}, roster=ROSTER)
    broken = write_course(tmp_path / "c", {"key": "broken"}, events=EVENTS + "s1,soon,OPEN\n")
    forewarn("import", "course", changed, new, broken, fails=True)
    assert (export_course_rows(forewarn, tmp_path / "out"), list_batches(database)) == (before, batches)
    assert "Statistics 101" in (tmp_path / "out/course.toml").read_text()
    assert "no course" in forewarn("export", "course", "new", tmp_path / "x", fails=True).stderr
    forewarn("import", "course", changed, new)
    assert len(export_course_rows(forewarn, tmp_path / "x", "new")["roster"]) == 2


def test_two_folders_cannot_share_a_key(forewarn, tmp_path):
    directories = [write_course(tmp_path / name) for name in "ab"]
    assert "both have the key" in forewarn("import", "course", *directories, fails=True).stderr


def test_a_long_import_is_staged_invisibly_in_short_transactions(import_and_export, database, monkeypatch):
    import_and_export(roster=ROSTER, events=EVENTS)
    insert, observed_counts = datasets.insert_values, []

    def record_insert(connection, table, columns, values):
        with database.begin_read() as read_connection:
            visible_count = load_records(read_connection, get_course_by_key(read_connection, "stat101")).events.height
        observed_counts.append((len(values) // len(columns), visible_count))
        insert(connection, table, columns, values)

    monkeypatch.setattr(datasets, "INSERT_BATCH_SIZE", 2)
    monkeypatch.setattr(datasets, "insert_values", record_insert)
    assert len(import_and_export(events=EVENTS + "s2,2027-02-04,OPEN\n" * 4)["events"]) == 5
    assert observed_counts == [(2, 1), (2, 1), (1, 1)]


def test_unlinked_rows_are_linked_once_their_learner_is_imported(forewarn, import_and_export, tmp_path):
    directory = write_course(tmp_path / "a", roster=ROSTER, events=EVENTS + "s9,2027-02-04,OPEN\n" * 2)
    assert "2 rows wait unlinked" in forewarn("import", "course", directory).stderr
    import_and_export(roster=ROSTER + "s9,Cy\n")
    assert read_records(tmp_path / "out").filter_as_of(date(2027, 3, 1)).events["learner"].to_list() == [
        "s1",
        "s9",
        "s9",
    ]


def test_enrolment_scores_and_outcomes_are_known_from_their_dates(tmp_path):
    records = read_records(write_course(tmp_path, **COMPLETE_DATASETS))
    enrolled = [records.filter_enrolled(date(2027, *day))["learner"].to_list() for day in ((1, 20), (3, 1), (3, 2))]
    assert enrolled == [["s2"], ["s1", "s2"], ["s1"]]
    assert [records.filter_as_of(date(2027, 2, day)).scores["score"].count() for day in (22, 23)] == [0, 1]
    assert [records.filter_as_of(date(2027, 5, day)).outcomes.height for day in (28, 29)] == [0, 2]


@pytest.mark.parametrize(
    ("dataset_name", "text", "message"),
    [
        ("events", EVENTS + "\ns1,soon,OPEN", "events.csv, row 4, column time: 'soon' is not a date"),
        ("events", EVENTS + "s1,2027-02-30,OPEN", "row 3, column time"),
        ("events", EVENTS + ",2027-02-03,OPEN", "row 3, column learner: the cell is empty"),
        ("events", EVENTS + "s1,2027-02-03,OPEN,more", "row 3, column number 4: 'more' lies beyond the header"),
        ("events", EVENTS + 's1,2027-02-03,"OPEN', "row 3: a quotation mark"),
        ("events", "learner,time\n", "events.csv has no column action"),
        ("events", "learner,time,action,Kind\ns1,2027-02-03,A,nap", "row 2, column Kind: 'nap' is not one of reading"),
        ("events", "learner,time,action,count\ns1,2027-02-03,A,1.5", "row 2, column count"),
        ("events", "learner,time,action\ns1,03/02/2027,A", "pass --dates day-first or --dates month-first"),
        ("events", "learner,time,action\ns1,3 Feb,A", "pass --year"),
        ("roster", ROSTER + "s1,Anne", "row 4, column learner: 's1' has an earlier row"),
        ("roster", "learner,name,Name\ns1,Ann,Bo", "has the column 'Name' twice"),
        ("roster", "learner\nZoë".encode("cp1252"), "roster.csv is not UTF-8 text: pass --encoding"),
        ("roster", "", "roster.csv has no header row"),
        ("assessments", "assessment,max\nq,0", "row 2, column max"),
        ("assessments", "assessment,weight\nq,-1", "row 2, column weight"),
        ("scores", "learner,assessment,submitted,score\ns1,q,2027-02-03,NaN", "row 2, column score"),
        ("scores", "learner,assessment,submitted,score\ns1,q,,5", "row 2, column submitted"),
        ("outcomes", "learner,outcome\ns1,maybe", "row 2, column outcome"),
        ("outcomes", "learner,grade\ns1,0.65\ns2,0.3", "looks like a fraction"),
    ],
)
@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_errors_name_the_file_row_and_column(forewarn, tmp_path, dataset_name, text, message):
    result = forewarn("import", "course", write_course(tmp_path / "a", **{dataset_name: text}), fails=True)
    assert message in result.stderr
    assert f"{dataset_name}.csv" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "learner;assessment;submitted;score\ns1;q;2027-02-13 10:00;7,5\n",
        "\ufeffLearner,ASSESSMENT,Submitted,Score\r\ns1,q,2027-02-13 10:00,7.5\r\n",
        'learner,assessment,submitted,score\r"s1",q,13/02/2027 10:00,"7,5"\r',
        "Marks, spring\n\nlearner,assessment,submitted,score\n,,,\n s1 , q ,2/13/27 10:00 AM,7.5\n\nTotal,,,7.5\n",
        "learner\tassessment\tsubmitted\tscore\ns1\tq\t13.02.2027 10:00\t7.5",
    ],
)
def test_parsing_is_independent_of_the_csv_dialect(tmp_path, text):
    (row,) = read_records(write_course(tmp_path, scores=text)).scores.rows()
    assert row[:4] == ("s1", "q", datetime.fromisoformat("2027-02-13T10:00Z"), 7.5)


def test_a_workbook_reads_like_its_csv(tmp_path):
    with xlsxwriter.Workbook(write_course(tmp_path / "x") / "assessments.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(2, 0, ["assessment", "title", "due", "weight", "max", "optional"])
        sheet.write_row(3, 0, ["q1", "Quiz", None, 0, 20, True])
        sheet.write_datetime(3, 2, date(2027, 2, 20), workbook.add_format({"num_format": "dd/mm/yy"}))
    expected = read_records(write_course(tmp_path / "c", assessments=COMPLETE_DATASETS["assessments"])).assessments
    assert read_records(tmp_path / "x").assessments.equals(expected)


def test_date_options_resolve_ambiguous_dates(import_and_export):
    events = "learner,time,action\ns1,03/11,A\ns1,12 Jan,B\n"
    winter_term = {"start": "2026-09-01", "end": "2027-01-31"}
    exported = import_and_export(winter_term, ["--dates", "day-first", "--year", 2026], events=events)
    assert [row["time"][:10] for row in exported["events"]] == ["2026-11-03", "2027-01-12"]


def test_text_round_trips_through_export_and_import(forewarn, import_and_export, tmp_path):
    texts = ["=1+1", "+49 1", "-", "@me", "'", 'say "hi"', "a\nb", "a\r\nb", "NA", "null", "007", "1e3", "a;b", "名前"]
    quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
    roster = "learner,name\n" + "".join(f"{text},{text}\n" for text in quoted)
    names = get_column_values(
        import_and_export(**COMPLETE_DATASETS | {"roster": roster}, settings={"title": 'A "b"\n=c'})["roster"], "name"
    )
    assert names == ["'=1+1", "'+49 1", "'-", "'@me", *texts[4:]]
    assert read_records(tmp_path / "out").roster.select("learner", "name").rows() == [(text, text) for text in texts]
    forewarn("import", "course", tmp_path / "out")
    forewarn("export", "course", "stat101", tmp_path / "again")
    assert read_files(tmp_path / "again") == read_files(tmp_path / "out")


def test_statement_data_round_trips_without_duplicates(forewarn, import_and_export, tmp_path, monkeypatch):
    statements = json.loads((SAMPLES_DIRECTORY / "statements.json").read_text())
    site = statements[0]["actor"]["account"]["homePage"]
    raw_score_statement = {
        "actor": {"account": {"homePage": site, "name": "6"}},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": f"{site}/out-of-what"},
        "result": {"score": {"raw": 7}},
        "timestamp": "2027-02-03T10:00:00.123456Z",
    }
    (tmp_path / "said.json").write_text(json.dumps([*statements, raw_score_statement]))
    forewarn("import", "statements", tmp_path / "said.json", "--source", "moodle")
    links = {"activities": [f"{site}/course/view.php?id=2", f"{site}/out-of-what"], "account_homes": [site]}
    exported = import_and_export(links, roster="learner\n6\n7\n", events="learner,time,action\n6,2027-02-03,OPEN\n")
    assert len(exported["events"]) > 10
    assert {"15.0", ""} <= set(get_column_values(exported["scores"], "score"))
    for export_name in ("same database", "another"):
        forewarn("import", "course", tmp_path / "out")
        forewarn("export", "course", "stat101", tmp_path / export_name)
        assert read_files(tmp_path / export_name) == read_files(tmp_path / "out")
        monkeypatch.setenv("FOREWARN_DATABASE_URL", f"sqlite:///{tmp_path}/another.sqlite3")
