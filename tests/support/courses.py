"""Small course folders for tests."""

import csv

import tomli_w

LMS_URL = "https://lms.example"
COURSE_IRI = f"{LMS_URL}/course/view.php?id=2"
COURSE_SETTINGS = {
    "key": "stat101",
    "title": "Statistics 101",
    "start": "2027-02-01",
    "end": "2027-05-28",
    "timezone": "Europe/Dublin",
    "activities": [COURSE_IRI],
    "account_homes": [LMS_URL],
}


def write_course(directory, settings=None, **files):
    """Write a course folder. `files` maps dataset names, such as roster, to CSV text or bytes."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "course.toml").write_text(tomli_w.dumps(COURSE_SETTINGS | (settings or {})), encoding="utf-8")
    for dataset, content in files.items():
        (directory / f"{dataset}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def export_course_rows(forewarn, directory, key="stat101"):
    """Export the course to `directory` and return its rows by dataset name."""
    forewarn("export", "course", key, directory)
    datasets = {}
    for file in directory.glob("*.csv"):
        with file.open(newline="", encoding="utf-8") as stream:
            datasets[file.stem] = list(csv.DictReader(stream))
    return datasets
