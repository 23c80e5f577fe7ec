"""A run's audit on disk: the sample and its answers. Nothing that trains a model reads it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from damagemap.core.fingerprints import fingerprint
from damagemap.run.audit.estimates import calibrate, estimate
from damagemap.run.audit.sampling import Design, draw_sample
from damagemap.run.folder import read_versioned
from damagemap.run.record import AuditSummary
from tiles.atomic import write_text
from tiles.errors import InputError
from tiles.grid import Array

AUDIT_FORMAT = 1
AUDIT_FILE = "audit.json"
SHEET = "audit.csv"
USUAL_SIZE = 200
FEWEST_ANSWERS = 50
ANSWER_VALUES = {"damaged": 1.0, "intact": 0.0, "unsure": np.nan}


def _population_key(anchors: Array, probability: Array) -> str:
    return fingerprint(anchors.round().astype(np.int64), np.isnan(probability))


def _map_key(probability: Array, threshold: float) -> str:
    return fingerprint(probability >= threshold)


class AuditStore:
    """The audit of these buildings. One of other buildings is kept aside, never applied."""

    def __init__(self, folder: Path, anchors: Array, probability: Array) -> None:
        self._path = folder / AUDIT_FILE
        self._probability = probability
        self._population = _population_key(anchors, probability)
        self._lock = FileLock(folder / f".{AUDIT_FILE}.lock")

    def _read(self) -> dict[str, Any] | None:
        stored = read_versioned(self._path, AUDIT_FORMAT) if self._path.exists() else None
        return stored if stored and stored["population"] == self._population else None

    def sample(self) -> list[tuple[int, str | None]]:
        """Each sampled building's row, in the order to ask, with its answer."""
        stored = self._read()
        return (
            [(item["building_id"] - 1, item["answer"]) for item in stored["sample"]]
            if stored
            else []
        )

    def draw(self, threshold: float, known: Array, size: int, seed: int) -> None:
        """Keeps a sample that exists. `known` is 1 or 0 where a person has spoken, else -1."""
        with self._lock:
            if self._read():
                return
            rows = np.flatnonzero(~np.isnan(self._probability) & (known < 0))
            if not len(rows):
                raise InputError(
                    self._path.parent,
                    "has no building judged by the model",
                    "There is nothing to audit",
                )
            self._set_aside()
            design, chosen, strata = draw_sample(
                self._probability[rows], threshold, size, np.random.default_rng(seed)
            )
            self._write(
                {
                    "format_version": AUDIT_FORMAT,
                    "population": self._population,
                    "map": _map_key(self._probability, threshold),
                    "marked_damaged": int((known == 1).sum()),
                    "design": asdict(design),
                    "sample": [
                        {"building_id": int(row) + 1, "stratum": int(stratum), "answer": None}
                        for row, stratum in zip(rows[chosen], strata, strict=True)
                    ],
                }
            )

    def answer(self, answers: Mapping[int, str | None]) -> None:
        with self._lock:
            if stored := self._read():
                for item in stored["sample"]:
                    item["answer"] = answers.get(item["building_id"] - 1, item["answer"])
                self._write(stored)

    def summary(self, threshold: float) -> AuditSummary | None:
        """The audit as run.json records it. The figures are None until there are enough answers."""
        if not (stored := self._read()):
            return None
        sample = stored["sample"]
        answered = [item for item in sample if item["answer"]]
        values = np.array([ANSWER_VALUES[item["answer"]] for item in answered])
        summary: dict[str, Any] = {
            "size": len(sample),
            "answered": len(answered),
            "unsure": int(np.isnan(values).sum()),
        }
        summary |= dict.fromkeys(("damaged", "precision", "recall"))
        if len(answered) >= min(FEWEST_ANSWERS, len(sample)):
            strata = np.array([item["stratum"] for item in answered])
            figures = asdict(estimate(Design(**stored["design"]), strata, values))
            summary["damaged"] = {
                k: round(v + stored["marked_damaged"]) for k, v in figures["damaged"].items()
            }
            # The count is about the buildings and outlives a change of model; these two do not.
            if stored["map"] == _map_key(self._probability, threshold):
                summary |= {name: figures[name] for name in ("precision", "recall")}
        return AuditSummary(**summary)

    def calibrated(self) -> Array:
        answered = {row: ANSWER_VALUES[answer] for row, answer in self.sample() if answer}
        return calibrate(
            self._probability[list(answered)], np.array(list(answered.values())), self._probability
        )

    def _write(self, stored: dict[str, Any]) -> None:
        write_text(self._path, json.dumps(stored, indent=1))

    def _set_aside(self) -> None:
        if self._path.exists():
            tag = fingerprint(self._path.read_bytes())[:8]
            for path in (self._path, self._path.with_name(SHEET)):
                if path.exists():
                    path.replace(path.with_stem(f"audit-superseded-{tag}"))
