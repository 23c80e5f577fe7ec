"""A run's audit on disk: the sample and its answers. Nothing that trains a model reads it."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from damagemap.core.fingerprints import fingerprint
from damagemap.core.status import Grade, Status
from damagemap.inputs.marks import Answer, Mark, as_properties, from_properties
from damagemap.run.audit.sampling import Design, draw_sample
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import read_versioned
from tiles.atomic import write_text
from tiles.errors import InputError

AUDIT_FORMAT = 2  # format 1 has one answer for each building, and nothing on who gave it
AUDIT_FILE = "audit.json"
SHEET = "audit.csv"
SUPERSEDED = "audit-superseded-"
USUAL_SIZE = 200
FEWEST_ANSWERS = 50


class Item(NamedTuple):
    row: int
    stratum: int
    marks: list[Mark]

    @property
    def leading(self) -> list[Mark]:
        """The answers that no other was given in view of."""
        return [mark for mark in self.marks if mark.turn == max(m.turn for m in self.marks)]

    @property
    def is_disputed(self) -> bool:
        return {"damaged", "intact"} <= {mark.status for mark in self.leading}

    @property
    def answer(self) -> Answer | None:
        """People who disagree have shown that it cannot be told."""
        statuses = {mark.status for mark in self.leading}
        if not statuses or self.is_disputed:
            return "unsure" if statuses else None
        return min(statuses)


class Audit(NamedTuple):
    design: Design
    items: list[Item]  # in the order to ask
    marked: dict[str, int]  # the buildings that people had judged before the draw


class AuditStore:
    """The audit of these buildings. One of other buildings is kept aside, until they are back."""

    def __init__(self, folder: Path, damage_map: DamageMap) -> None:
        self._folder, self._map, self._path = folder, damage_map, folder / AUDIT_FILE
        places = damage_map.buildings.anchors.round().astype(np.int64)
        self._population = fingerprint(places, np.isnan(damage_map.probability))
        self._lock = FileLock(folder / f".{AUDIT_FILE}.lock")

    def read(self) -> Audit | None:
        path, stored = self._find()
        if not stored:
            return None
        try:
            items = [self._item(item) for item in stored["sample"]]
            marked = stored.get("marked") or {"damaged_ungraded": stored["marked_damaged"]}
            return Audit(Design(**stored["design"]), items, marked)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(
                path, f"is damaged ({error!r})", "Restore it from a copy, or move it away"
            ) from error

    def sample(self) -> list[tuple[int, Answer | None]]:
        """Each sampled building's row, in the order to ask, with its answer."""
        audit = self.read()
        return [(item.row, item.answer) for item in audit.items] if audit else []

    @property
    def is_dormant(self) -> bool:
        """Whether the folder has an audit, but of other buildings."""
        return self._path.exists() and not self._find()[1]

    def draw(self, size: int, seed: int) -> None:
        """Keeps a sample that exists."""
        damage_map, labels = self._map, self._map.labels
        with self._lock:
            path, stored = self._find()
            if stored:
                self._make_current(path)
                return
            rows = np.flatnonzero(damage_map.judged)
            if not len(rows):
                raise InputError(
                    self._folder, "has no building judged by the model", "Map it first"
                )
            self._set_aside()
            rng = np.random.default_rng(seed)
            design, chosen, strata = draw_sample(
                damage_map.probability[rows], damage_map.threshold, size, rng
            )
            marked = Counter(
                Grade(grade).key or f"{'damaged' if value else 'intact'}_ungraded"
                for grade, value in zip(
                    labels.grades[labels.known], labels.values[labels.known], strict=True
                )
            )
            sample: list[dict[str, Any]] = [
                {
                    "building_id": int(row) + 1,
                    "stratum": int(stratum),
                    "answer": None,
                    "answers": [],
                }
                for row, stratum in zip(rows[chosen], strata, strict=True)
            ]
            self._write(
                {
                    "population": self._population,
                    "imagery": damage_map.record.imagery_id,
                    "marked_damaged": int((labels.values == Status.DAMAGED).sum()),
                    "marked": marked,
                    "design": asdict(design),
                    "sample": sample,
                }
            )

    @contextmanager
    def editing(self) -> Iterator[dict[int, list[Mark]]]:
        """Yields each sampled row's answers, as they are on disk now."""
        with self._lock:
            path, stored = self._find()
            if not stored:
                raise InputError(
                    "The audit", "is not of the buildings that are mapped now", "Start it again"
                )
            items = [self._item(item) for item in stored["sample"]]
            yield {item.row: item.marks for item in items}
            for entry, item in zip(stored["sample"], items, strict=True):
                entry |= {"answer": item.answer, "answers": list(map(as_properties, item.marks))}
            self._make_current(path)
            self._write(stored)

    def without_names(self) -> str | None:
        _, stored = self._find()
        for item in stored.get("sample", ()):
            for answer in item.get("answers", ()):
                answer["by"] = None
        return json.dumps(stored) if stored else None

    def _item(self, stored: dict[str, Any]) -> Item:
        row = stored["building_id"] - 1
        lon, lat = self._map.buildings.lonlat[row].tolist()
        answers = stored.get("answers", [{"status": stored["answer"]}] if stored["answer"] else [])
        marks = [from_properties(lon, lat, answer | {"source": "audit"}) for answer in answers]
        return Item(row, stored["stratum"], marks)

    def _find(self) -> tuple[Path, dict[str, Any]]:
        record = self._map.record
        for path in (self._path, *sorted(self._folder.glob(f"{SUPERSEDED}*.json"))):
            stored = read_versioned(path, AUDIT_FORMAT) if path.exists() else {}
            same_imagery = stored.get("imagery") == record.imagery_id or (
                not stored.get("imagery") and record.imagery_version == 1
            )
            if stored.get("population") == self._population and same_imagery:
                return path, stored
        return self._path, {}

    def _write(self, stored: dict[str, Any]) -> None:
        write_text(self._path, json.dumps(stored | {"format_version": AUDIT_FORMAT}, indent=1))

    def _make_current(self, path: Path) -> None:
        if path != self._path:
            self._set_aside()
            if path.with_suffix(".csv").exists():
                path.with_suffix(".csv").replace(self._folder / SHEET)
            path.replace(self._path)

    def _set_aside(self) -> None:
        if self._path.exists():
            tag = fingerprint(self._path.read_bytes())[:8]
            for path in (self._folder / SHEET, self._path):
                if path.exists():
                    path.replace(path.with_stem(f"{SUPERSEDED}{tag}"))
