"""An upgrade joins the learners that release 0.1.0 stored, and extends its restrictions to them."""

import re
import sqlite3
from contextlib import closing

from tests.release.harness import Installation
from tests.release.test_release_0_1_0 import FINISHED_COURSE, LTI_COURSE, extract_archive

ENROLMENTS_QUERY = """
    SELECT learners.key, learner_id, name, email FROM enrolments JOIN learners ON learners.id = learner_id
    JOIN batches ON batches.id = batch_id JOIN courses ON courses.id = course_id
    WHERE courses.key = ? AND learner_id NOT IN (SELECT value FROM erasures, json_each(learner_ids)) ORDER BY learner_id
"""


def test_an_upgrade_joins_an_imported_key_to_a_restricted_lms_student(tmp_path):
    data_directory = extract_archive("data-directory.tar.xz", tmp_path)
    with closing(sqlite3.connect(data_directory / "forewarn.sqlite3")) as connection, connection:
        lms_people = {key: person for key, _, *person in connection.execute(ENROLMENTS_QUERY, [LTI_COURSE])}
        imported_key, learner_id, *_ = connection.execute(ENROLMENTS_QUERY, [FINISHED_COURSE]).fetchone()
        update = "UPDATE enrolments SET name = upper(?), email = ? WHERE learner_id = ?"
        connection.execute(update, [*lms_people["15"], learner_id])
    output = re.sub(" +", " ", Installation(data_directory, "").run_command("student", "show", imported_key))
    for text in (f"Key {imported_key} (", "Key 15 (", f"Course {LTI_COURSE}", "Analysis left out"):
        assert text in output
    with closing(sqlite3.connect(data_directory / "forewarn.sqlite3")) as connection:
        assert connection.execute("SELECT excluded FROM restrictions WHERE learner_id = ?", [learner_id]).fetchone()[0]
