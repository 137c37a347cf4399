"""Generates random tokens, and hashes them for storage."""

import hashlib
import secrets


def generate_token() -> str:
    return secrets.token_urlsafe(24)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
