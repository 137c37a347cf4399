"""The nightly job: load, compute, save."""
