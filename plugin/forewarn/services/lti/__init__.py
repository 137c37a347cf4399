"""Platform registration, launch authorization and course linking."""
