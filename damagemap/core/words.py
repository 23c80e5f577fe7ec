"""The outputs' words in each language, with its numbers and dates."""

from datetime import date
from functools import cache
from numbers import Real
from pathlib import Path

from babel import Locale
from babel.dates import format_date
from babel.messages.pofile import read_po
from babel.numbers import format_decimal, format_percent

TRANSLATIONS = Path(__file__).with_name("translations")


@cache
def translations(lang: str) -> dict[str, str]:
    """Return each English text's translation."""
    if lang == "en":
        return {}
    with (TRANSLATIONS / f"{lang}.po").open("rb") as file:
        return {str(each.id): str(each.string) for each in read_po(file) if each.id}


class Words:
    """Translates a text, and fills its values in. As with gettext, an instance is named `_`."""

    def __init__(self, lang: str = "en") -> None:
        self.lang, self.direction = lang, Locale(lang).text_direction

    def __call__(self, text: str, /, **values: object) -> str:
        written = {k: self.number(v) if isinstance(v, Real) else v for k, v in values.items()}
        if self.direction == "rtl":  # a name or a date keeps its own direction
            written = {key: f"\u2068{value}\u2069" for key, value in written.items()}
        return translations(self.lang).get(text, text).format(**written)

    def number(self, value: object) -> str:
        return format_decimal(str(value), "#,##0.#", self.lang)

    def percent(self, share: float) -> str:
        """Write a share. One that is neither none nor all is never rounded to that."""
        if 0 < share < 0.005:
            return f"<{self.percent(0.01)}"
        if 0.995 <= share < 1:
            return f">{self.percent(0.99)}"
        return format_percent(share, locale=self.lang)

    def day(self, iso: str) -> str:
        """Write a day, or a span of "FIRST to LAST". English keeps the unambiguous ISO form."""
        if self.lang == "en":
            return iso
        days = (date.fromisoformat(each) for each in iso.split(" to "))
        return " – ".join(
            format_date(day, "long" if self.lang == "ar" else "medium", self.lang) for day in days
        )
