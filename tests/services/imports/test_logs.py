from tests.support.courses import LMS_URL
from tests.support.gradebooks import SAMPLE_SITE_URL, SAMPLES_DIRECTORY
from tests.support.lms import sqlite_only

DAY_FIRST = ("--dates", "day-first")
LOG_HEADER = "Time,User full name,Affected user,Event context,Component,Event name,Description,Origin,IP address\n"
BOOKROLL_HEADER = "userid,contentsid,operationname,pageno,marker,memo_length,devicecode,eventtime\n"
OPEN_ROW, NEXT_ROW = "a,book,OPEN,1,,0,pc,2027-02-03 10:00:00\n", "a,book,NEXT,1,,0,pc,2027-02-03 10:00:09\n"


def build_log_row(time, event, description, context="Quiz: Quiz 1"):
    return f"\"{time}\",Sam,-,{context},Quiz,{event},The user with id '6' {description}.,web,127.0.0.1\n"


def test_a_moodle_log_imports_only_student_actions(course):
    course.create_test_course({"activities": [f"{LMS_URL}/course/view.php?id=3"]}, roster="learner\n5\n6\n8\n9\n")
    assert "pass --dates" in course.run_import("log", SAMPLES_DIRECTORY / "log.csv", fails=True)
    assert "None of it lies within the course's dates" in course.run_import(
        "log", SAMPLES_DIRECTORY / "log.csv", *DAY_FIRST
    )
    page, essay, quiz = (
        f"{LMS_URL}/mod/{name}/view.php?id={id_}" for name, id_ in (("page", 6), ("assign", 7), ("quiz", 8))
    )
    # Excluded: a teacher's grading, and events of an admin logged in as student 9.
    assert course.export_dataset_rows("events", "learner", "action", "item", "kind") == [
        ("5", "VIEW", "", "navigation"),
        ("5", "VIEW", page, "reading"),
        *[("5", "VIEW", essay, "homework")] * 3,
        ("5", "VIEW", quiz, "quiz"),
    ]
    assert course.export_dataset_rows("events", "time")[0] == ("2027-01-02T17:47:24+00:00",)
    assert (page, "Reading: one") in course.export_dataset_rows("items", "item", "title")
    assert course.export_score_rows() == [(learner, "Q&A essay", "ungraded") for learner in "568"]


@sqlite_only
def test_events_that_only_affect_a_student_are_not_activity(course):
    course.create_test_course(roster="learner\n6\n")
    module = "for the quiz with course module id '8'"
    names = ["User graded", "Course activity completion updated", "Quiz attempt abandoned", "Quiz attempt reopened"]
    rows = [build_log_row("13/02/27, 10:05", name, module) for name in [*names, "Quiz attempt submitted"]]
    rows.append(build_log_row("13/02/27, 10:00", "Quiz attempt started", module))
    course.run_import("log", LOG_HEADER + "".join(rows), "--timezone", "Europe/Berlin")
    assert course.export_dataset_rows("events", "time", "action") == [
        ("2027-02-13T09:00:00+00:00", "START"),
        ("2027-02-13T09:05:00+00:00", "SUBMIT"),
    ]


@sqlite_only
def test_a_click_in_both_the_log_and_the_statements_counts_once(course):
    course.create_sample_course()
    course.import_sample_statements()
    before = course.export_datasets()
    submit = next(row for row in before["events"] if row["action"] == "SUBMIT" and "/quiz/" in row["item"])
    module_id = submit["item"].removeprefix(f"{SAMPLE_SITE_URL}/mod/quiz/view.php?id=")
    module = f"for the quiz with course module id '{module_id}'"
    duplicate_rows = [
        build_log_row(submit["time"][:16], name, module)
        for name in ("Quiz attempt submitted", "Quiz attempt summary viewed")
    ]
    course.run_import(
        "log", LOG_HEADER + "".join(duplicate_rows) + build_log_row("2026-12-24 10:00", "Course module viewed", module)
    )
    after = course.export_datasets()
    assert (after["events"][1:], after["scores"]) == (before["events"], before["scores"])


@sqlite_only
def test_a_roster_without_moodle_user_ids_is_reported(course):
    course.create_test_course({"account_homes": [], "activities": []}, roster="learner,name\n5,Someone Else\n")
    assert "Moodle's user ids" in course.run_import("log", SAMPLES_DIRECTORY / "log.csv", *DAY_FIRST, fails=True)


