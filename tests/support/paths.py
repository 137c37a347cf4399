from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
MOODLE_SAMPLES_DIRECTORY = REPOSITORY_ROOT / "tests" / "samples" / "moodle"
