"""Compares full names. A name never joins two learners: it only confirms or vetoes an equal identifier."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

# Letters that Unicode does not decompose, and the digraphs that passports and ASCII-only systems use.
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "\u0131": "i", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th"}
)
_DIGRAPHS = _PLAIN_LETTERS | str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"})


class NameRelation(IntEnum):
    DISJOINT = 0  # no word in common
    DIFFERENT = 1  # each has a word that the other lacks, as siblings do
    UNKNOWN = 2  # one is missing, abbreviated or in another script
    EQUAL = 3


def compare_names(first_names: Iterable[str], second_names: Iterable[str]) -> NameRelation:
    """Returns the closest relation of any pair. Ignores case, accents, digraphs, spacing and word order."""
    firsts, seconds = (
        [words for name in names for words in _list_spellings(name)] for names in (first_names, second_names)
    )
    return max((_compare_words(first, second) for first in firsts for second in seconds), default=NameRelation.UNKNOWN)


@lru_cache(maxsize=10_000)
def _list_spellings(name: str) -> frozenset[tuple[str, ...]]:
    text = unicodedata.normalize("NFC", name.casefold())
    return frozenset(filter(None, (_split_words(text.translate(table)) for table in (_PLAIN_LETTERS, _DIGRAPHS))))


def _split_words(name: str) -> tuple[str, ...]:
    text = re.sub("[\u0300-\u036f'\u2019]", "", unicodedata.normalize("NFKD", name))
    return tuple("".join(" " if unicodedata.category(char)[0] in "PSZC" else char for char in text).split())


def _compare_words(first: tuple[str, ...], second: tuple[str, ...]) -> NameRelation:
    if {*first} == {*second} or _is_rotation(first, second) or _is_rotation(second, first):
        return NameRelation.EQUAL
    if _is_abbreviation(first, second) or _is_abbreviation(second, first) or _is_latin(first) != _is_latin(second):
        return NameRelation.UNKNOWN
    return NameRelation.DISJOINT if {*first}.isdisjoint(second) else NameRelation.DIFFERENT


def _is_rotation(words: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Ignores spaces, so that "Li Xiaoming" is a rotation of "Xiao Ming Li"."""
    return any("".join(words[index:] + words[:index]) == "".join(other) for index in range(len(words)))


def _is_abbreviation(short: tuple[str, ...], full: tuple[str, ...]) -> bool:
    """Whether each word of `short` is a word of `full` or an initial of one."""
    initials = {word[0] for word in full if word not in short and word[0].isalpha()}
    return all(word in full or word in initials for word in short)


def _is_latin(words: tuple[str, ...]) -> bool:
    return any(char.isascii() and char.isalpha() for word in words for char in word)
