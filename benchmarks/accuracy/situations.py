"""Whole runs in the situations that mislead: a small area, cloud, a missing before."""

import shutil
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import rasterio
import shapely

import damagemap
from benchmarks.command import WORK
from benchmarks.study import event_inputs, truth_file
from tiles.atomic import link_or_copy
from tiles.scene import open_scene

BURNT_NEIGHBOURHOOD = "-122.7465,38.479,-122.741,38.484"


def _fresh(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name


def _reviewed(folder: Path, truth: Path) -> damagemap.Run:
    damagemap.review(folder)
    return [damagemap.review(folder, truth) for _ in range(3)][-1]


def _truth_within(data: Path, area: Any) -> gpd.GeoDataFrame:
    truth = gpd.read_file(truth_file(data, "santa-rosa"))
    truth = truth[truth.representative_point().within(area)]
    truth.to_file(WORK / "part.gpkg")
    return truth


def mostly_damaged(data: Path) -> None:
    run = damagemap.map_damage(
        event_inputs(data, "santa-rosa", "random-20-a", aoi=BURNT_NEIGHBOURHOOD), _fresh("area")
    )
    _truth_within(data, shapely.box(*map(float, BURNT_NEIGHBOURHOOD.split(","))))
    print(
        f"An area round a burnt neighbourhood: recall "
        f"{damagemap.evaluate(run.folder, WORK / 'part.gpkg')['recall']:.3f}"
    )
    scenes = {
        date: next((data / "xbd/santa-rosa" / date).glob("*0089*")) for date in ("pre", "post")
    }
    truth = _truth_within(data, open_scene(str(scenes["post"])).outline)
    for draw in range(3):
        marks = (
            truth[truth["subtype"] == "destroyed"]
            .sample(20, random_state=draw)
            .representative_point()
        )
        inputs = damagemap.Inputs.model_validate(
            event_inputs(data, "santa-rosa").model_dump() | scenes | {"marks": marks}
        )
        run = damagemap.map_damage(inputs, _fresh("tile"))
        first = damagemap.evaluate(run.folder, WORK / "part.gpkg")
        last = damagemap.evaluate(
            _reviewed(run.folder, WORK / "part.gpkg").folder, WORK / "part.gpkg"
        )
        print(
            f"Its tile alone: {first['wrongly_not_damaged']} of {first['damaged']} ruins are shown "
            f"as not damaged; recall {first['recall']:.3f}, "
            f"and {last['recall']:.3f} after review (F1 {last['f1']:.3f})"
        )


def _clouded(post: str, third: int) -> Path:
    """Each tile with this third of its rows under opaque cloud."""
    folder = WORK / f"cloud-{third}"
    folder.mkdir(exist_ok=True)
    for file in Path(post).glob("*.tif"):
        with rasterio.open(file) as tile:
            pixels = tile.read()
            place = (tile.width, tile.height, 3, tile.crs, tile.transform, "uint8")
        rows = pixels[:, third * pixels.shape[1] // 3 : (third + 1) * pixels.shape[1] // 3]
        rows[:, rows.max(0) > 12] = 236
        with rasterio.open(folder / file.name, "w", "GTiff", *place, tiled=True) as copy:
            copy.write(pixels)
    return folder


def next_day(data: Path) -> None:
    inputs = event_inputs(data, "santa-rosa", "random-100-a")
    truth = truth_file(data, "santa-rosa")
    clear = damagemap.map_damage(inputs, _fresh("cloudless"))
    first = damagemap.map_damage(
        inputs.model_copy(update={"post": str(_clouded(inputs.post, 0))}), _fresh("days")
    )
    before = damagemap.audit(_reviewed(first.folder, truth).folder, truth).buildings()
    after = damagemap.update(first.folder, post=_clouded(inputs.post, 2)).buildings()
    unseen = [
        int((table["status"] == "not_assessed").sum())
        for table in (before, after, clear.buildings())
    ]
    lost = ((before["source"] != "model") & (before["status"] != after["status"])).sum()
    f1 = [damagemap.evaluate(run.folder, truth)["f1"] for run in (first, clear)]
    print(
        "Not assessed: {} on the first day, {} after the second, {} with no cloud".format(*unseen)
    )
    print(
        f"Seen at first and not assessed now: "
        f"{((before['status'] != 'not_assessed') & (after['status'] == 'not_assessed')).sum()}"
    )
    print(f"Verdicts lost: {lost}. F1 {f1[0]:.3f}, against {f1[1]:.3f} with no cloud")
    print(
        "Version 1 is as it was:",
        damagemap.open_run(first.folder / "versions/1").buildings().equals(before),
    )


def audited_false_alarms(data: Path) -> None:
    first = damagemap.map_damage(event_inputs(data, "mexico-1m", "random-8-a"), _fresh("alarms"))
    run = damagemap.audit(first.folder, truth_file(data, "mexico-1m"))
    crew = pd.read_csv(
        damagemap.export(run.folder, "csv", WORK / "crew.csv", only="damaged", overwrite=True)
    )
    areas = pd.read_csv(run.folder / "areas.csv")[["damaged", "estimate"]].sum().tolist()
    print(
        f"Flagged at first: {first.counts['damaged']}. Audited: {run.estimate}; map "
        f"{run.counts['damaged']}, crew list {len(crew)}, areas {areas}"
    )


def mostly_without_before(data: Path) -> None:
    """Print F1 on santa-rosa with all its tiles from before, and with every third."""
    inputs = event_inputs(data, "santa-rosa", "random-20-a")
    few = _fresh("few-before")
    for file in sorted(Path(str(inputs.pre)).glob("*.tif"))[::3]:
        link_or_copy(file, few / file.name)
    for name, pre in (("All", inputs.pre), ("A third", few)):
        run = damagemap.map_damage(inputs.model_copy(update={"pre": str(pre)}), _fresh("before"))
        f1 = damagemap.evaluate(run.folder, truth_file(data, "santa-rosa"))["f1"]
        print(f"{name} of the tiles from before: F1 {f1:.3f}, {run.counts}", flush=True)
