"""How the work list treats planted reading patterns, in simulated classes of 80 with 20 planted students.

    python -m bench.reading_list [FIRST_SEED]

Each case runs `import course`, `run --as-of` three days before the test, and `export risks`.
"""

import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from click.testing import CliRunner

from forewarn.analytics.measures.preparation import compute_preparation
from forewarn.cli.main import main as cli
from forewarn.studies.reading.cohort import build_reading_cohort
from forewarn.studies.reading.forecast import build_reading_forecasts
from tests.support import reading
from tests.support.terms import export_risk_rows, import_records

SEED_COUNT, SHUFFLED_CLASS_COUNT = 4, 40


def invoke_cli(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert not result.exit_code, result.output
    return result


def find_flagged_learners(*courses):
    with tempfile.TemporaryDirectory() as directory:
        os.environ["FOREWARN_HOME"] = str(Path(directory) / "home")
        import_records(invoke_cli, Path(directory), *courses)
        invoke_cli("run", "--course", "c", "--as-of", reading.get_day_before_test(3))
        return {key for key, row in export_risk_rows(invoke_cli, "c").items() if row["level"] in ("high", "medium")}


def count_significant_nights(seed):
    """Of the 14 nights before the test, those on which shuffled scores pass the significance test."""
    records = reading.simulate_open_book_course("jumping", seed=seed, is_earlier=True, shuffled=True)
    cohort, night_count = build_reading_cohort(records, records.course.studies.reading[0]), 0
    del cohort.labels["engagement"]
    for day in (cohort.test_day - timedelta(offset) for offset in range(14)):
        events = cohort.events.filter(cohort.events["time"] < records.course.get_day_start(day))
        measures = compute_preparation(cohort.learners, events, records.items, cohort.materials, "UTC").measures
        night_count += bool(build_reading_forecasts(cohort, day, events, measures)["performance"].low_probabilities)
    return night_count


def main(first_seed):
    planted = reading.list_planted_learners()
    print("| Pattern | Planted students listed, of 20 | Others listed, of 60 |\n|---|---|---|")
    for pattern in reading.PATTERNS:
        flagged_sets = [
            find_flagged_learners(
                *(
                    reading.simulate_open_book_course(pattern, seed=seed, is_earlier=is_earlier, has_target=seed % 2)
                    for is_earlier in (False, True)
                )
            )
            for seed in range(first_seed, first_seed + SEED_COUNT)
        ]
        hits, others = zip(*((len(flagged & planted), len(flagged - planted)) for flagged in flagged_sets), strict=True)
        print(f"| {pattern} | {hits} | {others} |", flush=True)
    counts = [count_significant_nights(first_seed + offset) for offset in range(SHUFFLED_CLASS_COUNT)]
    print(f"\nShuffled scores: {sum(counts)} of {14 * len(counts)} nights, in {sum(map(bool, counts))} classes.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
