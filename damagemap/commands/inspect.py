"""Say how one file will be read, without doing any of the long work."""

from contextlib import suppress
from pathlib import Path

import pyproj
import shapely

from damagemap.core.notices import some
from damagemap.core.settings import Settings
from damagemap.core.text import read_text
from damagemap.inputs.buildings import footprint_buildings
from damagemap.inputs.event import describe_scene, location_hint, scene_notices
from damagemap.inputs.files import Reading
from damagemap.inputs.mark_files import peoples_words, read_marks_layer
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.formats import (
    SUFFIXES,
    bundled_files,
    open_layers,
    scratch_for,
    unpack,
)
from damagemap.inputs.vectors.layers import UnlocatedError
from damagemap.inputs.vectors.photos import is_geotagged, photos_in
from damagemap.inputs.visits import table_by_id
from damagemap.run.migrate.models import open_model
from tiles.bands import parse_bands
from tiles.discovery import find_scene_files
from tiles.errors import InputError
from tiles.grid import LONLAT, Grid, metric_crs
from tiles.remote import is_url
from tiles.scene import open_scene
from tiles.source import open_raster
from tiles.source import reading as raster_reading

NOT_DEGREES = (
    "Its coordinates are not degrees. `map` tries the scene's own system, its UTM zone and "
    "EPSG:3857, and takes the one that fits. Give the scene as --post to see which"
)


def inspect_file(
    path: str | Path, *, reading: Reading | None = None, post: str | Path | None = None
) -> list[str]:
    """Describe a scene, a vector file or a model, in lines. Raises InputError for its fault.

    With the scene `post`, a vector file is put on it just as `map` does.
    """
    reading, file = reading or Reading(), Path(path)
    if file.suffix == ".safetensors":
        model = open_model(file)
        needs = "both dates" if model.uses_pre else "the post scene"
        needs += "" if model.finder else " and footprints"
        return [f"Model: {model.settings.learner}, needs {needs}", *map(str, model.notices)]
    photos = photos_in(file)
    if photos and not any(file.rglob("*.tif")) and is_geotagged(photos[0]):
        return _inspect_vectors(file, reading, post)
    is_stac = file.suffix.lower() == ".json" and file.is_file() and '"assets"' in read_text(file)
    is_layer = file.suffix.lower() in SUFFIXES and not is_stac and not is_url(str(path))
    if is_layer and not _holds_imagery(file):
        return _inspect_vectors(file, reading, post)
    scene = open_scene(
        str(path), bands=parse_bands(reading.bands) if reading.bands else None, crs=reading.crs
    )
    systems = ", ".join(sorted({_system(source.crs) for source in scene.sources}))
    where = f"In {systems}, {_place(scene.outline.bounds)}"
    return [f"Scene: {describe_scene(scene)}", where, *map(str, scene_notices(scene))]


def _holds_imagery(path: Path) -> bool:
    if path.suffix.lower() != ".gpkg":
        return False
    with suppress(InputError), raster_reading(str(path)), open_raster(str(path)) as dataset:
        return bool(dataset.count)
    return False


def _system(crs: str) -> str:
    """Name a coordinate system by its code, also where a file spells it out."""
    code = ":".join(pyproj.CRS(crs).to_authority() or ())
    return f"{code} {pyproj.CRS(code or crs).name}".strip()


def _place(bounds: tuple[float, ...]) -> str:
    return "longitude {0:.4f} to {2:.4f}, latitude {1:.4f} to {3:.4f}".format(*bounds)


def _inspect_vectors(path: Path, reading: Reading, post: str | Path | None) -> list[str]:
    """Say how a vector file would be read."""
    with scratch_for(path) as scratch:
        if members := bundled_files(path, scratch):
            return [f"Holds {some([each.name for each in members])}. Give it to its run."]
        if path.suffix.lower() == ".zip" and not unpack(path, scratch):
            find_scene_files(str(path))
    if (visits := table_by_id(path)) is not None:
        return [f"Rows by building_id: {len(visits):,}. Give it to the run that it belongs to."]
    place = location_hint(open_scene(str(post), crs=reading.crs)) if post else None
    name = reading.marks_layer or reading.footprints_layer
    with open_layers(path, name, reading.position_column) as layers:
        names = [name] if name or len(layers) < 2 else [layer.name for layer in layers]
    lines: list[str] = []
    for name in names:
        of_layer = reading.model_copy(update={"marks_layer": name})
        try:
            layer, where = read_marks_layer(path, place, of_layer), ""
        except UnlocatedError:
            layer = read_marks_layer(path, None, of_layer.model_copy(update={"crs": "EPSG:3857"}))
            where = NOT_DEGREES
        if not len(layer.frame):
            continue
        where = (
            where or f"In {_system(layer.frame.crs)}, {_place(shapely.total_bounds(layer.lonlat))}"
        )
        counts = layer.frame.geom_type.value_counts()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        lines += [f"{name or 'Features'}: {kinds}", where]
        if any("Polygon" in kind for kind in counts.index):
            middle = layer.lonlat[0].centroid
            grid = Grid(metric_crs(LONLAT, middle.x, middle.y), Settings().resolution_m)
            buildings, notices = footprint_buildings(layer, grid)
            lines += [f"As footprints: {len(buildings):,} buildings", *map(str, notices)]
        marks = read_marks(peoples_words(layer, reading), reading)
        lines += [*map(str, layer.notices), f"As marks: {marks.description}"]
        lines += [f"{name} ({', '.join(values)})" for name, values in marks.unused_columns.items()]
    if not lines:
        fix = "Check that it is the right file"
        raise InputError(path, "holds no feature with a position", fix)
    if len(names) > 1:
        lines.insert(0, f"Has {len(names)} layers; --marks-layer and --footprints-layer choose one")
    return lines
