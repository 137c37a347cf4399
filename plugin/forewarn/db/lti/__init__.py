"""Queries on LTI platforms, sessions and roster syncs."""
