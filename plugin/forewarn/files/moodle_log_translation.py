"""Translates the cells of Moodle's log report to English. Its descriptions are English in every language."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from unicodedata import normalize

import polars as pl
from babel.dates import get_month_names

from forewarn.files import moodle_language
from forewarn.files.datetimes import DateOrder
from forewarn.files.moodle_language import MoodleLanguage, load_languages, normalize_label
from forewarn.files.sheet import Sheet

# Events that decide a submission, a post, or that a row is not the student's activity. `#` is an id.
# These outrank the translated name, which a site may have customised, and which two events may share.
_EVENT_NAMES_BY_DESCRIPTION = {
    r"viewed the (section number # of the )?course with id": "Course viewed",
    r"viewed the '\w+' activity with": "Course module viewed",
    r"has submitted the submission with id # for the assignment": "A submission has been submitted.",
    r"has submitted the attempt with id # for the quiz": "Quiz attempt submitted",
    r"has started the attempt with id # for the quiz": "Quiz attempt started",
    r"ended the lesson with": "Lesson ended",
    r"(started|abandoned their previous incomplete attempt and started a new attempt on) the lesson": "Lesson started",
    r"resumed their previous incomplete attempt on the lesson": "Lesson resumed",
    r"submitted the element '[^']*score\.raw'": "Submitted SCORM raw score",
    r"has created the discussion with id": "Discussion created",
    r"has created the post with id": "Post created",
    r"updated the grade with id": "User graded",
    r"deleted the grade with id": "Grade deleted",
    r"has graded the submission # for the user": "The submission has been graded.",
    r"assessed the submission with id": "Submission assessed",
    r"manually graded the question": "Question manually graded",
    r"(updated|overrode) the completion state": "Course activity completion updated",
    r"completed the course with id": "Course completed",
    r"has been awarded the badge": "Badge awarded",
    r"has had their attempt with id # marked as abandoned": "Quiz attempt abandoned",
    r"has had their attempt with id # previewed": "Quiz attempt preview started",
    r"has had their attempt with id #.* re-opened by": "Quiz attempt reopened",
    r"(has reviewed quiz attempt|has had their attempt with id # reviewed)": "Quiz attempt reviewed",
    r"subscribed the user with id # to the discussion": "Discussion subscription created",
    r"unsubscribed the user with id # from the discussion": "Discussion subscription deleted",
    r"subscribed the user with id # to the forum": "Subscription created",
    r"unsubscribed the user with id # (to|from) the forum": "Subscription deleted",
    r"enrolled the user with id": "User enrolled in course",
    r"unenrolled the user with id": "User unenrolled from course",
    r"updated the enrolment for": "User enrolment updated",
    r"added the user with id # to the group": "Group member added",
    r"removed the user with id # from the group": "Group member removed",
    r"assigned the role with id": "Role assigned",
    r"unassigned the role with id": "Role unassigned",
    r"viewed the list of users": "User list viewed",
    r"viewed the profile for the user": "User profile viewed",
    r"has logged in\.": "User has logged in",
    r"has logged out\.": "User logged out",
}
_DESCRIPTION_PATTERNS = {
    r"^The user with (the )?id # " + pattern: name for pattern, name in _EVENT_NAMES_BY_DESCRIPTION.items()
}
_ID_PATTERN = r"'-?[0-9]+'"
_CONTEXT_PATTERN = re.compile(r"([^:]{1,80}?)\s?:\s(.*)", re.S)
_DATE_WORD_PATTERN = re.compile(r"\b(?:de|às) |[^\W\d]{3,}\.?")


def translate_log(sheet: Sheet) -> tuple[Sheet, DateOrder | None]:
    """Returns the English log, and the order of its dates if its language has only one.

    Raises ForewarnError if the headings are English, but the event names are in an unsupported language.
    """
    is_foreign = ~pl.col("event_name").is_in(_filter_english_names(sheet.rows["event_name"]))
    template = pl.when(is_foreign).then("description").str.replace_all(_ID_PATTERN, "#")
    templates = sheet.rows.select("event_name", template=template)
    events = templates.unique().with_columns(described_name=_build_described_name())
    if not (language := load_languages().get(sheet.language_name or _detect_language(sheet, events) or "")):
        return sheet, None
    events = events.with_columns(known_name=_map_cells(events["event_name"], language.events.find_english))
    english_names = templates.join(events, templates.columns, "left", nulls_equal=True, maintain_order="left")
    rows, times = sheet.rows, sheet.rows["time"]
    rows = rows.with_columns(
        english_names.select(event_name=pl.coalesce("described_name", "known_name", "event_name")).to_series(),
        _map_cells(rows["event_context"], lambda context: _translate_context(context, language)),
        _map_cells(rows["user_full_name"], language.user_names.translate_label),
        _translate_times(times, language.locale),
    )
    # A language pack that lacks the time format falls back to the English one, which has a comma.
    is_english_format = times.str.contains(r"^[0-9/]+, ").any()
    return replace(sheet, rows=rows), "day-first" if is_english_format else language.date_order


def _filter_english_names(names: pl.Series) -> list[str]:
    return [name for name in names.drop_nulls().unique() if normalize_label(name) in _load_english_names()]


@cache
def _load_english_names() -> set[str]:
    names = (name for language in load_languages().values() for name in language.english_event_names)
    return {*map(normalize_label, [*names, *_EVENT_NAMES_BY_DESCRIPTION.values()])}


def _build_described_name() -> pl.Expr:
    template = pl.col("template")
    return pl.coalesce(
        pl.when(template.str.contains(pattern)).then(pl.lit(name)) for pattern, name in _DESCRIPTION_PATTERNS.items()
    )


def _detect_language(sheet: Sheet, events: pl.DataFrame) -> str | None:
    """For a log whose headings were translated by hand. `events` has a `template` where the name is not English."""
    names = {*map(normalize_label, events.drop_nulls("template")["event_name"].drop_nulls().unique())}
    match_counts = {
        name: moodle_language.count_matches(names, language.events)
        for name, language in moodle_language.load_unsupported_languages().items()
    }
    for name, language in load_languages().items():
        match_counts[name] = sum(bool(language.events.find_english(text)) for text in names)
    # English has other names too, such as those of plugins. A described event with another name is never English.
    misnamed = events.drop_nulls(["described_name", "event_name"])["event_name"].sort()
    has_english_names = events["template"].has_nulls()
    if misnamed.is_empty() and has_english_names:
        return None
    if not (detected := moodle_language.select_language(match_counts)):
        if misnamed.is_empty() or has_english_names:
            return None
        raise moodle_language.build_language_error(sheet.file, f"the language of the event {misnamed[0][:80]!r}")
    if detected not in load_languages():
        raise moodle_language.build_language_error(sheet.file, detected)
    return detected


def _map_cells(cells: pl.Series, translate: Callable[[str], str | None]) -> pl.Series:
    """Calls `translate` once for each distinct value."""
    texts = cells.drop_nulls().unique()
    translations = pl.Series([translate(text) for text in texts], dtype=pl.String)
    return cells.replace_strict(texts, translations, default=None, return_dtype=pl.String)


def _translate_context(context: str, language: MoodleLanguage) -> str:
    if match := _CONTEXT_PATTERN.fullmatch(context):
        return f"{language.labels.translate_label(match[1])}: {match[2]}"
    return language.contexts.translate_label(context)


def _translate_times(times: pl.Series, locale: str) -> pl.Series:
    """Replaces a month's name with the English one, and removes prepositions: "8 janv. 27", "8/01/27 às 15:50"."""
    month_names = _load_month_names(locale)

    def translate_word(match: re.Match[str]) -> str:
        return "" if match[0].endswith(" ") else month_names.get(normalize_label(match[0]), match[0])

    parts = times.str.extract_groups(r"(?s)^(?<date>.*?)(?<clock>[0-9]{1,2}:.*)?$").struct.unnest()
    dates = _map_cells(parts["date"], lambda text: _DATE_WORD_PATTERN.sub(translate_word, normalize("NFC", text)))
    return (dates + parts["clock"].fill_null("")).alias(times.name)


@cache
def _load_month_names(locale: str) -> dict[str, str]:
    english = get_month_names("abbreviated", locale="en")
    spellings = (get_month_names("wide", locale=locale), get_month_names("abbreviated", locale=locale))
    return {normalize_label(name): english[month] for names in spellings for month, name in names.items()}
