"""Set a document with Typst. All text goes in as data, so none of it is read as markup."""

import json
from collections.abc import Mapping
from datetime import date
from functools import cache
from typing import Any

import typst

from damagemap.core.notices import warn
from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import COLOURS
from damagemap.outputs.pages import TEMPLATES, xml_safe

PNG_DPI = 200
NO_GLYPH = "could not be displayed"


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def typeset(
    template: str, captions: Captions, data: Mapping[str, Any], suffix: str = ".pdf"
) -> bytes:
    """Return a PDF; or, for ".png", a picture of the first page."""
    _, summary = captions.words, captions.summary
    about = {
        "lang": _.lang,
        "title": captions.title,
        "subtitle": captions.subtitle(),
        "author": summary.state.texts["organisation"] or "",
        "critical": captions.notices(critical=True),
        "colours": COLOURS,
        "logo": list(summary.extras.logo or b""),
        "made": f"{_('Version')} {summary.spec.version} · {_.day(str(date.today()))}",
    }
    files: Any = {
        "main.typ": (TEMPLATES / template).read_bytes(),
        "parts.typ": (TEMPLATES / "parts.typ").read_bytes(),
        "data.json": json.dumps(_printable(about | dict(data))).encode(),
    }
    if suffix == ".png":
        pages = typst.compile(files, font_paths=_fonts(), format="png", ppi=PNG_DPI)
        return pages[0] if isinstance(pages, list) else pages
    try:  # an archival PDF also refuses a letter that no font has
        return typst.compile(files, font_paths=_fonts(), pdf_standards="a-2b", pdf_tags=False)
    except typst.TypstError as error:
        if NO_GLYPH in error.message:
            warn(
                "No font on this machine has all the letters, so the pages show boxes for some. "
                "Install one, such as Noto Sans."
            )
        return typst.compile(files, font_paths=_fonts(), pdf_tags=False)


def _printable(value: Any) -> Any:
    """Replace the control characters in all texts."""
    if isinstance(value, dict):
        return {key: _printable(each) for key, each in value.items()}
    return list(map(_printable, value)) if isinstance(value, list | tuple) else xml_safe(value)
