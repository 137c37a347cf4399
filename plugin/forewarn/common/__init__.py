"""Utilities that every layer may use: HTTP client, encryption, logging, translations and rendering."""
