"""Buildings without footprints: on whole events, on a few tiles, and after corrections."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import damagemap
from benchmarks.accuracy.whole_runs import map_and_score
from benchmarks.command import WORK, print_table
from benchmarks.study import event_inputs, truth_file
from damagemap.commands.viewer import Click, Reply, ServedRun
from damagemap.run.evidence.conflicts import Speaker
from tiles.atomic import link_or_copy
from tiles.scene import open_scene

EVENTS = ("santa-rosa", "michael", "harvey", "palu", "matthew")
DRAW = "random-20-b"  # the constants were chosen with draw a
DAMAGED = ("destroyed", "major-damage")
MARKS, SETS, TILES_IN_SET, CORRECTIONS = 20, 10, 3, 10
COLUMNS = ["outlined", "no building", "matched"]


def _overlaps(outlines: gpd.GeoSeries, truth: gpd.GeoDataFrame) -> tuple[np.ndarray, ...]:
    """Say which buildings are outlined, which outlines are on none, and which buildings match."""
    found, houses = outlines.to_numpy(), truth.to_crs(outlines.crs).make_valid().to_numpy()
    house, outline = shapely.STRtree(found).query(houses, "intersects")
    shared = shapely.area(shapely.intersection(houses[house], found[outline]))
    union = shapely.area(houses[house]) + shapely.area(found[outline]) - shared
    return (
        np.bincount(house, shared, len(houses)) >= shapely.area(houses) / 4,
        np.bincount(outline, shared, len(found)) < shapely.area(found) / 4,
        np.isin(np.arange(len(houses)), house[shared > union / 2]),
    )


def _scores(run: damagemap.Run, truth: gpd.GeoDataFrame) -> list[float]:
    return [float(each.mean()) for each in _overlaps(run.buildings().geometry, truth)]


def found_run(data: Path, event: str) -> damagemap.Run:
    """Map an event without its footprints. A second call takes the blocks from the cache."""
    inputs = event_inputs(data, event, DRAW, footprints=None)
    return damagemap.map_damage(inputs, WORK / f"found-{event}", overwrite=True)


def without_footprints(data: Path) -> None:
    def row(event: str) -> list[object]:
        run, inputs = found_run(data, event), event_inputs(data, event, DRAW)
        truth = truth_file(data, event)
        f1 = damagemap.evaluate(run.folder, truth)["f1"]
        with_footprints = map_and_score(data, event, inputs, f"given-{event}")["f1"]
        return [event, *_scores(run, gpd.read_file(truth)), f1, with_footprints]

    print_table(["random-20", *COLUMNS, "F1", "F1 with footprints"], map(row, EVENTS))


def _few_tiles(data: Path, seed: int) -> tuple[damagemap.Inputs, gpd.GeoDataFrame]:
    """Draw tiles of santa-rosa until they hold enough damage, and draw marks on them."""
    event, folder = data / "xbd/santa-rosa", WORK / f"tiles-{seed}"
    rng, files = np.random.default_rng(seed), sorted((event / "post").glob("*.tif"))
    everything = gpd.read_file(event / "truth.gpkg")
    while True:
        chosen = [files[index] for index in rng.choice(len(files), TILES_IN_SET, replace=False)]
        ground = shapely.union_all([open_scene(str(file)).outline for file in chosen])
        truth = everything[everything.representative_point().within(ground)]
        if len(damaged := truth[truth["subtype"].isin(DAMAGED)]) >= MARKS:
            break
    for tile in (Path(date, file.name) for date in ("pre", "post") for file in chosen):
        if not (folder / tile).exists():
            link_or_copy(event / tile, folder / tile)
    marks = damaged.sample(MARKS, random_state=seed).representative_point()
    files_of_set = {"pre": folder / "pre", "post": folder / "post", "marks": marks}
    return damagemap.Inputs.model_validate(files_of_set), truth


def few_tiles(data: Path) -> None:
    def row(seed: int) -> list[object]:
        inputs, truth = _few_tiles(data, seed)
        run = damagemap.map_damage(inputs, WORK / f"found-tiles-{seed}", overwrite=True)
        return [seed, len(truth), *_scores(run, truth)]

    print_table(["set", "buildings", *COLUMNS], map(row, range(SETS)))


def corrections(data: Path, sets: int = 3) -> None:
    """Click some missed buildings and reject some false outlines, and then find again."""

    def row(seed: int) -> list[object]:
        inputs, truth = _few_tiles(data, seed)
        run = damagemap.map_damage(inputs, WORK / f"found-tiles-{seed}", overwrite=True)
        before, found, rng = _scores(run, truth), run.buildings(), np.random.default_rng(seed)
        is_outlined, is_false, _ = _overlaps(found.geometry, truth)
        missed = truth[~is_outlined].sample(frac=1, random_state=seed)[:CORRECTIONS]
        clicks = [
            Click(point.x, point.y, "damaged" if grade in DAMAGED else "intact")
            for point, grade in zip(missed.representative_point(), missed["subtype"], strict=True)
        ]
        false_ids = rng.permutation(found["building_id"][is_false])[:CORRECTIONS].tolist()
        opened, person = ServedRun(run.folder), Speaker("benchmark")
        opened.mark(person, clicks)
        opened.answer(person, "mark", [Reply(number, "no_building") for number in false_ids])
        corrected = _scores(damagemap.open_run(run.folder), truth)
        again = _scores(damagemap.update(run.folder, find_again=True), truth)
        return [seed, *(f"{each[0]:.0%} / {each[1]:.0%}" for each in (before, corrected, again))]

    print_table(["set", "first", "corrected", "found again"], map(row, range(sets)))


def filled_gaps(data: Path, event: str = "harvey") -> None:
    """Leave out a random third of the footprints, and let the finder fill the gaps."""
    truth = gpd.read_file(truth_file(data, event))
    is_missing = np.random.default_rng(0).random(len(truth)) < 1 / 3
    given = truth[~is_missing][["geometry"]]
    inputs = event_inputs(data, event, DRAW, footprints=given, fill_gaps=True)
    table = damagemap.map_damage(inputs, WORK / "filled", overwrite=True).buildings()
    found = table[table["outline_source"] != "footprints"].geometry
    outlined, _, matched = _overlaps(found, truth[is_missing])
    scores = outlined.mean(), _overlaps(found, truth)[1].mean(), matched.mean()
    print_table(["event", "left out", *COLUMNS], [[event, is_missing.sum(), *map(float, scores)]])
