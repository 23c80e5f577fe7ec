"""Open and check all of an event's files, before any long work."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

from damagemap.core.notices import Notice, notice, some
from damagemap.inputs.buildings import Buildings, footprint_buildings
from damagemap.inputs.files import Inputs, Reading, Vectors, listed, parse_box
from damagemap.inputs.mark_files import open_marks
from damagemap.inputs.marks import Marks
from damagemap.inputs.vectors.layers import LocationHint, read_layer, read_layers
from tiles.bands import parse_bands
from tiles.discovery import find_scene_files
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject
from tiles.pair import ScenePair, pair_scenes
from tiles.reduced_copies import needs_reducing
from tiles.remote import download, is_url
from tiles.sameness import repeated_tile
from tiles.scene import Scene, is_raster_mask, open_scene
from tiles.selection import select_sources
from tiles.source import parse_crs

COARSE_PIXEL_M = 1.5
CREDIT_TAG = "FOOTPRINTS_CREDIT"


@dataclass(frozen=True)
class Event:
    """An event's files, opened and checked."""

    inputs: Inputs
    pair: ScenePair
    place: LocationHint
    footprints: Buildings | None
    marks: Marks
    notices: list[Notice] = field(default_factory=list)  # about its vector files
    footprints_credit: str | None = None

    def describe(self) -> list[str]:
        """Say what was understood, in plain lines."""
        pair = self.pair
        scenes = (("Before", pair.pre), ("After", pair.post))
        lines = [f"{name}: {describe_scene(scene)}" for name, scene in scenes if scene]
        on_both = pair.post.outline.intersection((pair.pre or pair.post).outline)
        share = on_both.area / pair.post.outline.area
        overlap = f"; the scene before covers {share:.0%} of the scene after" if pair.pre else ""
        lines.append(f"Area to map: {pair.area_km2:,.2f} km²{overlap}")
        found = "none, so buildings are found in the imagery"
        lines.append(
            f"Footprints: {found if self.footprints is None else format(len(self.footprints), ',')}"
        )
        return [*lines, f"Marks: {self.marks.description or 'none'}"]


def describe_scene(scene: Scene) -> str:
    """Say in one line how a scene is read."""
    sources = scene.sources
    depth = "/".join(sorted({source.dtype for source in sources}))
    parts = [
        f"1 file ({Path(sources[0].name).name})"
        if len(sources) == 1
        else f"{len(sources):,} files",
        f"{scene.pixel_m:.2f} m pixels",
        f"{depth} stretched" if scene.stretch else depth,
        "bands " + " / ".join(sorted({str(source.bands) for source in sources})),
        f"taken {scene.acquired or 'on an unknown date'}",
    ]
    if scene.cloud_mask_files:
        parts.append("with a cloud mask")
    return ", ".join(parts)


def open_pair(inputs: Inputs, resolution_m: float) -> ScenePair:
    """Open both scenes."""
    post_inputs, pre_inputs = inputs_by_date(inputs)
    post = open_post_scene(post_inputs)
    pre = open_post_scene(pre_inputs, first_day(post.acquired)) if pre_inputs else None
    area = read_area(inputs.aoi, location_hint(post), inputs) if inputs.aoi else None
    # A footprint can be judged from the post scene alone; the finder looks at both.
    pair = pair_scenes(pre, post, resolution_m, area, needs_pre=not inputs.footprints)
    refuse_repeated_image(pair)
    return pair


def open_post_scene(inputs: Inputs, before: str | None = None) -> Scene:
    """Open only the scene `post`. Of a folder with several days, take those `before` a day."""
    scene = open_scene(
        inputs.post,
        bands=parse_bands(inputs.bands) if inputs.bands else None,
        crs=inputs.crs,
        cloud_mask=inputs.cloud_mask,
        acquired=inputs.post_date,
        before=before,
    )
    return with_cloud_polygons(scene, inputs.crs)


def first_day(acquired: str | None) -> str:
    """Return the first day of a scene from after. One from before must be earlier."""
    return acquired[:10] if acquired else date.max.isoformat()


def refuse_repeated_image(pair: ScenePair) -> None:
    if pair.pre and (same := repeated_tile(pair.pre, pair.post, pair.grid)):
        cause = f"is the same image as the pre scene {same[0].name}"
        raise InputError(same[1].name, cause, "Give a scene from before the event as --pre")


def open_event(inputs: Inputs, resolution_m: float) -> Event:
    """Open the scenes, the footprints and the marks."""
    return event_on(open_pair(inputs, resolution_m), inputs)


def event_on(pair: ScenePair, inputs: Inputs) -> Event:
    """Open the footprints and the marks, for scenes that are open already."""
    place, footprints, notices = place_of(pair), None, []
    if inputs.footprints:
        crs = parse_crs(inputs.crs) if inputs.crs else None
        options = {"name": inputs.footprints_layer, "flag": "--footprints-layer", "crs": crs}
        layer = read_layers(listed(inputs.footprints), place, polygons=True, clip=True, **options)
        footprints, dropped = footprint_buildings(layer, pair.grid)
        notices = layer.notices + dropped
    marks = open_marks(inputs, place, footprints)
    credit = credit_of(listed(inputs.footprints))
    return Event(inputs, pair, place, footprints, marks, [*marks.notices, *notices], credit)


