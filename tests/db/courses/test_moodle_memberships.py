"""Team submissions and enrolment times in Moodle's statements and log."""

import csv
import io

import pytest

from tests.integrations.xapi.test_moodle import ESSAY, SUBMIT, build_moodle_statement
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.statements import VIEWED, build_account, build_activity
from tests.support.statuses import AUTUMN_TERM, list_learners_in_state, load_status_matrix

LEARNERS = [str(user_id) for user_id in range(11, 23)]
TITLE = "Team report"


@pytest.fixture
def school(receiver):
    assessments = f"assessment,title,due\n{ESSAY},{TITLE},2026-10-09\n"
    receiver.add_course(AUTUMN_TERM, "\n".join(["learner", *LEARNERS]), assessments=assessments)
    return receiver


def build_user_statement(user_id, event, verb, target, day):
    overrides = {"actor": build_account(str(user_id)), "timestamp": f"2026-{day}T11:00:00Z"}
    return build_moodle_statement(event, verb, target) | overrides


def post_submissions(school, user_ids):
    target = build_activity(ESSAY, name=TITLE)
    school.post_statements(
        *(build_user_statement(user_id, "assessable_submitted", SUBMIT, target, "10-08") for user_id in user_ids)
    )


def post_groups(school, *groups):
    school.post_statements(
        *(
            build_user_statement(
                user_id,
                "group_member_added",
                "http://activitystrea.ms/join",
                f"{LMS_URL}/group/index.php?id={index}",
                "09-02",
            )
            for index, members in enumerate(groups)
            for user_id in members
        )
    )


def import_log(school, rows):
    """`rows` are (day, event name, description), oldest first."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["Time", "User full name", "Event context", "Event name", "Description"])
    writer.writerows(
        [f"2026-{day} 11:00", "A User", f"Assignment: {TITLE}", *fields] for day, *fields in reversed(rows)
    )
    (file := school.directory / "log.csv").write_text(text.getvalue())
    return school.forewarn("import", "log", file, "--course", "stat101").output


def build_group_row(user_id, group_id, change="added", day="09-02"):
    description = f"The user with id '2' {change} the user with id '{user_id}' to the group with id '{group_id}'."
    return day, f"Group member {change}", description


def build_submission_rows(user_id, group_id=None):
    module, prefix = "course module id '2'", f"The user with id '{user_id}'"
    suffix = f" for the group with id '{group_id}'." if group_id else "."
    saved = f"{prefix} created a file submission and uploaded '1' file/s in the assignment with {module}{suffix}"
    submitted = f"{prefix} has submitted the submission with id '9' for the assignment with {module}."
    return [("10-08", "Submission created.", saved), ("10-08", "A submission has been submitted.", submitted)]


def list_penalized_learners(database):
    """Return the learners whose features count the assignment as not done."""
    learners, matrix = load_status_matrix(database)
    is_penalized = ~matrix.is_completed[:, 0] & ~matrix.is_exempt[:, 0]
    return [learner for learner, flag in zip(learners, is_penalized, strict=True) if flag]


@pytest.mark.parametrize("team_size", [2, 3, 4])
def test_statements_without_groups_do_not_penalize_possible_team_mates(school, database, team_size):
    post_submissions(school, LEARNERS[::team_size])
    assert list_penalized_learners(database) == []
    assert len(school.export_datasets()["scores"]) == len(LEARNERS[::team_size])


def test_groups_with_one_submitter_each_are_teams(school, database):
    post_groups(school, (11, 12), (13, 14), (15, 16), (17, 18), range(11, 23))
    post_submissions(school, [11, 13, 15, 19, 20, 21, 22])
    assert list_penalized_learners(database) == list_learners_in_state(database, TITLE, "missing") == ["17", "18"]


def test_an_individual_assignment_is_missing_despite_groups(school, database):
    post_groups(school, *zip(LEARNERS[::2], LEARNERS[1::2], strict=True))
    post_submissions(school, set(LEARNERS) - {"12", "14"})
    assert list_learners_in_state(database, TITLE, "missing") == ["12", "14"]


def test_the_log_credits_the_teams_members_at_the_time_of_submission(school, database):
    rows = [build_group_row(user_id, 1 + index // 3) for index, user_id in enumerate(LEARNERS)]
    rows.append(build_group_row(13, 1, "removed", "09-20"))
    rows += [
        row for user_id, group_id in ((11, 1), (14, 2), (17, 3)) for row in build_submission_rows(user_id, group_id)
    ]
    for _ in range(2):
        assert "6 events and 3 submissions" in import_log(school, rows)
        assert list_learners_in_state(database, TITLE, "missing") == ["13", "20", "21", "22"]
        assert len(school.export_datasets()["scores"]) == 8
    assert {learner for (learner,) in school.export_event_rows("learner")} == {"11", "14", "17"}


@pytest.mark.parametrize(("is_team", "expected_learners"), [(True, []), (False, LEARNERS[7:])])
def test_a_log_without_memberships_penalizes_only_for_individual_work(school, database, is_team, expected_learners):
    import_log(school, [row for key in LEARNERS[:7] for row in build_submission_rows(key, key if is_team else None)])
    assert list_penalized_learners(database) == expected_learners


def export_join_dates(school):
    return {row["learner"]: row["joined"][:10] for row in school.export_datasets()["roster"] if row["joined"]}


@pytest.mark.parametrize("verb", ["registered", "https://xapi.edlm/profiles/edlm-lms/concepts/verbs/enrolled"])
def test_an_enrolment_statement_sets_the_join_time(school, database, verb):
    enrolments = [(11, "08-20"), (12, "10-15"), (12, "10-17"), (13, "10-15"), (14, "11-01")]
    school.post_statements(
        *(build_user_statement(key, "user_enrolment_created", verb, COURSE_IRI, day) for key, day in enrolments),
        build_user_statement(13, "course_viewed", VIEWED, COURSE_IRI, "09-05"),
    )
    post_submissions(school, LEARNERS[4:])
    assert export_join_dates(school) == {"12": "2026-10-15", "14": "2026-11-01"}
    assert list_learners_in_state(database, TITLE, "missing") == ["11", "13"]
    school.forewarn("run", "--course", "stat101", "--as-of", "2026-10-20")
    risks = csv.DictReader(io.StringIO(school.forewarn("export", "risks", "--course", "stat101").stdout))
    assert set(LEARNERS) - {row["learner"] for row in risks} == {"14"}


def test_an_enrolment_in_the_log_sets_the_join_time_and_is_not_activity(school):
    description = "The user with id '2' enrolled the user with id '12' using the enrolment method 'manual'."
    import_log(school, [*build_submission_rows(11), ("10-15", "User enrolled in course", description)])
    assert export_join_dates(school) == {"12": "2026-10-15"}
    assert set(school.export_event_rows("learner")) == {("11",)}
