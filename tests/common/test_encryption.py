from concurrent.futures import ThreadPoolExecutor

import pytest

from forewarn.common.encryption import KEY_FILENAME, decrypt_secret, encrypt_secret
from forewarn.errors import ForewarnError
from forewarn.settings import load_settings


def test_concurrent_first_calls_share_one_owner_only_key_file():
    settings = load_settings()
    with ThreadPoolExecutor(8) as pool:
        encrypted = list(pool.map(lambda _: encrypt_secret(settings, "pässword"), range(8)))
    assert {decrypt_secret(settings, ciphertext) for ciphertext in encrypted} == {"pässword"}
    assert [(file.name, file.stat().st_mode & 0o777) for file in settings.home.iterdir()] == [(KEY_FILENAME, 0o600)]


@pytest.mark.parametrize("corrupt_key_file", [lambda file: file.unlink(), lambda file: file.write_text("cut sho")])
def test_a_missing_or_corrupt_key_error_names_the_file(corrupt_key_file):
    settings = load_settings()
    encrypted = encrypt_secret(settings, "token")
    corrupt_key_file(settings.home / KEY_FILENAME)
    with pytest.raises(ForewarnError, match=r"vault\.key.*restore"):
        decrypt_secret(settings, encrypted)
