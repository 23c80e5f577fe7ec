"""A trained model, and its file: all that `predict` needs offline, with no pickle."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from damagemap.decision import Decision
from damagemap.encoding.embedding import Embedding
from damagemap.encoding.weights import Weights
from damagemap.learners.interface import Head
from damagemap.settings import MACHINE_KEYS, Settings
from tiles.atomic import atomic_path
from tiles.errors import InputError
from tiles.grid import Array

MODEL_FORMAT = 1


@dataclass(frozen=True)
class Scorer:
    embedding: Embedding
    head: Head


@dataclass(frozen=True)
class Finder:
    backbone: Weights
    reductions: dict[str, Array]
    network: dict[str, Array]


@dataclass(frozen=True)
class Model:
    settings: Settings
    uses_pre: bool
    backbone: Weights
    scorers: tuple[Scorer, ...]  # their scores add up; an adapted model has several, newest first
    decision: Decision
    warnings: tuple[str, ...] = ()  # about its training; they hold wherever it is used
    finder: Finder | None = None


def save_model(model: Model, path: Path) -> None:
    groups = {"backbone": model.backbone}
    for index, scorer in enumerate(model.scorers):
        groups[f"embedding{index}"] = scorer.embedding.arrays()
        groups[f"weights{index}"], groups[f"biases{index}"] = (
            {str(depth): array for depth, array in enumerate(arrays)}
            for arrays in zip(*scorer.head.layers, strict=True)
        )
    if finder := model.finder:
        groups |= {"reductions": finder.reductions, "finder": finder.network}
        if finder.backbone is not model.backbone:
            groups["finder_backbone"] = finder.backbone
    described = {
        "format_version": MODEL_FORMAT,
        "settings": model.settings.model_dump(exclude=set(MACHINE_KEYS)),
        "uses_pre": model.uses_pre,
        "activations": [scorer.head.activation for scorer in model.scorers],
        "decision": asdict(model.decision),
        "warnings": model.warnings,
    }
    tensors = {
        f"{g}/{n}": np.ascontiguousarray(a)
        for g, arrays in groups.items()
        for n, a in arrays.items()
    }
    with atomic_path(path) as draft:
        draft.write_bytes(save(tensors, metadata={"damagemap": json.dumps(described)}))


def load_model(path: str | Path) -> Model:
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
        backbone, finder = groups["backbone"], None
        if "finder" in groups:
            finder = Finder(
                groups.get("finder_backbone", backbone), groups["reductions"], groups["finder"]
            )
        settings, decision = Settings(**described["settings"]), Decision(**described["decision"])
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = "is not a whole damagemap model" if Path(path).exists() else "no such file"
        raise InputError(
            path, cause, "Give the model.safetensors of a run, or of `train`"
        ) from error
    warnings = tuple(described["warnings"])
    return Model(
        settings, described["uses_pre"], backbone, tuple(scorers), decision, warnings, finder
    )
