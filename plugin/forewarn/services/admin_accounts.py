"""Admin accounts and sessions. Passwords are set through a one-time link, so only the account's owner knows one."""

import unicodedata
from datetime import UTC, datetime, timedelta

from werkzeug.security import check_password_hash, generate_password_hash

from forewarn.common.tokens import generate_token, hash_token
from forewarn.db.admin import accounts
from forewarn.db.admin.accounts import Admin
from forewarn.db.database import Connection, Database
from forewarn.db.dialects import acquire_advisory_lock
from forewarn.errors import ForewarnError
from forewarn.services.transactions import with_read_transaction, with_write_transaction
from forewarn.settings import Settings

LINK_LIFETIME = timedelta(hours=24)
SESSION_LIFETIME = timedelta(hours=8)
MAX_NAME_LENGTH = 100
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 200
MIN_DISTINCT_CHARACTERS = 5

MAX_ATTEMPTS_PER_NAME, PER_NAME_ATTEMPT_WINDOW = 10, timedelta(minutes=15)
# Each attempt computes a slow hash, so a global limit keeps CPU time free for statement ingestion.
MAX_GLOBAL_ATTEMPTS, GLOBAL_ATTEMPT_WINDOW = 60, timedelta(minutes=1)

EXPIRED_LINK_MESSAGE = (
    "This link has been used or has expired: ask for a new one, which `forewarn admin reset NAME` prints."
)

list_admins = with_read_transaction(accounts.list_admins)
find_session = with_read_transaction(accounts.find_session)
save_notices = with_write_transaction(accounts.save_notices)


class ThrottledError(ForewarnError):
    pass


def add_admin(database: Database, name: str) -> str:
    """Returns the token of the one-time password link."""
    name = normalize_admin_name(name)
    if not name or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise ForewarnError(f"An admin needs a name of 1 to {MAX_NAME_LENGTH} characters, such as an email address.")
    with database.begin_write() as connection:
        if not (admin_id := accounts.insert_admin(connection, name)):
            raise ForewarnError(f"{name} is an admin already: reset their password to get a new link.")
        return _issue_link_token(connection, admin_id)


def reset_admin(database: Database, name: str) -> str:
    """Clears the admin's password and sessions. Returns the token of a new password link."""
    with database.begin_write() as connection:
        acquire_advisory_lock(connection, "admins")
        return _issue_link_token(connection, _get_admin_by_name(connection, name).id)


def remove_admin(database: Database, name: str) -> None:
    with database.begin_write() as connection:
        acquire_advisory_lock(connection, "admins")
        accounts.delete_admin(connection, _get_admin_by_name(connection, name).id)


def build_invitation_url(settings: Settings, token: str, fallback_url: str) -> str:
    """`fallback_url` is used if `settings.public_url` is not set."""
    return f"{(settings.public_url or fallback_url).rstrip('/')}/admin/welcome/{token}"


def find_invited_admin(database: Database, link_token: str) -> Admin | None:
    return database.run_read(accounts.find_admin_by_link, hash_token(link_token))


def _get_invited_admin(connection: Connection, link_token: str) -> Admin:
    if admin := accounts.find_admin_by_link(connection, hash_token(link_token)):
        return admin
    raise ForewarnError(EXPIRED_LINK_MESSAGE)


def set_password_from_link(database: Database, link_token: str, password: str) -> str:
    """Consumes `link_token` and returns a new session token."""
    with database.begin_read() as connection:
        password_hash = _hash_new_password(_get_invited_admin(connection, link_token), password)
    with database.begin_write() as connection:
        acquire_advisory_lock(connection, "admins")
        return _set_password(connection, _get_invited_admin(connection, link_token), password_hash)


def change_password(database: Database, name: str, old_password: str, new_password: str) -> str:
    """Deletes the admin's sessions and returns a new session token."""
    admin = _verify_credentials(database, name, old_password)
    password_hash = _hash_new_password(admin, new_password)
    with database.begin_write() as connection:
        return _set_password(connection, _require_unchanged_admin(connection, admin), password_hash)


