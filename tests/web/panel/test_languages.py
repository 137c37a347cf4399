import re
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

import pytest
from babel.messages import extract, pofile
from flask import g

from forewarn.common import i18n as common_i18n
from forewarn.web import i18n
from tests.support.panel import STUDENT_NAMES, populate_course
from tests.support.paths import REPOSITORY_ROOT

TRANSLATED_LANGUAGES = [language for language in common_i18n.LANGUAGES if language != "en"]
PLACEHOLDER_PATTERN = re.compile(r"%\(\w+\)[sd]|\{\w+\}|%%|%|</?\w+")


@cache
def extract_source_messages():
    """Return the msgids in the source: strings, or (singular, plural) tuples."""
    methods = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]
    options = {"**.html": {"extensions": "jinja2.ext.do", "trimmed": "true", "silent": "false"}}
    keywords = {"_": None, "gettext": None, "lazy_gettext": None, "ngettext": (1, 2)}
    extractions = (
        extract.extract_from_dir(REPOSITORY_ROOT / directory, methods, options, keywords)
        for directory in ("plugin", "templates")
    )
    return list(dict.fromkeys(message for messages in extractions for _, _, message, _, _ in messages))


@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_catalog_contains_exactly_the_source_messages(language):
    with (common_i18n.CATALOG_DIRECTORY / f"{language}.po").open("rb") as file:
        catalog = pofile.read_po(file, abort_invalid=True)
    translated = {
        message.id: message.string if message.pluralizable else (message.string,) for message in catalog if message.id
    }
    assert [message for message in extract_source_messages() if not all(translated.get(message, [""]))] == [], (
        "translate these"
    )
    assert translated.keys() - extract_source_messages() == set(), "remove these"
    for source, texts in translated.items():
        placeholders = set(PLACEHOLDER_PATTERN.findall(source if isinstance(source, str) else source[1]))
        assert all(set(PLACEHOLDER_PATTERN.findall(text)) <= placeholders for text in texts), source
        assert set(PLACEHOLDER_PATTERN.findall(texts[-1])) == placeholders, source


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_japanese_pages_contain_no_untranslated_text(room):
    paths, staff = populate_course(room), room.open_staff_session(locale="ja-JP")
    untranslated_texts = [
        *STUDENT_NAMES.values(),
        *common_i18n.LANGUAGES.values(),
        "Alex Rivera",
        "Forewarn",
        "Statistics",
        "Quiz",
        "The Book",
    ]
    ignored_pattern = re.compile("|".join([*untranslated_texts, r"Ida|Tom|CSV|PDF|LMS|UTC|\S+@\S+|\{\w+\}"]))
    for path in paths:
        page = staff.get(path, status=404 if path == "students/0" else 200)
        for user_content in page.soup.select(".history details, #timezone, datalist"):
            user_content.decompose()
        aria_labels = [element["aria-label"] for element in page.soup.select("[aria-label]")]
        assert page.soup.html["lang"] == "ja"
        assert (
            re.findall("[A-Za-z]{3,}", ignored_pattern.sub("", " ".join(page.select_texts("html") + aria_labels))) == []
        ), path


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("en-GB", "5 Mar 08:30"),
        ("ja", "3月5日 8:30"),
        ("es_wp", "5 mar 8:30"),
        ("ES-es", "5 mar 8:30"),
        ("../x", "Mar 5"),
    ],
)
def test_dates_use_the_locale_and_the_course_timezone(app, tag, expected):
    with app.app_context():
        g.locale, g.zone = tag, ZoneInfo("Asia/Tokyo")
        assert i18n.format_date_time(datetime(2027, 3, 4, 23, 30, tzinfo=UTC)).startswith(expected)
