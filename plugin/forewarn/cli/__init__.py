"""The command line. Heavy imports are lazy, so that `--help` and unrelated commands start quickly."""
