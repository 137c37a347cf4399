"""Localizes messages, dates and numbers for the current request.

flask.g.locale is the LTI launch's language tag, such as "es-MX". flask.g.zone is the display time zone.
"""

from datetime import UTC, date, datetime
from gettext import NullTranslations
from typing import cast

from babel import Locale, dates, numbers
from babel.support import LazyProxy
from flask import Flask, g

from forewarn.common.i18n import load_translations, parse_locale


def install_i18n(app: Flask) -> None:
    jinja = app.jinja_env
    jinja.add_extension("jinja2.ext.i18n")
    jinja.add_extension("jinja2.ext.do")
    jinja.install_gettext_callables(gettext, ngettext, newstyle=True)  # type: ignore[attr-defined]
    jinja.policies["ext.i18n.trimmed"] = True
    jinja.trim_blocks = jinja.lstrip_blocks = True
    jinja.globals["language"] = get_current_language
    jinja.filters.update(day=format_short_date, full_day=format_full_date, moment=format_date_time)
    jinja.filters.update(number=format_number, percent=format_percent)


def get_current_language() -> str:
    return _get_current_locale().language


def get_current_translations() -> NullTranslations:
    return load_translations(get_current_language())


def gettext(message: str) -> str:
    return get_current_translations().gettext(message)


def lazy_gettext(message: str) -> str:
    """For module-level labels: translates `message` each time it is rendered."""
    return cast(str, LazyProxy(gettext, message, enable_cache=False))


def ngettext(singular: str, plural: str, count: int) -> str:
    return get_current_translations().ngettext(singular, plural, count)


def format_short_date(value: date) -> str:
    """For example, "Mar 4"."""
    return dates.format_skeleton("MMMd", _to_local_date(value), locale=_get_current_locale())


def format_full_date(value: date) -> str:
    """For example, "Mar 4, 2027"."""
    return dates.format_date(_to_local_date(value), locale=_get_current_locale())


def format_date_time(value: datetime) -> str:
    return f"{format_short_date(value)} {dates.format_time(value, 'short', g.get('zone', UTC), _get_current_locale())}"


def format_number(value: float, decimals: int = 0) -> str:
    return numbers.format_decimal(round(value, decimals), locale=_get_current_locale())


def format_percent(fraction: float) -> str:
    return numbers.format_percent(fraction, locale=_get_current_locale())


def _to_local_date(value: date) -> date:
    return value.astimezone(g.get("zone", UTC)).date() if isinstance(value, datetime) else value


def _get_current_locale() -> Locale:
    return parse_locale(g.get("locale"))
