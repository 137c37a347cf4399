"""Queries on cases, staff members and outgoing mail."""
