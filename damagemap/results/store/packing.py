"""Arrays and other data as one zip. The same content always gives the same bytes."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np

from tiles.grid import Array


def pack(parts: Mapping[str, Array | bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in parts.items():
            if isinstance(part, bytes):
                archive.writestr(zipfile.ZipInfo(name), part)
            else:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, part, allow_pickle=False)
    return content.getvalue()


def unpack(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content)) as archive:
        return dict(archive)


def frame_bytes(frame: gpd.GeoDataFrame) -> bytes:
    content = io.BytesIO()
    frame.to_parquet(content)
    return content.getvalue()


def frame_from(content: bytes) -> gpd.GeoDataFrame:
    return gpd.read_parquet(io.BytesIO(content))
