"""Queries on models, runs, track records and studies."""
