"""Shared helpers for the file import and gradebook tests."""

from pathlib import Path

from tests.support.courses import export_course_rows, write_course

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples" / "moodle"
SAMPLE_SITE_URL = "http://127.0.0.1:58080"
SAMPLE_ROSTER = "learner,email\n6,s1@example.invalid\n7,s2@example.invalid\n8,s3@example.invalid\n"
# The scores in the sample gradebooks.
SAMPLE_SCORES = [
    ("6", "Essay 1", "15/20"),
    ("6", "Midterm, paper", "41.5/50"),
    ("6", "Own", "7/10"),
    ("6", "Quiz 1", "5/10"),
    ("7", "Midterm, paper", "12/50"),
]


def get_column_values(rows, name):
    return [row[name] for row in rows]


class ImportDriver:
    """Imports data into one course through the CLI and reads it back through the export."""

    def __init__(self, forewarn, directory):
        self.forewarn, self.directory = forewarn, directory

    def create_test_course(self, settings=None, **files):
        self.forewarn("import", "course", write_course(self.directory / "course", settings, **files))

    def create_sample_course(self, **files):
        """Create the course that the samples were captured from."""
        dates = {"start": "2026-12-01", "end": "2027-03-01"}
        links = {"activities": [f"{SAMPLE_SITE_URL}/course/view.php?id=2"], "account_homes": [SAMPLE_SITE_URL]}
        self.create_test_course(dates | links, **{"roster": SAMPLE_ROSTER} | files)

    def run_import(self, kind, content, *options, fails=False):
        file = content
        if isinstance(content, str):
            file = self.directory / "file.csv"
            file.write_bytes(content.encode())
        return self.forewarn("import", kind, file, "--course", "stat101", *options, fails=fails).output

    def import_sample_statements(self):
        self.forewarn("import", "statements", SAMPLES_DIRECTORY / "statements.json", "--source", "moodle")

    def export_datasets(self):
        return export_course_rows(self.forewarn, self.directory / "out")

    def export_dataset_rows(self, dataset, *names):
        return [tuple(row[name] for name in names) for row in self.export_datasets()[dataset]]

    def export_score_rows(self, *date_columns):
        """Return sorted (learner, title, state, *date_columns); state is score/max, ungraded, excused or empty."""
        datasets = self.export_datasets()
        assessments = {row["assessment"]: row for row in datasets["assessments"]}

        def format_row(row):
            assessment = assessments[row["assessment"]]
            score_text = row["score"] and f"{float(row['score']):g}/{float(assessment['max']):g}"
            state = "excused" if row["excused"] == "true" else score_text or ("ungraded" if row["submitted"] else "")
            return (row["learner"], assessment["title"], state, *(row[name][:16] for name in date_columns))

        return sorted(map(format_row, datasets["scores"]))
