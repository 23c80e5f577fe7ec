"""Open a vector file of any accepted format, with its attributes intact."""

import gzip
import itertools
import json
import os
import re
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from damagemap.core.text import read_text, text_chunks
from damagemap.inputs.vectors.coordinates import LINE, located_chunks
from damagemap.inputs.vectors.kml import with_kml_attributes
from damagemap.inputs.vectors.photos import photo_layer, photos_in
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES
from tiles.errors import InputError
from tiles.grid import LONLAT, crs_name

GDAL_SUFFIXES = (".geojson", ".json", ".geojsonl", ".gpkg", ".shp", ".kml", ".fgb", ".gpx", ".gdb")
PARQUET_SUFFIXES = (".parquet", ".geoparquet")
SUFFIXES = (*GDAL_SUFFIXES, ".zip", ".kmz", *PARQUET_SUFFIXES, *TABLE_SUFFIXES)
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
ZIPPED = (*SHAPEFILE_PARTS, ".kml", ".gpkg", ".geojson", ".fgb")
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_TABLE_BYTES = 2**30
MAX_FEATURES = 5_000_000
END_BYTES = 4096
RECODED_BYTES, SMALL_BYTES = 2**26, 2**22
# Without these, a column of whole numbers with one gap would turn into floats.
NULLABLE = {
    pa.int16(): pd.Int64Dtype(),
    pa.int32(): pd.Int64Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}

GDAL_ERRORS = (DataSourceError, DataLayerError)
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class RawLayer:
    """A layer of a file, before its features are read."""

    name: str
    crs: str | None
    geometry_type: str
    load: Callable[[Box | None], gpd.GeoDataFrame]  # all features, or those in a box


# GDAL remarks on faults that the readers repair.
warnings.filterwarnings("ignore", module="pyogrio")


@contextmanager
def open_layers(
    path: Path, sheet: str | None = None, position: str | None = None
) -> Iterator[list[RawLayer]]:
    """Yield a file's layers.

    `sheet` names one sheet of a workbook, or one folder of a KML; `position`, a table's column.
    """
    if not path.exists():
        raise InputError(path, "no such file", "Check the path")
    if photos := photos_in(path):
        yield [_in_memory("photos", photo_layer(path, photos))]
        return
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(path, "is not a known kind of file", f"Save it as {', '.join(SUFFIXES)}")
    with scratch_for(path) as scratch:
        files = [path]
        try:
            if path.suffix.lower() in (".zip", ".kmz"):
                files = unpack(path, scratch) or unpack(path, scratch, (".csv",))
            elif path.name.lower().endswith(".gpkg.gz"):
                files = [gunzip(path, scratch)]
            yield [layer for file in files for layer in _layers(file, scratch, sheet, position)]
        except InputError:
            raise
        except (
            *GDAL_ERRORS,
            pa.ArrowException,
            ValueError,
            OSError,
            EOFError,
            zlib.error,
        ) as error:
            cause = f"cannot be read ({str(error).split(';')[0].rstrip('.')})"
            fix = "Save or export it again"
            if any(file.suffix.lower() == ".shp" for file in files):
                fix += "; a Shapefile needs its .shx and .dbf beside it"
            raise InputError(path, cause, fix) from error


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """Yield a temporary folder for a file's contents. Errors name the file, and not the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield Path(scratch)
        except InputError as error:
            source = path if scratch in error.source else error.source
            cause = error.cause.replace(scratch + os.sep, "")
            error.source, error.cause = str(source), cause
            raise


def unpack(
    archive: Path, folder: Path, wanted: tuple[str, ...] = ZIPPED, *, apart: bool = False
) -> list[Path]:
    """Unpack a zip's layers, and return them.

    Only the wanted kinds of file are taken, by their bare names, so nothing can land elsewhere.
    With `apart`, each gets a folder of its own.
    """
    try:
        with zipfile.ZipFile(archive) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(archive)
            for number, member in enumerate(zipped.infolist()):
                name = PurePosixPath(member.filename.replace("\\", "/").replace(":", "_"))
                is_in_gdb = name.parent.suffix.lower() == ".gdb" and not apart
                if is_in_gdb and re.fullmatch(r"[\w.]*\w", name.name):
                    target = folder / "layers.gdb" / name.name
                elif name.suffix.lower() in wanted and not name.name.startswith("."):
                    target = folder / (f"{number:06}" * apart) / (name.stem + name.suffix.lower())
                else:
                    continue
                if target.exists():
                    raise InputError(archive, f"holds {name.name} twice", "Zip one layer alone")
                target.parent.mkdir(exist_ok=True)
                with zipped.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, RuntimeError, NotImplementedError) as error:
        raise InputError(archive, f"cannot be unpacked ({error})", "Zip it again") from error
    files = folder.glob("*/*" if apart else "*")
    return sorted(file for file in files if file.suffix not in SHAPEFILE_PARTS[1:])


def gunzip(archive: Path, folder: Path) -> Path:
    """Unpack a GeoPackage that comes as Kontur's do."""
    with gzip.open(archive) as source, (file := folder / "layers.gpkg").open("wb") as copy:
        while piece := source.read(RECODED_BYTES):
            if copy.write(piece) and copy.tell() > MAX_UNPACKED_BYTES:
                raise _too_large(archive)
    return file


