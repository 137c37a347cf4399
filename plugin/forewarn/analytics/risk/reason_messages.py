"""Formats reasons and data warnings as sentences."""

from gettext import NullTranslations

from forewarn.analytics.types import Reason
lazy from forewarn.analytics.risk.reason_registry import REASON_TYPES  # imports polars, which is slow
lazy from forewarn.analytics.summaries.current_reasons import format_qualified_reason


def format_reason(reason: Reason, translations: NullTranslations) -> str:
    """Returns one sentence without a final period. Concurrent data warnings are separated by semicolons."""
    if reason.concurrent:
        return "; ".join(format_reason(part, translations) for part in reason.flatten())
    message = REASON_TYPES[reason.code].message
    template = translations.gettext(message) if isinstance(message, str) else message(translations, reason.values)
    text = template % reason.values
    return format_qualified_reason(reason, text, translations) if reason.current else text
