"""The labels of Moodle's language packs, which `moodle_languages/` holds as data, and their English equivalents."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from importlib.resources import files
from unicodedata import normalize

import msgspec

from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateOrder

_DATA_DIRECTORY = files("forewarn.files") / "moodle_languages"
_UNSUPPORTED_FILE_NAME = "unsupported.toml"

type Wordings = dict[str, list[str]]  # English label -> its wordings in the language


class LabelTable:
    """Translates labels to English. In a template, `{0}` and `{1}` stand for any text."""

    def __init__(self, wordings: Wordings) -> None:
        pairs = [(text, english) for english, texts in wordings.items() for text in texts]
        self._labels = {normalize_label(text): english for text, english in reversed(pairs) if "{0}" not in text}
        self._templates = [(_compile_template(text), english) for text, english in pairs if "{0}" in text]

    def find_english(self, text: str) -> str | None:
        if english := self._labels.get(normalize_label(text)):
            return english
        for pattern, template in self._templates:
            if match := pattern.fullmatch(text):
                return template.format(*(value for _, value in sorted(match.groupdict().items())))
        return None

    def translate_label(self, text: str) -> str:
        return self.find_english(text) or text


class _LanguageFile(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    locale: str
    date_order: DateOrder
    headings: Wordings
    display_types: Wordings
    totals: Wordings
    labels: Wordings
    contexts: Wordings
    user_names: Wordings
    events: Wordings


class MoodleLanguage:
    def __init__(self, data: _LanguageFile) -> None:
        self.name, self.locale, self.date_order = data.name, data.locale, data.date_order
        self.headings, self.display_types = LabelTable(data.headings), LabelTable(data.display_types)
        self.totals, self.labels, self.events = (
            LabelTable(data.totals),
            LabelTable(data.labels),
            LabelTable(data.events),
        )
        self.contexts, self.user_names = LabelTable(data.contexts), LabelTable(data.user_names)
        self.english_event_names = frozenset(data.events)


class UnsupportedLanguage(msgspec.Struct, forbid_unknown_fields=True):
    headings: list[str]
    totals: list[str]
    events: list[str]


@cache
def load_languages() -> dict[str, MoodleLanguage]:
    """The keys are the languages' English names."""
    paths = sorted((path for path in _DATA_DIRECTORY.iterdir() if path.name != _UNSUPPORTED_FILE_NAME), key=str)
    languages = [MoodleLanguage(msgspec.toml.decode(path.read_bytes(), type=_LanguageFile)) for path in paths]
    return {language.name: language for language in languages}


@cache
def load_unsupported_languages() -> dict[str, UnsupportedLanguage]:
    content = (_DATA_DIRECTORY / _UNSUPPORTED_FILE_NAME).read_bytes()
    return msgspec.toml.decode(content, type=dict[str, UnsupportedLanguage])


def select_language(match_counts: Mapping[str, int]) -> str | None:
    """Returns the name with the most matches. Related languages share labels, so a supported one wins a tie."""
    name = max(match_counts, key=lambda name: (match_counts[name], name in load_languages()))
    return name if match_counts[name] else None


def count_matches(texts: Collection[str], labels: Iterable[str]) -> int:
    """`texts` are results of `normalize_label`."""
    return sum(normalize_label(label) in texts for label in labels)


def format_language_names() -> str:
    *names, last = ["English", *sorted(load_languages())]
    return f"{', '.join(names)} or {last}"


def build_language_error(file: str, language_name: str) -> ForewarnError:
    return ForewarnError(
        f"{file} is in {language_name}, which Forewarn cannot read: "
        f"switch Moodle to {format_language_names()}, and download it again."
    )


def normalize_label(text: str) -> str:
    """Versions of a language pack differ in case, apostrophes and the final period."""
    return " ".join(normalize("NFKC", text).casefold().replace("\u2019", "'").split()).rstrip(".\u3002 ")


def _compile_template(template: str) -> re.Pattern[str]:
    pattern = re.escape(template).replace(r"\ ", r"\s")
    return re.compile(re.sub(r"\\\{(\d)\\\}", r"(?P<value\1>.+)", pattern), re.S)
