"""Supported languages and their message catalogs."""

import io
from functools import cache, lru_cache
from gettext import GNUTranslations, NullTranslations
from importlib.resources import files

from babel import Locale, UnknownLocaleError
from babel.messages import mofile, pofile

LANGUAGES = {"en": "English", "es": "Español", "ja": "日本語"}
CATALOG_DIRECTORY = files("forewarn.common") / "translations"


def resolve_language(tag: str | None) -> str:
    """The key of LANGUAGES that matches `tag`, or "en"."""
    return parse_locale(tag).language


@cache
def load_translations(language: str) -> NullTranslations:
    source = CATALOG_DIRECTORY / f"{language}.po"
    if not source.is_file():
        return NullTranslations()
    compiled = io.BytesIO()
    mofile.write_mo(compiled, pofile.read_po(io.BytesIO(source.read_bytes())))
    return GNUTranslations(io.BytesIO(compiled.getvalue()))


@lru_cache(maxsize=200)
def parse_locale(tag: str | None) -> Locale:
    """Keeps the region subtag only if Babel has it: Moodle also sends tags such as "es_wp" and "ja_kids"."""
    language, *subtags = (tag or "").lower().replace("_", "-").split("-")
    if language not in LANGUAGES:
        return Locale("en")
    try:
        return Locale(language, subtags[0].upper() if subtags and subtags[0].isalnum() else None)
    except UnknownLocaleError:
        return Locale(language)
