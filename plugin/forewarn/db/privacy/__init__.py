"""Queries for the audit log, student exports, erasure and retention."""
