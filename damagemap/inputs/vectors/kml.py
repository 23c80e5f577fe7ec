"""What a KML file says beside GDAL's columns: pins' colours, and tables in descriptions."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from bs4 import BeautifulSoup

DISPLAY_COLUMNS = ("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")


def with_kml_attributes(frame: gpd.GeoDataFrame, path: Path) -> gpd.GeoDataFrame:
    """Add those as columns, and drop the columns that only say how to draw."""
    frame = frame.reset_index(drop=True)
    styles = _styles_by_place(path)
    firsts = (shapely.get_coordinates(shape)[:1].round(7).ravel() for shape in frame.geometry)
    pins = [styles.get(tuple(first.tolist())) for first in firsts]
    if len(set(pins)) > 1:
        frame["pin_style"] = pins
    for column in [name for name in frame if name.lower() == "description"]:
        listed = pd.DataFrame([_table_in(text) for text in frame[column].fillna("")])
        frame = frame.join(listed.drop(columns=frame.columns, errors="ignore"))
    unused = [
        c for c in frame if c != "geometry" and (c in DISPLAY_COLUMNS or frame[c].isna().all())
    ]
    return frame.drop(columns=unused)


def _styles_by_place(path: Path) -> dict[tuple[float, ...], str]:
    """Return each placemark's style, by its first coordinates."""
    styles = {}
    with suppress(ElementTree.ParseError, ValueError):  # GDAL forgives more; then there are none
        for placemark in ElementTree.parse(path).iterfind(".//{*}Placemark"):
            first = re.split(r"[\s,]+", placemark.findtext(".//{*}coordinates", "0,0").strip())[:2]
            style = placemark.findtext("{*}styleUrl") or placemark.findtext(".//{*}color") or ""
            styles[tuple(np.round([float(n) for n in first], 7).tolist())] = style.strip(" #")
    return styles


def _table_in(description: str) -> dict[str, str]:
    """Read a description's attributes: ArcGIS's rows of two cells, or My Maps' "name: value"."""
    if "<" not in description:
        return {}
    page = BeautifulSoup(description, "html.parser")
    rows = [row.find_all(["td", "th"], recursive=False) for row in page.find_all("tr")]
    pairs = [[cell.get_text(strip=True) for cell in row] for row in rows]
    pairs = pairs or [line.split(": ", 1) for line in page.stripped_strings]
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and pair[0]}
