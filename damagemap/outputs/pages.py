"""HTML pages that stand alone: their scripts, styles and pictures are all inside."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from damagemap.outputs.captions import Captions
from damagemap.outputs.styles import COLOURS, ZONE_COLOUR

WEB = Path(__file__).with_name("web")
LEAFLET = WEB / "leaflet"


def data_url(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(WEB)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["blank"] = pd.isna
    environment.globals["own_file"] = lambda name: Markup((WEB / name).read_text(encoding="utf-8"))
    return environment


def write_page(path: Path, template: str, captions: Captions, **values: Any) -> None:
    """Fill one of the templates in web/, and write it."""
    logo = captions.summary.extras.logo
    page = (
        _environment()
        .get_template(template)
        .render(
            _=captions.words,
            captions=captions,
            summary=captions.summary,
            colours=COLOURS,
            zone_colour=ZONE_COLOUR,
            logo=logo and data_url(logo),
            **values,
        )
    )
    path.write_text(page, encoding="utf-8")
