"""The record of each import, and the rows that are kept so that it can be undone."""
