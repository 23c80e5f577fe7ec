"""Say how one file will be read, without doing any of the long work."""

from contextlib import suppress
from pathlib import Path

import shapely

from damagemap.core.text import read_text
from damagemap.inputs.event import describe_scene, scene_notices
from damagemap.inputs.files import Reading
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.formats import SUFFIXES, open_layers
from damagemap.inputs.vectors.layers import read_layer
from damagemap.inputs.vectors.own_exports import only_peoples_words
from damagemap.inputs.vectors.photos import is_geotagged, photos_in
from damagemap.migrate.models import open_model
from tiles.bands import parse_bands
from tiles.errors import InputError
from tiles.grid import crs_name
from tiles.remote import is_url
from tiles.scene import open_scene
from tiles.source import open_raster
from tiles.source import reading as raster_reading


def inspect_file(path: str | Path, *, reading: Reading | None = None) -> list[str]:
    """Describe a scene, a vector file or a model, in lines. Raises InputError for its fault."""
    reading, file = reading or Reading(), Path(path)
    if file.suffix == ".safetensors":
        model = open_model(file)
        needs = "both dates" if model.uses_pre else "the post scene"
        needs += "" if model.finder else " and footprints"
        return [
            f"Model: {model.settings.learner}, needs {needs}",
            *map(str, model.notices),
        ]
    photos = photos_in(file)
    if photos and not any(file.rglob("*.tif")) and is_geotagged(photos[0]):
        return _inspect_vectors(file, reading)
    is_stac = file.suffix.lower() == ".json" and file.is_file() and '"assets"' in read_text(file)
    if (
        file.suffix.lower() in SUFFIXES
        and not is_stac
        and not _holds_imagery(file)
        and not is_url(str(path))
    ):
        return _inspect_vectors(file, reading)
    scene = open_scene(
        str(path), bands=parse_bands(reading.bands) if reading.bands else None, crs=reading.crs
    )
    systems = ", ".join(sorted({source.crs[:60] for source in scene.sources}))
    return [
        f"Scene: {describe_scene(scene)}",
        f"In {systems}, {_place(scene.outline.bounds)}",
        *map(str, scene_notices(scene)),
    ]


def _holds_imagery(path: Path) -> bool:
    if path.suffix.lower() != ".gpkg":
        return False
    with suppress(InputError), raster_reading(str(path)), open_raster(str(path)) as dataset:
        return bool(dataset.count)
    return False


def _place(bounds: tuple[float, ...]) -> str:
    return "longitude {0:.4f} to {2:.4f}, latitude {1:.4f} to {3:.4f}".format(*bounds)


def _inspect_vectors(path: Path, reading: Reading) -> list[str]:
    """Say how a vector file would be read."""
    name = reading.marks_layer or reading.footprints_layer
    with open_layers(path, name) as layers:
        names = [name] if name or len(layers) < 2 else [layer.name for layer in layers]
    lines = []
    if len(names) > 1:
        lines.append(f"Has {len(names)} layers; --marks-layer and --footprints-layer choose one")
    for name in names:
        layer = read_layer(path, name=name, crs=reading.crs)
        if not len(layer.frame):
            raise InputError(
                path, "holds no feature with a position", "Check that it is the right file"
            )
        kinds = ", ".join(
            f"{count:,} {kind}" for kind, count in layer.frame.geom_type.value_counts().items()
        )
        place = _place(shapely.total_bounds(layer.lonlat))
        lines += [
            f"{name or 'Features'}: {kinds}",
            f"In {crs_name(layer.frame.crs)[:60]}, {place}",
            *map(str, layer.notices),
        ]
        marks = read_marks(only_peoples_words(layer, reading), reading)
        lines.append(f"As marks: {marks.description}")
        lines += [f"{name} ({', '.join(values)})" for name, values in marks.unused_columns.items()]
    return lines