def sign_in(database: Database, name: str, password: str) -> str:
    """Returns a new session token."""
    admin = _verify_credentials(database, name, password)
    with database.begin_write() as connection:
        return _create_session(connection, _require_unchanged_admin(connection, admin))


def sign_out(database: Database, session_token: str) -> None:
    database.run_write(accounts.delete_sessions, token_hash=hash_token(session_token))


def _verify_credentials(database: Database, name: str, password: str) -> Admin:
    name = normalize_admin_name(name)
    with database.begin_write() as connection:
        _enforce_rate_limit(connection, hash_token(name))
        admin = accounts.find_admin(connection, name) if name.isprintable() else None
    if not admin or not admin.password_hash:
        generate_password_hash("")  # as slow as a real check, so that timing does not reveal which names exist
    elif check_password_hash(admin.password_hash, _normalize_password(password[:MAX_PASSWORD_LENGTH])):
        return admin
    raise ForewarnError("The name or the password is wrong.")


def _enforce_rate_limit(connection: Connection, name_hash: str) -> None:
    """Records the attempt before the password is checked, so that concurrent attempts cannot exceed the limits."""
    acquire_advisory_lock(connection, "admins")
    now = datetime.now(UTC)
    window_start = now - PER_NAME_ATTEMPT_WINDOW
    if accounts.count_sign_in_attempts(connection, window_start, name_hash=name_hash) >= MAX_ATTEMPTS_PER_NAME:
        raise ThrottledError("Too many wrong passwords for that name: wait 15 minutes, or ask for a new link.")
    if accounts.count_sign_in_attempts(connection, now - GLOBAL_ATTEMPT_WINDOW) >= MAX_GLOBAL_ATTEMPTS:
        raise ThrottledError("Too many sign-ins have failed just now: try again in a minute.")
    accounts.record_sign_in_attempt(connection, name_hash, prune_before=window_start)


def _require_unchanged_admin(connection: Connection, admin: Admin) -> Admin:
    """Detects a reset or removal that committed while the password was being verified."""
    acquire_advisory_lock(connection, "admins")
    current = accounts.find_admin(connection, admin.name)
    if not current or current.password_hash != admin.password_hash:
        raise ForewarnError("The account has just been changed: sign in again.")
    return current


def _hash_new_password(admin: Admin, password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise ForewarnError(f"Choose a password of {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters.")
    if normalize_admin_name(password) == admin.name or len(set(password)) < MIN_DISTINCT_CHARACTERS:
        raise ForewarnError("That password is too easy to guess: a few unrelated words make a good one.")
    return generate_password_hash(_normalize_password(password))


def _set_password(connection: Connection, admin: Admin, password_hash: str) -> str:
    accounts.update_admin(connection, admin.id, password_hash=password_hash, link_hash=None, link_expires_at=None)
    accounts.delete_sessions(connection, admin_id=admin.id)
    return _create_session(connection, admin)


def _create_session(connection: Connection, admin: Admin) -> str:
    token, now = generate_token(), datetime.now(UTC)
    accounts.clear_sign_in_attempts(connection, hash_token(admin.name))
    accounts.update_admin(connection, admin.id, signed_in_at=now)
    accounts.add_session(connection, hash_token(token), admin.id, now + SESSION_LIFETIME)
    return token


def _issue_link_token(connection: Connection, admin_id: int) -> str:
    token, expiry = generate_token(), datetime.now(UTC) + LINK_LIFETIME
    accounts.update_admin(connection, admin_id, password_hash=None, link_hash=hash_token(token), link_expires_at=expiry)
    accounts.delete_sessions(connection, admin_id=admin_id)
    return token


def _get_admin_by_name(connection: Connection, name: str) -> Admin:
    if admin := accounts.find_admin(connection, normalize_admin_name(name)):
        return admin
    raise ForewarnError(f"There is no admin {name!r}: `forewarn admin list` shows the names.")


def normalize_admin_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().lower()


def _normalize_password(password: str) -> str:
    """Keyboards emit different code point sequences for the same accented letter."""
    return unicodedata.normalize("NFKC", password)
