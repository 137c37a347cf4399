"""Queries on statements, their sources and their actors."""