def bundled_files(path: Path, folder: Path) -> list[Path]:
    """Unpack a zip of tables, such as a form's export or a whole field pack. Else return none."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    files = unpack(path, folder, (".csv", ".xlsx", ".gpx", ".gpkg", ".shp"), apart=True)
    suffixes = {file.suffix for file in files}
    is_bundle = suffixes & {".csv", ".xlsx", ".gpx"} and ".shp" not in suffixes
    return [file for file in files if is_bundle and file.name != "form.xlsx"]


def _too_large(archive: Path) -> InputError:
    cause = f"unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GB"
    return InputError(archive, cause, "Unpack it yourself, or clip it to the event")


def _layers(path: Path, scratch: Path, sheet: str | None, position: str | None) -> list[RawLayer]:
    """List the layers of a file that is no archive."""
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(path, "is over 1 GB", "Convert it to GeoPackage or GeoParquet")
        if suffix not in (".xlsx", ".xlsm") and next(text_chunks(path), "").lstrip().startswith(
            "{"
        ):
            return [_chunked(path, path.stem, lambda: _feature_lines(path))]
        return [_chunked(path, sheet or path.stem, lambda: located_chunks(path, sheet, position))]
    if suffix == ".shp" and not any(path.with_suffix(s).exists() for s in (".dbf", ".DBF")):
        cause = "has no .dbf beside it, which holds its attributes, and any grades"
        raise InputError(path, cause, "Give all of the Shapefile's parts")
    if suffix in PARQUET_SUFFIXES:
        return [_parquet_layer(path)]
    if suffix in (".geojson", ".json"):
        _refuse_cut_off(path)
    if suffix in (".geojson", ".json") and path.stat().st_size < RECODED_BYTES:
        text = read_text(path)
        path = scratch / path.name
        path.write_text(text.strip(), encoding="utf-8")
    names = [name for name, kind in pyogrio.list_layers(path) if kind]
    layers = [_gdal_layer(path, name) for name in names]
    if suffix == ".kml" and layers:
        # Folders in Google Earth are one list, and their names may be the grades.
        folders = [layer.load(None).assign(folder=layer.name) for layer in layers]
        merged = pd.concat(folders, ignore_index=True)
        merged = with_kml_attributes(
            merged if len(layers) > 1 else merged.drop(columns="folder"), path
        )
        return [*(layers if sheet else ()), _in_memory("all folders", merged)]
    return layers


def _refuse_cut_off(path: Path) -> None:
    """Stop at an answer of an ArcGIS server that says that it is not whole."""
    with path.open("rb") as file:
        start = file.read(END_BYTES)
        file.seek(max(path.stat().st_size - END_BYTES, 0))
        if re.search(rb'"exceededTransferLimit"\s*:\s*true', start + file.read()):
            fix = (
                "Download all of it, such as through QGIS's ArcGIS connection or the layer's export"
            )
            raise InputError(
                path, "is a download that the server cut off (exceededTransferLimit)", fix
            )


def _in_memory(name: str, frame: gpd.GeoDataFrame) -> RawLayer:
    crs = crs_name(frame.crs) if frame.crs else None
    return RawLayer(name, crs, "Unknown", lambda box: _in_box(frame, box))


def _chunked(path: Path, name: str, chunks: Callable[[], Iterator[gpd.GeoDataFrame]]) -> RawLayer:
    """Make a layer of a file that is read piece by piece, keeping only the features in the box."""
    first = list(itertools.islice(chunks(), 2))
    layer = _in_memory(name, first[0])
    if len(first) == 1:
        return layer

    def load(box: Box | None) -> gpd.GeoDataFrame:
        parts = []
        for chunk in chunks():
            parts.append(_in_box(chunk, box))
            _require_few(path, sum(map(len, parts)))
        return pd.concat(parts, ignore_index=parts[0].index.name != LINE)

    return RawLayer(name, layer.crs, layer.geometry_type, load)


def _feature_lines(path: Path) -> Iterator[gpd.GeoDataFrame]:
    """Yield a file with one GeoJSON feature on each line, as Microsoft's ".csv" footprints are."""
    for text in text_chunks(path):
        lines = text.split("\n")
        lines = [line for line in lines if line.strip()]
        properties = [json.loads(line).get("properties") or {} for line in lines]
        yield gpd.GeoDataFrame(
            properties, geometry=shapely.from_geojson(lines, on_invalid="ignore"), crs=LONLAT
        )


