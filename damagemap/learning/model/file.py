"""A model's file: safetensors with JSON metadata, and no pickle."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from damagemap.core.notices import Notice
from damagemap.core.parameters import FinderParameters, RectangleParameters, Surroundings
from damagemap.core.settings import MACHINE_KEYS, PUBLICATION_KEYS, Settings
from damagemap.learning.encoders.spec import ENCODERS, Backbone
from damagemap.learning.features.embedding import Embedding
from damagemap.learning.learners.interface import Head
from damagemap.learning.model.curve import Calibration
from damagemap.learning.model.model import Context, Finder, Grader, Model, Scorer, Surface
from tiles.grid import Array

MODEL_FORMAT = 4
Groups = dict[str, dict[str, Array]]


def model_bytes(model: Model) -> bytes:
    """Return the content of a model's file."""
    groups = {"backbone": model.backbone.weights}
    for index, scorer in enumerate(model.scorers):
        groups[f"embedding{index}"] = scorer.embedding.arrays()
        groups[f"weights{index}"], groups[f"biases{index}"] = (
            {str(depth): array for depth, array in enumerate(arrays)}
            for arrays in zip(*scorer.head.layers, strict=True)
        )
    if finder := model.finder:
        groups |= {"reductions": finder.reductions, "finder": finder.network}
        if finder.guide:
            groups["guide"] = asdict(finder.guide)
        if finder.backbone is not model.backbone:
            groups["finder_backbone"] = finder.backbone.weights
    if model.surface:
        groups["surface"] = asdict(model.surface)
    described: dict[str, Any] = {
        "format_version": MODEL_FORMAT,
        "settings": model.settings.model_dump(exclude={*MACHINE_KEYS, *PUBLICATION_KEYS}),
        "uses_pre": model.uses_pre,
        "activations": [scorer.head.activation for scorer in model.scorers],
        "decision": asdict(model.calibration),
        "notices": [each.model_dump(mode="json") for each in model.notices],
        "has_own_classifier": model.has_own_classifier,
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
    named = ((f"{g}/{n}", x) for g, arrays in groups.items() for n, x in arrays.items())
    tensors = {name: np.ascontiguousarray(x) for name, x in named}
    return save(tensors, metadata={"damagemap": json.dumps(described)})


def read_parts(path: str | Path) -> tuple[dict[str, Any], Groups]:
    """Return a model file's description, and its arrays by group."""
    groups: Groups = {}
    with safe_open(path, "numpy") as file:
        for key in file.keys():  # noqa: SIM118 (it is no dict)
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key)
        return json.loads((file.metadata() or {})["damagemap"]), groups


def read_model(path: Path) -> Model:
    """Read a model's file of the present format."""
    return build_model(*read_parts(path))


def build_model(described: dict[str, Any], groups: Groups) -> Model:
    scorers = []
    for index, activation in enumerate(described["activations"]):
        weights, biases = groups[f"weights{index}"], groups[f"biases{index}"]
        head = Head(tuple((weights[depth], biases[depth]) for depth in sorted(weights)), activation)
        scorers.append(Scorer(Embedding(**groups[f"embedding{index}"]), head))
    settings, decision = Settings(**described["settings"]), described["decision"]
    spec = ENCODERS[settings.backbone]
    backbone = Backbone(spec, groups["backbone"], tuple(described["weight_limits"]))
    finder = context = grader = None
    if "finder" in groups:
        own = backbone
        if "finder_backbone" in groups:
            own = Backbone(
                spec, groups["finder_backbone"], tuple(described["finder_weight_limits"])
            )
        tuned = (
            FinderParameters(**described["outlining"])
            if "outlining" in described
            else RectangleParameters(**described["finder"])
        )
        guide = Surface(**groups["guide"]) if "guide" in groups else None
        finder = Finder(own, groups["reductions"], groups["finder"], tuned, guide)
    if stored := described.get("context"):
        scales = Surroundings(**stored["parameters"])
        context = Context(stored["gain"], stored["centre"], groups["context"]["axis"], scales)
    if "grader" in described:
        grader = Grader(groups["grader"]["axis"], **described["grader"])
    return Model(
        settings,
        described["uses_pre"],
        backbone,
        tuple(scorers),
        Calibration(**decision | {"spread": tuple(decision["spread"])}),
        tuple(map(Notice.model_validate, described["notices"])),
        finder,
        context,
        grader,
        described["quick_survey"],
        Surface(**groups["surface"]) if "surface" in groups else None,
        described.get("has_own_classifier", False),
    )
