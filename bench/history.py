"""Commands that process finished courses: two courses, with 400 events per student."""

from bench.measuring import compare_sizes, measure_forewarn, run_forewarn
from bench.simulated import write_course


def measure_rows(directory, students):
    folders = [write_course(directory, index, students, finished=True) for index in range(2)]
    run_forewarn("import", "course", *folders)
    yield "`export course`", measure_forewarn("export", "course", folders[0].name, directory / "exported")
    yield "`track-record`", measure_forewarn("track-record", "--course", folders[0].name)
    yield "`prior fit`, on both", measure_forewarn("prior", "fit", *folders, "--out", directory / "prior.toml")


def run_benchmark(directory):
    compare_sizes(directory, measure_rows, 100, "students a course")
