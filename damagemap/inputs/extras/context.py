"""What a printed map shows besides the damage: roads, coast and places, and a logo."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.notices import Notice
from damagemap.inputs.extras.facilities import names_of
from damagemap.inputs.vectors.layers import LocationHint, every_layer
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError
from tiles.grid import LONLAT

AROUND_DEGREES = 0.05  # the overview map shows a little more than the scenes
LOGO_PX = 600
# A line with such a tag, or in a file of such a name, is drawn but is no way for a crew.
NO_ROAD = ["waterway", "natural", "boundary", "railway", "coast", "river"]


def read_context(
    files: Sequence[str], place: LocationHint, crs: str | None
) -> tuple[gpd.GeoDataFrame, list[Notice]]:
    """Read every layer of the files, cut to the map's surroundings, as name and geometry."""
    around = LocationHint(place.outline.envelope.buffer(AROUND_DEGREES), place.likely_crs)
    frames, notices = [], []
    for layer in (each for file in files for each in every_layer(file, around, crs=crs)):
        shapes = shapely.intersection(layer.lonlat, around.outline.envelope)
        tags = layer.frame.rename(columns=plain).reindex(columns=NO_ROAD).notna().any(axis=1)
        is_road = ~tags & (not re.search("|".join(NO_ROAD), layer.path.stem.lower()))
        columns = {"name": names_of(layer.frame), "is_road": is_road}
        frames.append(gpd.GeoDataFrame(columns, geometry=shapes, crs=LONLAT))
        notices += layer.notices
    joined = pd.concat(frames, ignore_index=True).explode(ignore_index=True)
    return joined[~joined.is_empty].reset_index(drop=True), notices


def read_logo(path: Path) -> bytes:
    """Return the picture as a small PNG."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(path, "no such file, or it is empty", "Check the path")
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError(path, "is not a picture that can be read", "Save it as PNG or JPEG")
    scale = min(1, LOGO_PX / max(pixels.shape))
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", pixels)[1].tobytes()
