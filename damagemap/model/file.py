"""A model's file: safetensors with JSON metadata, and no pickle."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from damagemap.core.notices import KINDS, Notice, earlier_trust, from_stored_sentence
from damagemap.core.parameters import DISTRICT, FinderParameters, RectangleParameters, Surroundings
from damagemap.core.settings import MACHINE_KEYS, PUBLICATION_KEYS, Settings
from damagemap.encoders.spec import ENCODERS, Backbone
from damagemap.features.embedding import Embedding
from damagemap.learners.interface import Head
from damagemap.model.curve import Calibration
from damagemap.model.model import Context, Finder, Grader, Model, Scorer
from tiles.atomic import atomic_path
from tiles.errors import InputError
from tiles.grid import Array

MODEL_FORMAT = 4
VERSION_1_WEIGHT_LIMITS = (127, 63)
VERSION_1_FINDER = RectangleParameters(
    peak_spacing_m=18,
    least_peak=-0.5,
    pre_only_handicap=0.9,
    least_roof=-0.6,
    doubted_below=-0.6,
    doubt_slope=5,
    pre_only_share=0,
    crispness_weight=0,
    least_strength=-0.5,
    sure_strength=-0.5,
)


def save_model(model: Model, path: Path) -> None:
    """Write a model as one file."""
    groups = {"backbone": model.backbone.weights}
    for index, scorer in enumerate(model.scorers):
        groups[f"embedding{index}"] = scorer.embedding.arrays()
        groups[f"weights{index}"], groups[f"biases{index}"] = (
            {str(depth): array for depth, array in enumerate(arrays)}
            for arrays in zip(*scorer.head.layers, strict=True)
        )
    if finder := model.finder:
        groups |= {"reductions": finder.reductions, "finder": finder.network}
        if finder.backbone is not model.backbone:
            groups["finder_backbone"] = finder.backbone.weights
    described: dict[str, Any] = {
        "format_version": MODEL_FORMAT,
        "settings": model.settings.model_dump(exclude={*MACHINE_KEYS, *PUBLICATION_KEYS}),
        "uses_pre": model.uses_pre,
        "activations": [scorer.head.activation for scorer in model.scorers],
        "decision": asdict(model.calibration),
        "warnings": [str(each) for each in model.notices],
        "notices": [each.model_dump(mode="json") for each in model.notices],
        "quick_survey": model.quick_survey,
        "weight_limits": model.backbone.weight_limits,
    }
    if finder:
        is_earlier = isinstance(finder.parameters, RectangleParameters)
        described["finder" if is_earlier else "outlining"] = asdict(finder.parameters)
        described["finder_weight_limits"] = finder.backbone.weight_limits
    for name, part in (("context", model.context), ("grader", model.grader)):
        if part:
            described[name] = asdict(part)
            groups[name] = {"axis": described[name].pop("axis")}
    tensors = {
        f"{g}/{n}": np.ascontiguousarray(a)
        for g, arrays in groups.items()
        for n, a in arrays.items()
    }
    with atomic_path(path) as draft:
        draft.write_bytes(save(tensors, metadata={"damagemap": json.dumps(described)}))


def load_model(path: str | Path) -> Model:
    """Read a model's file, of any format up to the present one."""
    groups: dict[str, dict[str, Array]] = {}
    try:
        with safe_open(path, "numpy") as file:
            described = json.loads((file.metadata() or {})["damagemap"])
            if described["format_version"] > MODEL_FORMAT:
                raise InputError(path, "was saved by a later damagemap", "Upgrade damagemap")
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
        scorers = []
        for index, activation in enumerate(described["activations"]):
            weights, biases = groups[f"weights{index}"], groups[f"biases{index}"]
            head = Head(
                tuple((weights[depth], biases[depth]) for depth in sorted(weights)), activation
            )
            scorers.append(Scorer(Embedding(**groups[f"embedding{index}"]), head))
        settings = Settings(**described["settings"])
        decision = Calibration(**described["decision"])
        decision = replace(decision, spread=(decision.spread[0], decision.spread[1]))
        spec = ENCODERS[settings.backbone]
        limits = tuple(described.get("weight_limits", VERSION_1_WEIGHT_LIMITS))
        backbone = Backbone(spec, groups["backbone"], limits)
        finder = context = grader = None
        if "finder" in groups:
            limits = tuple(described.get("finder_weight_limits", limits))
            own = (
                Backbone(spec, groups["finder_backbone"], limits)
                if "finder_backbone" in groups
                else backbone
            )
            tuned = (
                FinderParameters(**described["outlining"])
                if "outlining" in described
                else replace(VERSION_1_FINDER, **described.get("finder", {}))
            )
            finder = Finder(own, groups["reductions"], groups["finder"], tuned)
        if stored := described.get("context"):
            # Release 0.2 also stored constants that only training used.
            scales = {key: stored["parameters"][key] for key in asdict(DISTRICT)}
            axis = groups["context"]["axis"]
            context = Context(stored["gain"], stored["centre"], axis, Surroundings(**scales))
        if "grader" in described:
            grader = Grader(groups["grader"]["axis"], **described["grader"])
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = "is not a whole damagemap model" if Path(path).exists() else "no such file"
        raise InputError(
            path, cause, "Give the model.safetensors of a run, or of `train`"
        ) from error
    notices = tuple(map(from_stored_sentence, described["warnings"]))
    if "notices" in described:
        notices = tuple(map(Notice.model_validate, described["notices"]))
    if described["format_version"] < 4:
        decision = decision.trusted(earlier_trust(notices))
        grader = grader if grader and grader.accuracy >= 0.75 else None
        notices = tuple(each for each in notices if each.code in KINDS)
    return Model(
        settings,
        described["uses_pre"],
        backbone,
        tuple(scorers),
        decision,
        notices,
        finder,
        context,
        grader,
        described.get("quick_survey", False),
    )
