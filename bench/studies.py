"""The five studies with small settings, on simulated students. Grade bands learns from one earlier offering."""

from bench.measuring import compare_sizes, measure_forewarn, run_forewarn, set_home
from forewarn.files.folder import write_course_folder
from tests.support.studies import (
    build_offering,
    simulate_graded_course,
    simulate_homework_course,
    simulate_reading_course,
    simulate_task_course,
)


def measure_rows(directory, students):
    studies = {
        "reading --assessment test --trials 1": [simulate_reading_course(students)],
        "task --item lab --actions 3": [simulate_task_course(students)],
        "sequences": [simulate_task_course(students)],
        "persistence": [simulate_homework_course(students)],
        "grade-bands": [simulate_graded_course(build_offering(years_ago), students) for years_ago in (2, 3)],
    }
    for command, courses in studies.items():
        folders = [directory / command / records.course.key for records in courses]
        for records, folder in zip(courses, folders, strict=True):
            write_course_folder(records, folder)
        set_home(directory / command / "home")
        run_forewarn("import", "course", *folders)
        yield (
            f"`study {command}`",
            measure_forewarn("study", *command.split(), "--course", folders[0].name, "--out", directory / "report"),
        )


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 100, "students")
