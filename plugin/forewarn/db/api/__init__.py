"""Queries behind the JSON API: tokens, their scopes, and the log of level changes."""
