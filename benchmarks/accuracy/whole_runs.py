"""What needs the whole pipeline: the full preset, pairs, and saved models."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import damagemap
from benchmarks.accuracy.uci import draw_rows, pair_classes
from benchmarks.command import WORK, print_table
from benchmarks.study import EVENTS, event_inputs, mean_of, open_study, truth_file

PAIRS, WRONG_PAIRS = 500, 0.1


def map_and_score(
    data: Path, event: str, inputs: damagemap.Inputs, name: str, **options: Any
) -> dict[str, float]:
    run = damagemap.map_damage(inputs, WORK / name, overwrite=True, **options)
    return damagemap.evaluate(run.folder, truth_file(data, event))


def full_preset(data: Path) -> None:
    """Print the default map beside that of the full preset, and what its trial said."""
    for event in ("matthew", "michael"):
        for preset in ("default", "full"):
            inputs, out = event_inputs(data, event, "random-100-a"), WORK / f"full-{event}"
            settings = damagemap.load_settings(preset)
            run = damagemap.map_damage(inputs, out, settings=settings, overwrite=True)
            scores = damagemap.evaluate(out, truth_file(data, event))
            said = [each for each in run.warnings if "backbone" in each], run.record["seconds"]
            print(f"{event}, {preset}: AP {scores['ap']:.3f}, F1 {scores['f1']:.3f}", *said)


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
