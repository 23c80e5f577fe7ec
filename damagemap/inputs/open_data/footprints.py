"""Fetched footprints as a file, since services drop old releases and mappers delete ruins."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import pyogrio

from damagemap.core.fingerprints import fingerprint
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.inputs.event import CREDIT_TAG, open_pair
from damagemap.inputs.files import FOOTPRINT_SERVICES, Inputs
from damagemap.inputs.open_data.overpass import osm_buildings
from damagemap.inputs.open_data.overture import overture_buildings
from tiles.atomic import atomic_path
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.source import parse_date


def event_day(text: str) -> str:
    if not (day := parse_date(text)):
        raise InputError("--event-date", f"{text!r} is not a date", "Write it as YYYY-MM-DD")
    return day


def save_footprints(
    service: str, area: Any, day: str | None, path: Path, progress: Progress
) -> None:
    """Fetch an area's footprints into a file, unless that is there already."""
    if path.exists():
        return
    arrived = path.with_name(f".arrived-{path.stem}")
    if service == "osm":
        frame, credit = osm_buildings(area, day, arrived, progress)
    else:
        frame, credit = overture_buildings(area, progress)
    if frame.empty:
        fix = "Try the other of overture and osm, or map without footprints"
        raise InputError(f"--footprints {service}", "has no buildings here", fix)
    with tempfile.TemporaryDirectory() as scratch, atomic_path(path) as draft:
        local = Path(scratch) / path.name
        options = {"promote_to_multi": True, "dataset_metadata": {CREDIT_TAG: credit}}
        pyogrio.write_dataframe(frame, local, layer="footprints", **options)
        shutil.copyfile(local, draft)
    shutil.rmtree(arrived, ignore_errors=True)


def with_fetched_footprints(inputs: Inputs, folder: Path, progress: Progress) -> Inputs:
    service = str(inputs.footprints).lower()
    if service not in FOOTPRINT_SERVICES:
        return inputs
    pair = open_pair(inputs, Settings().resolution_m)
    area = pair.post.outline.intersection(pair.grid.from_pixels(pair.region, LONLAT).envelope)
    day = event_day(inputs.event_date) if inputs.event_date else None
    path = folder.resolve() / f"{service}-{fingerprint(area.wkb, day)[:8]}.gpkg"
    save_footprints(service, area, day, path, progress)
    return inputs.model_copy(update={"footprints": str(path)})
