"""Queries on courses and their datasets."""