def test_a_bookroll_log_imports_reading_events(course):
    course.create_test_course(roster="learner\na\n")
    extra_rows = "a,book,ADD MARKER,2,yellow,0,pc,2027-02-03 10:00:05\nb,book,QUIZ_ANSWER,,,0,pc,2027-02-03 11:00\n"
    report = course.run_import(
        "log", BOOKROLL_HEADER + NEXT_ROW + OPEN_ROW + extra_rows + "t,book,REGIST CONTENTS,0,,0,pc,2027-02-01 09:00\n"
    )
    assert "not on the roster: 1 event" in report
    assert course.export_dataset_rows("events", "learner", "action", "item", "kind", "page", "detail") == [
        ("a", "OPEN", "book", "reading", "1", ""),
        ("a", "ADD_MARKER", "book", "reading", "2", "difficult"),
        ("a", "NEXT", "book", "reading", "1", ""),
        ("b", "ANSWER_QUIZ", "book", "reading", "", ""),
    ]


@sqlite_only
def test_logs_accumulate_and_overlapping_rows_count_once(course):
    course.create_test_course(roster="learner\na\n", events="learner,time,action\na,2027-02-01,VIEW\n")
    for text in (OPEN_ROW + NEXT_ROW, NEXT_ROW + NEXT_ROW, NEXT_ROW + NEXT_ROW):
        course.run_import("log", BOOKROLL_HEADER + text)
    assert "only a header" in course.run_import("log", BOOKROLL_HEADER, "--replace", fails=True)
    assert course.export_dataset_rows("events", "action") == [("VIEW",), ("OPEN",), ("NEXT",), ("NEXT",)]
    assert "row 3, column eventtime" in course.run_import(
        "log", BOOKROLL_HEADER + OPEN_ROW + "a,b,OPEN,1,,0,pc,x", "--replace", fails=True
    )
    course.run_import("log", BOOKROLL_HEADER + OPEN_ROW, "--replace")
    assert course.export_dataset_rows("events", "action") == [("VIEW",), ("OPEN",)]


def test_progsnap_submissions_are_homework_with_scores(course):
    course.create_test_course(roster="learner\na\n", assessments="assessment,title,max\np1,Loops,10\n")
    course.run_import(
        "log",
        "Order,SubjectID,EventType,ProblemID,Score,ExecutionID,ServerTimestamp,ServerTimezone,EventInitiator\n"
        "2,a,Submit,p1,,x,2027-02-03T10:00:00,-0500,\n"
        "1,a,File.Edit,p1,,,2027-02-03T10:00:00,-500,UserDirectAction\n"
        "3,a,Run.Test,p1,1,x,2027-02-03T10:00:00,-0500,\n"
        "4,a,Run.Test,p1,0,x,2027-02-03T10:00:00,-0500,\n"
        "5,a,File.Edit,p1,,,2027-02-03T10:01:00,-0500,InstructorDirectAction\n"
        "6,a,Submit,p1,1.0,,2027-02-03T15:02:00,UTC,\n"
        "7,UNKNOWN,Submit,p1,1.0,,2027-02-03T15:02:00,0,\n",
    )
    assert course.export_dataset_rows("events", "time", "action", "item", "kind") == [
        ("2027-02-03T15:00:00+00:00", "FILE_EDIT", "p1", "homework"),
        ("2027-02-03T15:00:00+00:00", "SUBMIT", "p1", "homework"),
        ("2027-02-03T15:02:00+00:00", "SUBMIT", "p1", "homework"),
    ]
    assert course.export_score_rows("submitted") == [
        ("a", "Loops", "10/10", "2027-02-03T15:02"),
        ("a", "Loops", "5/10", "2027-02-03T15:00"),
    ]


@sqlite_only
def test_progsnap_without_submit_takes_scored_runs(course):
    course.create_test_course(roster="learner\na\n")
    header = "Subject ID,event_type,ProblemID,Score,ClientTimestamp,*\n"
    course.run_import(
        "log", header + "a,Run.Program,p,0.25,2027-02-03T10:00:00\na,Compile.Error,p,,2027-02-03T10:00:00\n"
    )
    assert (course.export_dataset_rows("events", "action"), course.export_score_rows()) == (
        [("SUBMIT",)],
        [("a", "", "0.25/1")],
    )
    assert "row 2, column Score" in course.run_import("log", header + "a,Submit,p,80,2027-02-03T10:00:00\n", fails=True)
