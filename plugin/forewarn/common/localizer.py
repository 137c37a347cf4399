"""Messages, numbers and dates in one locale, for code that runs outside a request."""

from dataclasses import dataclass
from datetime import date

from babel import Locale, dates, numbers

from forewarn.common.i18n import load_translations

EN_DASH = "\N{EN DASH}"


@dataclass(frozen=True)
class Localizer:
    locale: Locale

    def gettext(self, message: str, /, **values: object) -> str:
        return load_translations(self.locale.language).gettext(message) % values

    def format_number(self, value: float | None, decimals: int = 0) -> str:
        return EN_DASH if value is None else numbers.format_decimal(round(value, decimals), locale=self.locale)

    def format_percent(self, fraction: float | None) -> str:
        return EN_DASH if fraction is None else numbers.format_percent(fraction, locale=self.locale)

    def format_date(self, iso_date: str) -> str:
        return dates.format_date(date.fromisoformat(iso_date), locale=self.locale)


ENGLISH = Localizer(Locale("en"))