def _require_few(path: Path, count: int) -> None:
    if count > MAX_FEATURES:
        cause = f"has over the limit of {MAX_FEATURES:,} features here"
        raise InputError(path, cause, "Clip it, or split the event into several")


def _in_box(frame: gpd.GeoDataFrame, box: Box | None) -> gpd.GeoDataFrame:
    """Keep the features whose bounds touch the box, and those without any, to count them."""
    if box is None:
        return frame
    west, south, east, north = shapely.bounds(frame.geometry.to_numpy()).T
    return frame[~((east < box[0]) | (north < box[1]) | (west > box[2]) | (south > box[3]))]


def _gdal_layer(path: Path, name: str) -> RawLayer:
    info = pyogrio.read_info(path, layer=name)

    def load(box: Box | None) -> gpd.GeoDataFrame:
        if box and path.is_file() and path.stat().st_size < SMALL_BYTES:
            return _in_box(load(None), box)  # GDAL's own filter hides rows without a position
        _require_few(path, 0 if box else info["features"])
        # GDAL takes a GeoJSON feature's whole-number id as its own row number.
        has_id = "id" in info["fields"]
        kinds = zip(info["fields"], info["ogr_types"], strict=True)
        read = partial(
            pyogrio.read_dataframe,
            path,
            layer=name,
            bbox=box,
            columns=[field for field, kind in kinds if kind != "OFTBinary"],  # such as photos
            on_invalid="fix",
            fid_as_index=not has_id or info["fid_column"] != "id",
        )
        try:
            frame = read(use_arrow=True, arrow_to_pandas_kwargs={"types_mapper": NULLABLE.get})
        except NotImplementedError:  # only the slower way turns arcs into straight lines
            frame = read(use_arrow=False)
        frame = frame.sort_index()
        _require_few(path, len(frame))
        numbered = info["driver"] == "GeoJSON" and not has_id and len(frame)
        if numbered and frame.index.max() >= info["features"] > 0:
            frame["id"] = frame.index
        return frame

    crs = info["crs"] if info["crs"] and "undefined" not in info["crs"].lower() else None
    return RawLayer(name, crs and crs_name(crs), info["geometry_type"], load)


def _parquet_layer(path: Path) -> RawLayer:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    metadata = file.schema_arrow.metadata or {}
    if b"geo" not in metadata:
        raise InputError(path, "is Parquet without geometry", "Save it as GeoParquet")
    geo = json.loads(metadata[b"geo"])
    column = geo["primary_column"]
    described: dict[str, Any] = geo["columns"][column]
    crs = described.get("crs", "EPSG:4326")

    def load(box: Box | None) -> gpd.GeoDataFrame:
        if described.get("encoding", "WKB") != "WKB":
            return _in_box(gpd.read_parquet(path), box)
        parts = []
        for batch in file.iter_batches():
            table = batch.to_pandas(types_mapper=NULLABLE.get, ignore_metadata=True)
            geometry = gpd.GeoSeries.from_wkb(table.pop(column), on_invalid="fix")
            binary = [field.name for field in batch.schema if "binary" in str(field.type)]
            table = table.drop(columns=["__index_level_0__", *binary], errors="ignore")
            parts.append(_in_box(gpd.GeoDataFrame(table, geometry=geometry), box))
        return pd.concat(parts, ignore_index=True) if parts else gpd.GeoDataFrame(geometry=[])

    return RawLayer(path.stem, crs and crs_name(crs), "Unknown", load)
