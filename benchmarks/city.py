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
from damagemap.inputs.event import Event, open_pair, place_of
from damagemap.inputs.marks import Marks
from damagemap.results.store.assessment import Findings
from damagemap.results.store.folder import TOWN
from damagemap.results.store.ledger import Action
from damagemap.results.store.log import Store
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.job import Job
from damagemap.run.pipeline.new_run import start_run
from tiles.grid import LONLAT

TOWN_PX = 1280


def city_run(towns_across: int = 17) -> Path:
    """Return the run's folder. Each town has about 350 buildings."""
    demo, folder = WORK / "demo", WORK / f"city-{towns_across}"
    if not (demo / TOWN).exists():
        damagemap.make_demo(demo)
    shutil.rmtree(folder, ignore_errors=True)
    view = OpenRun(demo).view
    town, marks = view.assessment, view.state.evidence()
    steps = np.argwhere(np.ones((towns_across,) * 2)) * TOWN_PX
    for date in ("pre", "post"):
        (folder / date).mkdir(parents=True)
        for col, row in steps:
            copy = folder / date / f"{col}-{row}.vrt"
            rasterio.shutil.copy(demo / TOWN / f"synthetic-{date}.tif", copy, driver="VRT")
            with rasterio.open(copy, "r+") as raster:
                raster.transform *= Affine.translation(col, row)
    grid = town.buildings.grid
    outlines = [shapely.transform(town.buildings.outlines, step.__add__) for step in steps]
    inputs = damagemap.Inputs(pre="pre", post="post", footprints="footprints.gpkg").resolved(folder)
    pair = open_pair(inputs, grid.resolution_m)
    rows = np.tile(np.arange(len(town)), len(steps))
    city = replace(
        town,
        buildings=with_outlines(
            no_buildings(grid), np.concatenate(outlines), OutlineSource.FOOTPRINTS
        ),
        findings=Findings(**{name: x[rows] for name, x in town.findings.arrays().items()}),
        outside=town.outside[rows],
        taught=np.r_[town.taught, np.full(len(rows) - len(town), -1)],
        coverage=grid.from_pixels(pair.region, LONLAT),
    )
    event = Event(inputs, pair, place_of(pair), city.buildings, Marks())
    with OpenRun(folder, store=Store(folder)).command() as draft:
        start_run(draft.state, Job(event, damagemap.Settings()))
        draft.state.put("assessment", city)
        draft.state.add(Action("mark", adds=marks))  # or else answers would start a retraining
    return folder
