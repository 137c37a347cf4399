"""Times every feature through the command line or over HTTP, with default settings, and prints Markdown tables.

    python -m bench [NAME...]

BENCH_RALPH_URL names an empty Ralph on loopback to compare with: http://USER:PASSWORD@127.0.0.1:PORT/xAPI/statements.
BENCH_OULAD names the output directory of bench/oulad_courses.py. Rows that need an unset variable are omitted.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

BENCHMARKS = (
    "intake", "imports", "nightly", "term", "pages", "advising", "commands", "university", "api",
    "uploads", "feeds", "discovery", "activity", "lti", "console", "history", "studies", "erasure", "upkeep",
    "site_report", "freshness",
)  # fmt: skip


def main(names):
    if set(names) - set(BENCHMARKS):
        sys.exit(f"{__doc__}\nThe benchmarks are {', '.join(BENCHMARKS)}.")
    for name in names or BENCHMARKS:
        for variable in [key for key in os.environ if key.startswith("FOREWARN_")]:
            del os.environ[variable]
        benchmark = importlib.import_module(f"bench.{name}")
        print(f"## {name}\n\n{benchmark.__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            os.environ["FOREWARN_HOME"] = str(Path(directory) / "home")
            benchmark.run_benchmark(Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:])
