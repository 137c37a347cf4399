"""Queries on admin accounts, health and background jobs."""
