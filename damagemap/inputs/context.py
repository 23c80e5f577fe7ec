"""What a printed map shows besides the damage: roads, coast and places, and a logo."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.inputs.facilities import names_of
from damagemap.inputs.vectors.formats import open_layers
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from tiles.errors import InputError
from tiles.grid import LONLAT

AROUND_DEGREES = 0.05  # the overview map shows a little more than the scenes
LOGO_PX = 600


def read_context(files: Sequence[str], place: LocationHint, crs: str | None) -> gpd.GeoDataFrame:
    """Read every layer of the files, cut to the map's surroundings, as name and geometry."""
    around = LocationHint(place.outline.envelope.buffer(AROUND_DEGREES), place.likely_crs)
    frames = []
    for file in files:
        with open_layers(Path(file)) as layers:
            names = [layer.name for layer in layers]
        found, faults = [], []
        for name in names if len(names) > 1 else [None]:
            try:
                found.append(read_layer(file, around, name=name, crs=crs, clip=True))
            except InputError as error:  # one of several layers may well lie elsewhere
                faults.append(error)
        if not found:
            raise faults[0]
        for layer in found:
            shapes = shapely.intersection(layer.lonlat, around.outline.envelope)
            columns = {"name": names_of(layer.frame)}
            frames.append(gpd.GeoDataFrame(columns, geometry=shapes, crs=LONLAT))
    joined = pd.concat(frames, ignore_index=True).explode(ignore_index=True)
    return joined[~joined.is_empty].reset_index(drop=True)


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
