"""Forewarn's signing keys. The JWKS includes the next key, so that an LMS has cached it before rotation."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from pylti1p3.registration import Registration

from forewarn.common.key_files import load_or_create_key_file
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

CURRENT_KEY_FILENAME, NEXT_KEY_FILENAME = "lti-key.pem", "lti-key-next.pem"


@dataclass(frozen=True, repr=False)
class KeyPair:
    private_pem: str
    public_pem: str
    private_key: jwt.Key

    @cached_property
    def jwk(self) -> dict[str, Any]:
        return dict(Registration.get_jwk(self.public_pem))


def generate_key_pair() -> KeyPair:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return _build_key_pair(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption()), key)


def load_current_key(settings: Settings) -> KeyPair:
    return _load_key_pair(settings.home / CURRENT_KEY_FILENAME)


def build_jwks(settings: Settings) -> dict[str, list[dict[str, Any]]]:
    return {"keys": [_load_key_pair(settings.home / name).jwk for name in (CURRENT_KEY_FILENAME, NEXT_KEY_FILENAME)]}


def rotate_key(settings: Settings) -> KeyPair:
    """Revokes the current key immediately, promotes the next key and generates its successor."""
    next_path = settings.home / NEXT_KEY_FILENAME
    key = _load_key_pair(next_path)
    next_path.replace(settings.home / CURRENT_KEY_FILENAME)
    _load_key_pair(next_path)
    return key


def create_missing_keys(settings: Settings) -> None:
    for name in (CURRENT_KEY_FILENAME, NEXT_KEY_FILENAME):
        _read_or_create_pem(settings.home / name)


def _read_or_create_pem(path: Path) -> bytes:
    return load_or_create_key_file(path, lambda: generate_key_pair().private_pem.encode())


def _load_key_pair(path: Path) -> KeyPair:
    try:
        return _parse_key_pair(_read_or_create_pem(path))
    except (ValueError, TypeError) as error:
        raise ForewarnError(f"{path} is not an RSA key: restore it, or delete it to generate a new one.") from error


@lru_cache(maxsize=8)
def _parse_key_pair(pem: bytes) -> KeyPair:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, rsa.RSAPrivateKey):
        raise TypeError
    return _build_key_pair(pem, key)


def _build_key_pair(pem: bytes, key: rsa.RSAPrivateKey) -> KeyPair:
    public_pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return KeyPair(pem.decode(), public_pem.decode(), jwt.Key.load(key, "RS256"))
