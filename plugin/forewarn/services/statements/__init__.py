"""Ingestion and reprocessing of xAPI statements."""
