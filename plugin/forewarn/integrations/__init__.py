"""Protocols and vendor clients."""
