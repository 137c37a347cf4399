"""Detects the language of a Moodle export from its headings, and translates them to English."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from forewarn.common.moodle_events import MODULE_BY_HEADING_PREFIX
from forewarn.errors import ForewarnError
from forewarn.files import moodle_language
from forewarn.files.moodle_language import MoodleLanguage, count_matches, load_languages, normalize_label
from forewarn.files.person_columns import is_canvas_export
from forewarn.files.sheet import HeaderPredicate, Sheet, get_occurrence, normalize_heading

_GRADE_HEADING_PATTERN = re.compile(r"(.*\S)\s*[(\uff08]([^()\uff08]+)[)\uff09]", re.S)
# French separates the module's label from the title with only a no-break space.
_ACTIVITY_PATTERN = re.compile(r"([^:\uff1a\u00a0]{1,80})(?:\s?[:\uff1a]\s*|\u00a0)(\S.*)", re.S)
_MAX_HEADING_LENGTH = 2_000
_MIN_UNSUPPORTED_MATCH_COUNT = 2  # a title above the header may equal one label


def accept_translations(is_header: HeaderPredicate) -> HeaderPredicate:
    """Also accepts the header in another language. `translate_headings` then rejects an unsupported one by name."""

    def is_translated_header(columns: Collection[str]) -> bool:
        if is_header(columns):
            return True
        headings = [name.replace("_", " ") for name in columns]
        match_counts = _count_language_matches(headings)
        if not (name := moodle_language.select_language(match_counts)):
            return False
        if language := load_languages().get(name):
            return is_header([normalize_heading(_translate_heading(heading, language)) for heading in headings])
        return match_counts[name] >= _MIN_UNSUPPORTED_MATCH_COUNT

    return is_translated_header


def translate_headings(sheet: Sheet, is_header: HeaderPredicate) -> Sheet:
    """`is_header` tests English headings. Raises ForewarnError if `sheet` is in an unsupported language."""
    if "learner" in sheet.headings or is_canvas_export(sheet.headings):
        return sheet
    if not (name := moodle_language.select_language(_count_language_matches(sheet.headings.values()))):
        return sheet
    if not (language := load_languages().get(name)):
        # An untranslated course total would be imported as an assessment.
        totals = moodle_language.load_unsupported_languages()[name].totals
        if not is_header(sheet.headings) or count_matches(_list_grade_items(sheet.headings.values()), totals):
            raise moodle_language.build_language_error(sheet.file, name)
        return sheet
    translations = {column: _translate_heading(heading, language) for column, heading in sheet.headings.items()}
    new_names = {
        column: normalize_heading(text) for column, text in translations.items() if get_occurrence(column) == 1
    }
    renamed = sheet.rename_columns(new_names)
    # The gradebook reader parses the heading's text. Messages quote the other headings as the file has them.
    headings = {
        new_name: translations[column] if _is_grade_heading(heading, language) else heading
        for (column, heading), new_name in zip(sheet.headings.items(), renamed.headings, strict=True)
    }
    return replace(renamed, headings=headings, language_name=name)


def build_header_error(path: Path, expected_formats: str) -> ForewarnError:
    return ForewarnError(
        f"{path} has no header row that Forewarn knows: give it {expected_formats}. "
        f"Moodle's files must be in {moodle_language.format_language_names()}."
    )


def list_english_grade_items(name: str) -> list[str]:
    """Returns the English readings of a grade item or its heading that a user typed, such as "Tarea: Ensayo"."""
    headings = [(_translate_heading(name, language), language) for language in load_languages().values()]
    return [heading if heading != name else _translate_grade_item(name, language) for heading, language in headings]


def _translate_heading(heading: str, language: MoodleLanguage) -> str:
    if english := language.headings.find_english(heading):
        return english
    if _is_grade_heading(heading, language) and (parts := _split_grade_heading(heading)):
        return f"{_translate_grade_item(parts[0], language)} ({language.display_types.translate_label(parts[1])})"
    return heading


def _split_grade_heading(heading: str) -> tuple[str, str] | None:
    """Returns the grade item and the display type."""
    match = _GRADE_HEADING_PATTERN.fullmatch(heading) if len(heading) <= _MAX_HEADING_LENGTH else None
    return (match[1], match[2]) if match else None


def _is_grade_heading(heading: str, language: MoodleLanguage) -> bool:
    display_type = parts[1] if (parts := _split_grade_heading(heading)) else ""
    return language.display_types.translate_label(display_type).lower() in ("real", "percentage", "letter")


def _translate_grade_item(name: str, language: MoodleLanguage) -> str:
    if match := _ACTIVITY_PATTERN.fullmatch(name):
        # A label such as "Forum" is the same as in English, but its separator may differ.
        label = language.labels.find_english(match[1]) or match[1]
        if label != match[1] or label.lower() in MODULE_BY_HEADING_PREFIX:
            return f"{label}: {match[2]}"
    return language.totals.translate_label(name)


def _list_grade_items(headings: Collection[str]) -> set[str]:
    return {normalize_label(parts[0]) for heading in headings if (parts := _split_grade_heading(heading))}


def _count_language_matches(headings: Collection[str]) -> dict[str, int]:
    """Counts only the labels that staff are unlikely to use in an English export."""
    grade_headings = [parts for heading in headings if (parts := _split_grade_heading(heading))]
    labels, grade_items = {*map(normalize_label, headings)}, _list_grade_items(headings)
    display_types = {display_type for _, display_type in grade_headings}
    prefixes = {match[1] for item, _ in grade_headings if (match := _ACTIVITY_PATTERN.fullmatch(item))}
    counts = {
        name: count_matches(labels - {"description"}, language.headings) + count_matches(grade_items, language.totals)
        for name, language in moodle_language.load_unsupported_languages().items()
    }
    for name, language in load_languages().items():
        counts[name] = (
            sum(bool(language.headings.find_english(label)) for label in labels)
            + any(language.totals.find_english(item) == "Course total" for item in grade_items)
            + any(language.display_types.find_english(text) in ("Real", "Percentage") for text in display_types)
            + any(language.labels.find_english(prefix) == "Assignment" for prefix in prefixes)
        )
    return counts
