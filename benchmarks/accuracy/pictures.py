"""The curve of F1 against clicks, and the t-SNE picture of NcPU's features."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from benchmarks.accuracy.yardsticks import two_class
from benchmarks.command import WORK, print_table
from benchmarks.study import EVENTS, mean_of, open_study
from damagemap.core.status import Status
from damagemap.outputs.colours import COLOURS

CLICKS = (10, 20, 50, 100, 200)
REPEATS = 5


def draw_curve(data: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    for axes, event in zip(figure.subplots(1, 2), EVENTS[:2], strict=True):
        study, rng = open_study(data, event), np.random.default_rng(0)
        rows = []
        for clicks in CLICKS:
            pool = np.flatnonzero(study.damaged & study.store.assessed)
            draws = [study.marking(rng.choice(pool, clicks, replace=False)) for _ in range(REPEATS)]
            ours = mean_of([study.learn_and_score(labels) for labels in draws])
            theirs = mean_of([two_class(study, labels, i) for i, labels in enumerate(draws)])
            rows.append((clicks, ours["f1"], theirs["f1"]))
        print_table([f"clicks on {event}", "NcPU", "two-class"], rows)
        axes.plot(CLICKS, [row[1] for row in rows], "o-", color=COLOURS["damaged"], label="NcPU")
        axes.plot(CLICKS, [row[2] for row in rows], "s--", color="#555555", label="two-class")
        axes.set(title=event, xlabel="clicks", ylabel="F1", xscale="log")
        axes.set_xticks(CLICKS, map(str, CLICKS))
        axes.minorticks_off()
        axes.legend(frameon=False)
    figure.savefig(WORK / "clicks.png", dpi=100)


def draw_features(data: Path) -> None:
    figure = Figure((9, 4.2), layout="constrained")
    for axes, event in zip(figure.subplots(1, 2), EVENTS[:2], strict=True):
        study = open_study(data, event)
        labels = study.marks("random-100-a")
        scorer = study.fitted(labels).model.scorers[0]
        rows = np.flatnonzero(study.graded & study.store.assessed)
        weights, bias = scorer.head.layers[0]
        hidden = np.maximum(study.store.embedded(scorer.embedding)[rows] @ weights[0] + bias[0], 0)
        xy = TSNE(random_state=0).fit_transform(hidden)
        for name, chosen, colour in (
            ("not damaged", ~study.damaged[rows], COLOURS["not_damaged"]),
            ("damaged", study.damaged[rows], COLOURS["damaged"]),
            ("marked", labels.values[rows] == Status.DAMAGED, "black"),
        ):
            axes.scatter(*xy[chosen].T, s=5, color=colour, label=name)
        axes.set(title=event, xticks=[], yticks=[])
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False, markerscale=2)
    figure.savefig(WORK / "features.png", dpi=100)
