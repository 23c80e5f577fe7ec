"""What needs the whole pipeline: no footprints, the full preset, pairs, and saved models."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import damagemap
from benchmarks.accuracy.uci import draw_rows, pair_classes
from benchmarks.command import WORK, print_table
from benchmarks.study import DRAWS, EVENTS, event_inputs, mean_of, open_study, truth_file
from tiles.atomic import link_or_copy
from tiles.scene import open_scene

PAIRS, WRONG_PAIRS = 500, 0.1


def map_and_score(
    data: Path, event: str, inputs: damagemap.Inputs, name: str, **options: Any
) -> dict[str, float]:
    run = damagemap.map_damage(inputs, WORK / name, overwrite=True, **options)
    return damagemap.evaluate(run.folder, truth_file(data, event))


def _outline_scores(run: damagemap.Run, truth: gpd.GeoDataFrame) -> dict[str, float]:
    outlines = run.buildings().geometry
    houses = truth.to_crs(outlines.crs).make_valid()
    house, outline = outlines.sindex.query(houses, "intersects")
    shared = shapely.area(
        shapely.intersection(houses.to_numpy()[house], outlines.to_numpy()[outline])
    )
    covered = np.bincount(house, shared, len(houses)) >= houses.area / 4
    return {
        "covered": float(covered.mean()),
        "no building": float(
            (np.bincount(outline, shared, len(outlines)) < outlines.area / 4).mean()
        ),
    }


def _half_of(data: Path, half: int, draw: int) -> tuple[damagemap.Inputs, Path]:
    """Every other tile of santa-rosa, with twenty random marks on them."""
    folder = WORK / f"half-{half}"
    for date in ("pre", "post"):
        for file in sorted((data / "xbd/santa-rosa" / date).glob("*.tif"))[half::2]:
            if not (folder / date / file.name).exists():
                link_or_copy(file, folder / date / file.name)
    truth = gpd.read_file(truth_file(data, "santa-rosa"))
    truth = truth[truth.representative_point().within(open_scene(str(folder / "post")).outline)]
    truth.to_file(folder / "truth.gpkg")
    marks = (
        truth[truth["subtype"].isin(["destroyed", "major-damage"])]
        .sample(20, random_state=draw)
        .representative_point()
    )
    return damagemap.Inputs.model_validate(
        {"pre": folder / "pre", "post": folder / "post", "marks": marks}
    ), folder / "truth.gpkg"


def without_footprints(data: Path) -> None:
    keys = ["covered", "no building", "f1", "precision", "recall", "pixel_ap"]

    def row(name: str, cases: Iterable[tuple[damagemap.Inputs, Path]]) -> list[object]:
        scores = []
        for inputs, truth in cases:
            run = damagemap.map_damage(inputs, WORK / "found", overwrite=True)
            scores.append(
                damagemap.evaluate(run.folder, truth) | _outline_scores(run, gpd.read_file(truth))
            )
        means = mean_of([{key: each[key] for key in keys} for each in scores])
        return [name, *means.values(), ", ".join(f"{each['f1']:.2f}" for each in scores)]

    def whole(event: str) -> list[tuple[damagemap.Inputs, Path]]:
        return [
            (event_inputs(data, event, f"random-20-{d}", footprints=None), truth_file(data, event))
            for d in DRAWS
        ]

    cases = {"santa-rosa": whole("santa-rosa")}
    cases |= {
        f"its {name} tiles": [_half_of(data, half, draw) for draw in range(3)]
        for half, name in enumerate(("odd", "even"))
    }
    print_table(
        ["random-20", *keys, "F1 by draw"],
        itertools.starmap(row, (cases | {"harvey": whole("harvey")}).items()),
    )


def full_preset(data: Path) -> None:
    inputs = event_inputs(data, "santa-rosa", "random-100-a")
    settings = damagemap.load_settings("full")
    scores = map_and_score(data, "santa-rosa", inputs, "full", settings=settings)
    print(f"santa-rosa: AP {scores['ap']:.3f}, F1 {scores['f1']:.3f}")


def from_pairs(data: Path) -> None:
    study = open_study(data, "santa-rosa")
    share = float(study.damaged[study.graded].mean())
    uids = study.store.buildings.frame["uid"]

    def trial(seed: int, **settings: Any) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        classes = pair_classes(PAIRS, share, WRONG_PAIRS, rng)
        rows = draw_rows(classes, study.damaged, np.flatnonzero(study.graded), rng)
        pd.DataFrame(uids.to_numpy()[rows], columns=["a", "b"]).to_csv(
            WORK / "pairs.csv", index=False
        )
        inputs = event_inputs(data, "santa-rosa", pairs=WORK / "pairs.csv")
        chosen = damagemap.Settings(learner="nsu", **settings)
        return map_and_score(data, "santa-rosa", inputs, "pairs", settings=chosen)

    cases: dict[str, dict[str, Any]] = {
        "estimated": {},
        "given": {"prior": share, "wrong_share": WRONG_PAIRS},
    }
    for name, settings in cases.items():
        scores = [trial(seed, **settings) for seed in range(3)]
        each = ", ".join(f"{one['f1']:.3f}" for one in scores)
        print(f"Priors {name}: F1 {mean_of(scores)['f1']:.3f} ({each})")


def transfer(data: Path) -> None:
    rows = []
    for source in EVENTS[:2]:
        model = WORK / f"{source}.safetensors"
        damagemap.train(event_inputs(data, source, "random-100-a"), model, overwrite=True)
        for target in (*EVENTS[:2], "midwest-flood"):
            name = f"{source}-on-{target}"
            run = damagemap.predict(model, event_inputs(data, target), WORK / name, overwrite=True)
            results = [damagemap.evaluate(run.folder, truth_file(data, target))]
            if target != source and target in EVENTS:
                inputs = event_inputs(data, target, "random-20-a")
                results += [
                    map_and_score(data, target, inputs, name, model=m) for m in (model, None)
                ]
            warned = any("unlike" in warning for warning in run.warnings)
            cells = [f"{each['ap']:.3f} / {each['f1']:.3f}" for each in results] + [""] * 2
            rows.append(
                [source, target, run.record["strangeness"], "yes" if warned else "no", *cells[:3]]
            )
    header = ["trained on", "used on", "distance", "warned", "as it is", "adapted with 20 marks"]
    print_table([*header, "20 marks alone"], rows)
