"""A large run that takes seconds to make: the demo's town and its map, repeated side by side."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine

import damagemap
from benchmarks.command import WORK
from damagemap.inputs.buildings import OutlineSource, no_buildings, with_outlines
from damagemap.inputs.event import open_pair
from damagemap.outputs.publish import publish
from damagemap.outputs.raster import RasterCoverage
from damagemap.run.assessment import Findings
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.evidence.log import write_log
from damagemap.run.extras import Extras
from damagemap.run.folder import TOWN
from damagemap.run.publication import as_published, map_of
from damagemap.run.scenes import Scenes
from damagemap.run.storage import load_assessment
from damagemap.summary.geography import Geography
from damagemap.summary.summary import summarise
from tiles.grid import LONLAT

TOWN_PX = 1280


def city_run(towns_across: int = 17) -> Path:
    """Return the run's folder. Each town has about 350 buildings."""
    demo, folder = WORK / "demo", WORK / f"city-{towns_across}"
    if not (demo / TOWN).exists():
        damagemap.make_demo(demo)
    shutil.rmtree(folder, ignore_errors=True)
    town = load_assessment(demo)
    steps = np.argwhere(np.ones((towns_across,) * 2)) * TOWN_PX
    for date in ("pre", "post"):
        (folder / date).mkdir(parents=True)
        for col, row in steps:
            copy = folder / date / f"{col}-{row}.vrt"
            rasterio.shutil.copy(demo / town.record.inputs[date], copy, driver="VRT")
            with rasterio.open(copy, "r+") as raster:
                raster.transform *= Affine.translation(col, row)
    grid = town.buildings.grid
    outlines = [shapely.transform(town.buildings.outlines, step.__add__) for step in steps]
    inputs = {"pre": "pre", "post": "post", "footprints": "footprints.gpkg"}
    pair = open_pair(damagemap.Inputs.model_validate(inputs).resolved(folder), grid.resolution_m)
    rows = np.tile(np.arange(len(town)), len(steps))
    city = replace(
        town.with_record(inputs=inputs, scene_contents={}),
        buildings=with_outlines(
            no_buildings(grid), np.concatenate(outlines), OutlineSource.FOOTPRINTS
        ),
        findings=Findings(**{name: x[rows] for name, x in town.findings.arrays().items()}),
        outside=town.outside[rows],
        taught=np.full(len(rows), -1),
        coverage=grid.from_pixels(pair.region, LONLAT),
    )
    write_log(folder, [])
    shown = as_published(map_of(city, Ledger()), Ledger())
    summary = summarise(shown, Geography(city, Extras()), folder.name)
    publish(folder, summary, Ledger(), Scenes(pair), RasterCoverage(pair.cells, None), None)
    return folder
