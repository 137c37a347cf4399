"""Parsers for course folders, gradebook exports and logs. No database access."""