def place_of(pair: ScenePair) -> LocationHint:
    """Say where the vector files of these scenes should lie."""
    return replace(location_hint(pair.post), outline=pair.extent)


def location_hint(scene: Scene) -> LocationHint:
    return LocationHint(scene.outline, sorted({source.crs for source in scene.sources}))


def read_area(files: Vectors, place: LocationHint | None, answers: Reading) -> Any:
    """Read an area of interest, as a box or from files, in longitude and latitude."""
    given = listed(files)[0]
    if box := parse_box(given):
        if not (abs(box[1]) <= 90 and abs(box[3]) <= 90):
            fix = "Give WEST,SOUTH,EAST,NORTH in degrees: longitude first"
            raise InputError("--aoi", "has a latitude beyond 90°", fix)
        return reproject(shapely.box(*box), LONLAT, LONLAT).segmentize(0.05)
    shapes = read_layers(listed(files), place, crs=answers.crs, polygons=True).lonlat
    area = shapely.union_all(shapes[shapely.area(shapes) > 0])
    if area.is_empty:
        fix = "Give polygons, or a box as WEST,SOUTH,EAST,NORTH"
        raise InputError(given, "holds no polygon", fix)
    return area


def inputs_by_date(inputs: Inputs) -> tuple[Inputs, Inputs | None]:
    """Return the inputs that open the scene from after, and that from before, each as `post`.

    `--bands` is for both dates, unless only one of them has more than three.
    """
    if not inputs.pre:
        return inputs, None
    post_bands, pre_bands = inputs.bands, inputs.pre_bands
    if post_bands and not pre_bands:
        of_post, of_pre = (_has_many_bands(each, inputs.crs) for each in (inputs.post, inputs.pre))
        pre_bands = inputs.bands if of_pre or not of_post else None
        post_bands = inputs.bands if of_post or not of_pre else None
    pre = Inputs(post=inputs.pre, post_date=inputs.pre_date, bands=pre_bands, crs=inputs.crs)
    return inputs.model_copy(update={"bands": post_bands}), pre


def _has_many_bands(location: str, crs: str | None) -> bool:
    source = select_sources(find_scene_files(location), (1, 1, 1), crs).sources[0]
    return source.band_count - (source.bands.alpha is not None) > 3


def with_cloud_polygons(scene: Scene, crs: str | None) -> Scene:
    """Read those of the scene's cloud masks that are polygons."""
    files = [path for path in scene.cloud_mask_files if not is_raster_mask(path)]
    if not files:
        return scene
    with tempfile.TemporaryDirectory() as scratch:
        local = (download(file, Path(scratch)) if is_url(file) else file for file in files)
        shapes = np.concatenate([read_layer(file, crs=crs, polygons=True).lonlat for file in local])
    return replace(scene, cloud_polygons=shapely.union_all(shapes))


def scene_notices(scene: Scene) -> list[Notice]:
    """Tell which of a scene's files were missing or passed over."""
    notices = [notice("cloud_mask_missing", item=item) for item in scene.items_without_mask]
    if scene.passed_over:
        used = some([Path(source.name).name for source in scene.sources])
        passed = some([f"{Path(path).name} ({why})" for path, why in scene.passed_over.items()])
        name = Path(scene.name).name
        notices.append(notice("files_passed_over", scene=name, used=used, passed=passed))
    return notices


def pair_notices(pair: ScenePair) -> list[Notice]:
    """Tell what limits a map that is made from these scenes."""
    pre, post = pair.pre, pair.post
    notices = []
    for scene in filter(None, (post, pre)):
        notices += scene_notices(scene)
        if any(needs_reducing(source, pair.grid.resolution_m) for source in scene.sources):
            notices.append(notice("scene_slow", scene=Path(scene.name).name))
    if post.sources[0].synthetic:
        notices.append(notice("synthetic"))
    if pre is None:
        notices.append(notice("no_pre_scene"))
    elif pre.acquired and post.acquired and pre.acquired[:10] > post.acquired[:10]:
        notices.append(notice("dates_reversed", pre=pre.acquired, post=post.acquired))
    if post.pixel_m > COARSE_PIXEL_M:
        notices.append(notice("coarse_pixels", pixel_m=post.pixel_m))
    return notices


def credit_of(paths: Sequence[str]) -> str | None:
    """Return what fetched footprints say of their source."""
    files = [path for path in paths if path.lower().endswith(".gpkg")]
    tags = (pyogrio.read_info(file, layer=0)["dataset_metadata"] or {} for file in files)
    return "; ".join(each[CREDIT_TAG] for each in tags if CREDIT_TAG in each) or None
