"""Use cases of the JSON API: managing and checking tokens, and reading pages of each resource."""
