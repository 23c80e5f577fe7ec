"""Overture's buildings in an area: only the row groups that touch it are transferred."""

import io
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any
from urllib.parse import urljoin

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import shapely

from damagemap.core.progress import Progress
from damagemap.inputs.open_data.services import RemoteFile, address, ask_json, asking, boxes_of
from tiles.errors import InputError
from tiles.grid import LONLAT, Array
from tiles.remote import as_https, fetch

KEPT_COLUMNS = ("id", "names", "class", "subtype", "height", "num_floors")
INDEX_COLUMNS = ("collection", "bbox", "assets")
SIDES = ("xmin", "ymin", "xmax", "ymax")


def catalog_address() -> str:
    url = address("DAMAGEMAP_OVERTURE_URL")
    return url if url.endswith(".json") else f"{url.rstrip('/')}/catalog.json"


def building_files(url: str, boxes: Array | None = None) -> tuple[str, list[str]]:
    """Return the latest release, and its files of buildings: all, or those that touch the boxes."""
    with asking(url):
        release = ask_json(url)["latest"]
        index = pq.read_table(io.BytesIO(fetch(urljoin(url, f"{release}/collections.parquet"))[0]))
        files = []
        for row in index.select(
            [name for name in INDEX_COLUMNS if name in index.column_names]
        ).to_pylist():
            href = as_https(row["assets"]["aws"]["href"])
            # The index has been published with an empty column of collections.
            is_buildings = row.get("collection") == "building" or "/type=building/" in href
            if is_buildings and (boxes is None or _touches([row["bbox"][s] for s in SIDES], boxes)):
                files.append(href)
    if not files:  # between them, its files cover all land
        cause = (
            f"lists no buildings file here in release {release}, which is a fault of the service"
        )
        raise InputError(url, cause, "Use --footprints osm, or try again later")
    return release, files


def overture_buildings(area: Any, progress: Progress) -> tuple[gpd.GeoDataFrame, str]:
    """Return the buildings, and their credit."""
    boxes = np.array(boxes_of(area))
    release, files = building_files(catalog_address(), boxes)
    parts: list[gpd.GeoDataFrame] = []
    for done, file in enumerate(files):
        progress("Fetching Overture's footprints", done, len(files))
        with asking(file):
            parts += _read(file, boxes)
    frame = (
        pd.concat(parts, ignore_index=True) if parts else gpd.GeoDataFrame(geometry=[], crs=LONLAT)
    )
    makers = "Overture Maps Foundation and OpenStreetMap contributors"
    return frame, f"{makers}, release {release}, fetched {date.today()}, ODbL"


def _touches(box: Sequence[float], boxes: Array) -> bool:
    return bool(((boxes[:, :2] <= box[2:]) & (boxes[:, 2:] >= box[:2])).all(1).any())


def _read(url: str, boxes: Array) -> Iterator[gpd.GeoDataFrame]:
    """Read the buildings of the area from one of Overture's files."""
    file = pq.ParquetFile(RemoteFile(url), pre_buffer=False)
    paths = [column.path for column in file.schema]
    columns = [name for name in (*KEPT_COLUMNS, "geometry") if name in file.schema_arrow.names]
    wanted = shapely.union_all(shapely.box(*boxes.T))
    for group in range(file.num_row_groups):
        of_group = file.metadata.row_group(group)
        spans = [of_group.column(paths.index(f"bbox.{side}")).statistics for side in SIDES]
        if None in spans or _touches(
            [spans[0].min, spans[1].min, spans[2].max, spans[3].max], boxes
        ):
            table = file.read_row_group(group, columns, use_threads=False).to_pandas(
                ignore_metadata=True
            )
            if "names" in table:
                table["name"] = [names and names["primary"] for names in table.pop("names")]
            frame = gpd.GeoDataFrame(
                table, geometry=gpd.GeoSeries.from_wkb(table["geometry"]), crs=LONLAT
            )
            yield frame[frame.intersects(wanted)]
