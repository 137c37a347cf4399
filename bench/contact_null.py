"""How often the site report finds that contact matters in simulated courses, where its true effect is known.

    python -m bench.contact_null [--seeds 100] [--first-seed 1000] [--courses 10] [--effect 0]
    python -m bench.contact_null --product

The first form uses simulated risks. The second imports the courses, scores them each week with `forewarn run`,
records contacts chosen from those lists, and prints `forewarn report`. The contacts cannot change the imported data.
"""

import argparse
import csv
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from bench.measuring import FOREWARN_COMMAND, print_table, set_home
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Database
from forewarn.files.folder import write_course_folder
from forewarn.records import make_records
from forewarn.settings import load_settings
from tests.support import contact_simulation as simulation
from tests.support.site_report import START, get_course_time, record_contacts


def measure_policy(policy, seeds, course_count, effect):
    rows = []
    for seed in seeds:
        histories = simulation.simulate_site(seed, policy, effect, course_count)
        outcomes, (change, margin) = simulation.compare_histories(histories), simulation.compute_naive_change(histories)
        comparisons = outcomes.activity, outcomes.passing
        findings = list(map(simulation.has_finding, comparisons))
        rows.append([abs(change) > margin, *findings, any(findings), *(row.difference.value for row in comparisons)])
    *counts, activity, passing = np.sum(rows, axis=0)
    return policy, *map(int, counts), *(f"{100 * total / len(seeds):+.1f}" for total in (activity, passing))


def read_output(*arguments):
    return subprocess.run([*FOREWARN_COMMAND, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def write_history(history, key, directory):
    learners, action_times = history.person_ids.astype(str), history.activity.first_action_times
    rows, days = np.nonzero(np.isfinite(action_times))
    leave_times = [get_course_time(time) if time < np.inf else None for time in history.leave_times]
    records = make_records(
        Course(key=key, start=START, end=get_course_time(simulation.DAY_COUNT - 1).date()),
        roster=pl.DataFrame({"learner": learners, "left": leave_times}),
        events=pl.DataFrame(
            {"learner": learners[rows], "time": [*map(get_course_time, action_times[rows, days])], "action": "VIEW"}
        ),
        outcomes=pl.DataFrame({"learner": learners, "outcome": np.where(history.passed, "pass", "fail")}),
    )
    write_course_folder(records, directory / key)
    return directory / key


def choose_contacts(generator, history, predictions, run_day, contact_times):
    """Updates `contact_times` with the top of the product's list. Returns the new contacts by learner."""
    risks, is_listed = np.zeros((len(contact_times), 2)), np.zeros(len(contact_times), dtype=bool)
    for row in predictions:
        index = int(row["learner"]) - history.person_ids[0]
        risks[index] = row["performance_risk"], row["engagement_risk"]
        is_listed[index] = row["level"] in ("medium", "high")
    time = run_day + generator.integers(5) + generator.uniform(0.35, 0.75)
    is_candidate = is_listed & np.isinf(contact_times) & (history.leave_times > time)
    arguments = risks, is_candidate, history.activity.first_action_times, run_day, time
    contact_times[chosen := simulation.select_contacts(generator, "highest risk", *arguments)] = time
    return dict.fromkeys(history.person_ids[chosen].astype(str).tolist(), time)


def run_through_product(directory, course_count=3, student_count=1000):
    set_home(directory / "home")
    generator = np.random.default_rng(0)
    histories = {
        f"sim{index}": simulation.simulate_course(generator, "random", 0, student_count, 1000 * index)
        for index in range(course_count)
    }
    read_output("import", "course", *(write_history(history, key, directory) for key, history in histories.items()))
    database = Database(load_settings())
    for history in histories.values():
        history.contact_times[:] = np.inf
    for run_day in simulation.RUN_DAYS[:4]:
        read_output("run", "--as-of", get_course_time(run_day).date())
        predictions = list(csv.DictReader(io.StringIO(read_output("export", "risks", "--all"))))
        for key, history in histories.items():
            rows = [row for row in predictions if row["course"] == key]
            contacts = choose_contacts(generator, history, rows, run_day, history.contact_times)
            record_contacts(database, database.run_read(get_course_by_key, key), contacts)
    database.close()
    change, margin = simulation.compute_naive_change(histories.values())
    print(f"Naive change in weekly activity: {100 * change:+.0f} ± {100 * margin:.0f} points.\n{read_output('report')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000, help="the method was tuned on seeds below 1000")
    parser.add_argument("--courses", type=int, default=10, help="each has 150 students")
    parser.add_argument("--effect", type=float, default=0, help="added to the log-odds of daily activity")
    parser.add_argument("--product", action="store_true")
    options = parser.parse_args()
    if options.product:
        with tempfile.TemporaryDirectory() as directory:
            run_through_product(Path(directory))
        return
    print(f"Sites with a finding, of {options.seeds}, and the mean estimates in points.\n")
    header = ["Staff choose by", "Naive", "Activity", "Passing", "Either", "Mean activity", "Mean passing"]
    arguments = range(options.first_seed, options.first_seed + options.seeds), options.courses, options.effect
    print_table(header, (measure_policy(policy, *arguments) for policy in simulation.POLICIES))


if __name__ == "__main__":
    main()
