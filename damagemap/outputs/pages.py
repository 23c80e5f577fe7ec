"""Fill the templates, with escaping on. A page holds its own scripts and pictures."""

import base64
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import shapely
from markupsafe import Markup

from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import COLOURS, STREET_SCALE, ZONE_COLOUR, rgb
from damagemap.outputs.place_captions import PlaceCaptions
from tiles.grid import Array, Window

TEMPLATES = Path(__file__).with_name("templates")
LEAFLET = TEMPLATES / "leaflet"
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def xml_safe(value: Any) -> Any:
    """Replace the control characters that XML cannot hold."""
    is_unsafe = isinstance(value, str) and not isinstance(value, Markup)
    return NOT_IN_XML.sub(" ", value) if is_unsafe else value


def data_url(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _svg_path(shapes: Sequence[Array] | shapely.Geometry, window: Window) -> str:
    """Write lines, or a polygon's rings, as an SVG path from the window's corner."""
    if isinstance(shapes, shapely.Geometry):
        shapes = [shapely.get_coordinates(r) for r in shapely.get_rings(shapely.get_parts(shapes))]
    points = (" ".join(f"{x:.0f},{y:.0f}" for x, y in line - window[:2]) for line in shapes)
    return "".join(f"M{each}" for each in points)


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=xml_safe
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"svg_path": _svg_path, "colours": COLOURS, "zone_colour": ZONE_COLOUR}
    environment.globals |= {"rgb": rgb, "street_scale": STREET_SCALE}
    environment.tests["blank"] = pd.isna
    environment.globals["own_file"] = lambda name: Markup(
        (TEMPLATES / name).read_text(encoding="utf-8")
    )
    return environment


def rendered(template: str, **values: Any) -> str:
    """Fill one of the templates."""
    return _environment().get_template(template).render(**values)


def qgis_styles() -> Any:
    """Return the macros of styles.xml, to call like functions."""
    return _environment().get_template("styles.xml").module


def write_page(path: Path, template: str, captions: Captions, **values: Any) -> None:
    """Write a page about one run."""
    summary = captions.summary
    logo = summary.extras.logo and data_url(summary.extras.logo)
    about = {"_": captions.words, "captions": captions, "summary": summary, "logo": logo}
    about["places"] = PlaceCaptions(captions)
    path.write_text(rendered(template, title=captions.title, **about, **values), encoding="utf-8")
