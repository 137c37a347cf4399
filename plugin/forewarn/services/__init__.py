"""Use cases and their transactions. Nothing here imports Flask."""
