"""Parses xAPI statements and maps them to learner events."""
