"""Encrypts stored credentials with a key file, so that a copy of the database alone does not reveal them."""

import hmac

from cryptography.fernet import Fernet, InvalidToken

from forewarn.common.key_files import load_or_create_key_file
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

KEY_FILENAME = "vault.key"


def encrypt_secret(settings: Settings, plaintext: str) -> str:
    return _load_cipher(settings).encrypt(plaintext.encode()).decode()


def decrypt_secret(settings: Settings, ciphertext: str) -> str:
    try:
        return _load_cipher(settings).decrypt(ciphertext).decode()
    except InvalidToken as error:
        cause = f"A stored secret was not encrypted with {settings.home / KEY_FILENAME}"
        raise ForewarnError(f"{cause}: restore that file, or enter the secret again.") from error


def derive_secret(settings: Settings, purpose: str) -> bytes:
    """Returns a secret that is independent for each `purpose`. Whitespace around the key does not change it."""
    _load_cipher(settings)  # rejects a damaged key file
    return hmac.digest(load_or_create_key(settings).strip(), purpose.encode(), "sha256")


def load_or_create_key(settings: Settings) -> bytes:
    return load_or_create_key_file(settings.home / KEY_FILENAME, Fernet.generate_key)


def _load_cipher(settings: Settings) -> Fernet:
    try:
        return Fernet(load_or_create_key(settings))
    except ValueError as error:
        file = settings.home / KEY_FILENAME
        raise ForewarnError(f"{file} is damaged: restore it, or delete it and enter the secrets again.") from error
