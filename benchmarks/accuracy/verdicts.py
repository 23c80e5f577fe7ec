"""Whether the model's verdicts hold, and how many buildings it leaves to be checked."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.accuracy.answers import PROTOCOLS, staged
from benchmarks.accuracy.events import first_maps, over_the_six
from benchmarks.command import WORK, print_table
from benchmarks.study import ALL_EVENTS, EVENTS, event_inputs, mean_of, open_study, study_of
from benchmarks.veils import STRENGTHS, veiled
from damagemap.core.status import Status
from damagemap.learning.training.swapped_dates import looks_swapped
from damagemap.results.published_map import PublishedMap
from tiles.grid import Array
from tiles.masks import Quality

STAGES = ("alone", "30 answers", "230 answers")


def _runs(data: Path, event: str, protocol: str, stage: int) -> list[dict[str, float]]:
    if stage and first_maps(data, event, protocol):
        return staged(data, event, protocol, 0)[2 * (stage - 1)]
    return list(map(open_study(data, event).scored, first_maps(data, event, protocol)))


def verdicts(data: Path) -> None:
    """Print the share that is left to be checked, and how often the verdicts keep their bounds."""
    cases = [(protocol, stage) for protocol in PROTOCOLS for stage in range(len(STAGES))]

    def uncertain(protocol: str, stage: int, event: str) -> float:
        return mean_of(_runs(data, event, protocol, stage))["uncertain"]

    rows = (over_the_six(f"{p}, {STAGES[s]}", partial(uncertain, p, s)) for p, s in cases)
    print_table(["to be checked", *EVENTS, "mean"], rows)

    def shown(protocol: str, stage: int, event: str) -> float:
        return mean_of(_runs(data, event, protocol, stage))["damage_shown"]

    rows = (
        over_the_six(f"{p}, {STAGES[s]}", partial(shown, p, s))
        for p, s in [*cases, ("random-100", 0)]
    )
    print_table(["damage shown as damaged", *EVENTS, "mean"], rows)
    runs = [run for event in ALL_EVENTS for case in cases for run in _runs(data, event, *case)]
    worst = np.array([max(run["false_over_bound"], run["missed_over_bound"]) for run in runs])
    print(f"{(worst <= 1).sum()} of {len(runs)} keep both bounds; the worst is {worst.max():.2f}×")
    clustered = [run for event in EVENTS for run in _runs(data, event, PROTOCOLS[1], 0)]
    print(
        f"Clustered: the range holds in {sum(r['covered'] for r in clustered)} of {len(clustered)}"
    )
    for event in ALL_EVENTS:
        store = open_study(data, event).store
        hidden = np.mean(store.quality > Quality.WAITING)
        print(f"{event}: {hidden:.1%} count as under smoke, shadow, snow or blur")


def arbitrary_marks(data: Path) -> None:
    """Print how many of ten runs give any verdict, from marks on arbitrary buildings."""

    def with_verdicts(event: str) -> float:
        study, rng = open_study(data, event), np.random.default_rng(0)
        seen = np.flatnonzero(study.store.assessed)
        maps = (study.mapped(study.marking(rng.choice(seen, 20, False))) for _ in range(10))
        return sum(
            bool((each.verdicts[each.decided_by_model] != Status.UNCERTAIN).any()) for each in maps
        )

    print_table(["", *EVENTS, "mean"], [over_the_six("runs with a verdict", with_verdicts)])


def _repainted(scene: str, paint: Callable[[Array], Array]) -> Path:
    folder = WORK / "repainted"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file in Path(scene).glob("*.tif"):
        with rasterio.open(file) as tile:
            pixels = paint(np.dstack(list(tile.read())))
            place = (tile.width, tile.height, 3, tile.crs, tile.transform, "uint8")
        with rasterio.open(folder / file.name, "w", "GTiff", *place, tiled=True) as copy:
            copy.write(pixels.transpose(2, 0, 1))
    return folder


def veils(data: Path) -> None:
    """Paint a veil over a third of each tile. Print the wrong verdicts that it adds there."""

    def table(event: str) -> None:
        inputs, clean = event_inputs(data, event), open_study(data, event)

        def wrong(shown: PublishedMap) -> Array:
            opposite = np.where(clean.damaged, Status.NOT_DAMAGED, Status.DAMAGED)
            return np.asarray((shown.verdicts == opposite) & clean.graded)

        was_wrong = wrong(first_maps(data, event, "random-20")[0])

        def row(kind: str, strength: float) -> list[object]:
            paint = partial(veiled, kind=kind, strength=strength, rows=slice(340, 680))
            post = _repainted(inputs.post, paint)
            study = study_of(inputs.model_copy(update={"post": str(post)}))
            shown = study.mapped(study.marks("random-20-a"))
            added = wrong(shown) & ~was_wrong
            return [
                f"{kind} {strength}",
                shown.figures.counts["not_assessed"] / len(shown),
                added.mean(),
            ]

        rows = (row(kind, each) for kind, strengths in STRENGTHS.items() for each in strengths)
        print_table([event, "not assessed", "newly wrong"], rows)

    table("santa-rosa")
    table("harvey")


def other_imagery(data: Path) -> None:
    """Print what is given no verdict: swapped dates, and marks on a scene without damage."""
    for event in ("santa-rosa", "michael", "harvey", "mexico-1m"):
        inputs = event_inputs(data, event)
        swapped = study_of(inputs.model_copy(update={"pre": inputs.post, "post": inputs.pre}))
        stores = (open_study(data, event).store, swapped.store)
        rightly, wrongly = (looks_swapped(store, np.empty(0, int)) for store in stores)
        print(f"{event}, no marks: questioned as it is {rightly}; swapped {wrongly}", flush=True)

    def tinted(rgb: Array) -> Array:
        noise = np.random.default_rng(0).normal(0, 3, rgb.shape)
        return np.where(rgb > 12, (rgb * (1.08, 1, 0.93) + noise).clip(13, 255), rgb).astype("u1")

    inputs = event_inputs(data, "santa-rosa")
    study = study_of(inputs.model_copy(update={"post": str(_repainted(str(inputs.pre), tinted))}))
    for protocol in PROTOCOLS:
        counts = [study.mapped(labels).figures.counts for labels in study.draws(protocol)]
        print(f"No damage, {protocol}:", *counts, sep="\n  ")
