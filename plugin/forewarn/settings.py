"""Loads settings from a TOML file, overridden by FOREWARN_* environment variables."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from forewarn.errors import ForewarnError

PositiveInt = Annotated[int, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """config/forewarn.toml documents each field."""

    home: Path
    database_url: str = ""
    public_url: str = ""
    prior: Path | None = None
    mappings: Path | None = None
    web_workers: PositiveInt = 2
    nightly_workers: PositiveInt = 2
    max_body_megabytes: PositiveInt = 20
    smtp_url: str = ""
    mail_from: str = ""
    metrics_token: str = ""
    dask_scheduler: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(https?://[^/\s]+/?)?", self.public_url):
            raise ValueError("`public_url` must be a scheme and a host, such as https://forewarn.example.edu")
        if not re.fullmatch(r"(smtps?://([^/\s]+@)?([\w.-]+|\[[\w:]+\])(:\d{1,5})?/?)?", self.smtp_url):
            raise ValueError("`smtp_url` must be like smtp://user:password@mail.example.edu:587")
        if self.smtp_url and not re.fullmatch(r"[^<>@\n]*<[^<>@\s]+@[^<>@\s]+>|[^<>@\s]+@[^<>@\s]+", self.mail_from):
            raise ValueError("`mail_from` must be an address, such as Forewarn <forewarn@example.edu>")

    @property
    def effective_database_url(self) -> str:
        return self.database_url or f"sqlite:///{self.home / 'forewarn.sqlite3'}"


def load_settings() -> Settings:
    home = Path(os.environ.get("FOREWARN_HOME") or "~/.forewarn").expanduser()
    config_path = os.environ.get("FOREWARN_CONFIG")
    file = Path(config_path) if config_path else home / "forewarn.toml"
    values: dict[str, Any] = {"home": str(home)}
    if config_path or file.exists():
        values |= read_toml(file)
    for name in Settings.__struct_fields__:
        if value := os.environ.get(f"FOREWARN_{name.upper()}"):
            values[name] = value
    try:
        return msgspec.convert(values, Settings, strict=False, dec_hook=lambda _, text: _to_absolute_path(text))
    except msgspec.ValidationError as error:
        raise ForewarnError(f"A setting is wrong ({error}): correct it in {file} or its FOREWARN_ variable.") from error


def load_toml_struct[T](file: Path, struct_type: type[T]) -> T:
    try:
        return msgspec.convert(read_toml(file), struct_type)
    except msgspec.ValidationError as error:
        raise ForewarnError(f"{file}: {str(error).replace('`$.', '`')}; correct it and try again.") from error


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ForewarnError(f"Cannot read {file} ({error.strerror}): check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ForewarnError(f"{file} is not TOML in UTF-8 ({error}): correct it and try again.") from error


def _to_absolute_path(path: str) -> Path:
    return Path(path).expanduser().absolute()
