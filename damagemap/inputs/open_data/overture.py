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
from tiles.grid import LONLAT, Array
from tiles.remote import as_https, fetch

KEPT_COLUMNS = ("id", "class", "height", "num_floors")
SIDES = ("xmin", "ymin", "xmax", "ymax")


def overture_buildings(area: Any, progress: Progress) -> tuple[gpd.GeoDataFrame, str]:
    """The buildings, and their credit."""
    url = address("DAMAGEMAP_OVERTURE_URL")
    boxes = np.array(boxes_of(area))
    url = url if url.endswith(".json") else f"{url.rstrip('/')}/catalog.json"
    with asking(url):
        release = ask_json(url)["latest"]
        index = pq.read_table(
            io.BytesIO(fetch(urljoin(url, f"{release}/collections.parquet"))[0]),
            columns=["collection", "bbox", "assets"],
        )
        files = [
            as_https(row["assets"]["aws"]["href"])
            for row in index.to_pylist()
            if row["collection"] == "building"
            and _touches([row["bbox"][side] for side in SIDES], boxes)
        ]
    parts: list[gpd.GeoDataFrame] = []
    for done, file in enumerate(files):
        progress("Fetching Overture's footprints", done, len(files))
        with asking(file):
            parts += _read(file, boxes)
    frame = (
        pd.concat(parts, ignore_index=True) if parts else gpd.GeoDataFrame(geometry=[], crs=LONLAT)
    )
    return (
        frame,
        (
            f"Overture Maps Foundation and OpenStreetMap contributors, release {release}, "
            f"fetched {date.today()}, ODbL"
        ),
    )


def _touches(box: Sequence[float], boxes: Array) -> bool:
    return bool(((boxes[:, :2] <= box[2:]) & (boxes[:, 2:] >= box[:2])).all(1).any())


def _read(url: str, boxes: Array) -> Iterator[gpd.GeoDataFrame]:
    file = pq.ParquetFile(RemoteFile(url), pre_buffer=False)
    paths = [column.path for column in file.schema]
    columns = [name for name in (*KEPT_COLUMNS, "geometry") if name in file.schema_arrow.names]
    wanted = shapely.union_all(shapely.box(*boxes.T))
    for group in range(file.num_row_groups):
        spans = [
            file.metadata.row_group(group).column(paths.index(f"bbox.{side}")).statistics
            for side in SIDES
        ]
        if None in spans or _touches(
            [spans[0].min, spans[1].min, spans[2].max, spans[3].max], boxes
        ):
            table = file.read_row_group(group, columns, use_threads=False).to_pandas(
                ignore_metadata=True
            )
            frame = gpd.GeoDataFrame(
                table, geometry=gpd.GeoSeries.from_wkb(table["geometry"]), crs=LONLAT
            )
            yield frame[frame.intersects(wanted)]
