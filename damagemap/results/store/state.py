"""A run at one moment: its log, and the spec and the large data that the log's facts name."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.core.settings import TEXT_KEYS
from damagemap.inputs.building_ids import BuildingIds, map_key
from damagemap.inputs.buildings import LARGEST_MARKED_M2, Buildings
from damagemap.inputs.labels import resolve
from damagemap.learning.model.file import model_bytes, read_model
from damagemap.learning.model.model import Model
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.extras import Extras
from damagemap.results.store.folder import STATE, VERSIONS, is_own_file, root_of
from damagemap.results.store.ledger import KEPT_AUDIT, Action, Ledger
from damagemap.results.store.packing import unpack
from damagemap.results.store.spec import Spec
from tiles.errors import InputError
from tiles.source import parse_date

SPEC, BLOB, VERSION = "spec:", "blob:", "version:"  # how the names of their facts start
PHOTO, KEPT, PLACES = "photo:", "kept:", "places:"  # and those of three kinds of blob
VERSION_FOLDER = re.compile(rf"{VERSION}{VERSIONS}(-\w+)?/\d+")
DRAWN = "drawn:"  # how the fact of an edit of outlines starts
NO_EXTRAS = Extras()


@dataclass(eq=False)
class Blob:
    """Large data, in a file that is named by its content. It is read on first use."""

    path: Path
    value: Any = None
    unsaved: bytes | None = None

    def content(self) -> bytes:
        """Return the bytes, or stop if they are not those that the name stands for."""
        if self.unsaved:
            return self.unsaved
        content = self.path.read_bytes() if is_own_file(self.path, self.path.parents[1]) else b""
        if blob_name(content) != self.path.name:
            fix = "Restore it from a copy, or map again with --overwrite; people's answers are kept"
            raise InputError(self.path, "is missing or damaged", fix)
        return content

    def load(self, read: Callable[[bytes], Any]) -> Any:
        if self.value is None:
            self.value = read(self.content())
        return self.value


def blob_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class RunState(Ledger):
    """Every change to it is an action, so that the log alone says what the run is."""

    def __init__(self, folder: Path, actions: Iterable[Action] = ()) -> None:
        self.folder, self.root = folder, root_of(folder)
        self.blobs: dict[str, Blob] = {}  # by kind
        self._spec: Spec | None = None
        super().__init__(actions)

    def copy(self) -> Self:
        twin = super().copy()
        twin.blobs = dict(self.blobs)
        return twin

    def add(self, action: Action) -> None:
        super().add(action)
        for key, name in action.facts.items():
            if key.startswith(SPEC):
                self._spec = None
            elif key.startswith(BLOB) and name:
                self.blobs[key.removeprefix(BLOB)] = Blob(self.folder / STATE / Path(name).name)
            elif key.startswith(BLOB):
                self.blobs.pop(key.removeprefix(BLOB), None)

    def merge(self, draft: Self) -> None:
        super().merge(draft)
        for kind, blob in draft.blobs.items():
            if kind in self.blobs and self.blobs[kind].path == blob.path:
                self.blobs[kind] = blob  # it holds the content that is yet to be saved

    @property
    def is_started(self) -> bool:
        """Whether the folder holds a run at all."""
        return "assessment" in self.blobs

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            stored = (name for name in Spec.model_fields if SPEC + name in self.facts)
            self._spec = Spec.model_validate({name: self.facts[SPEC + name] for name in stored})
        return self._spec

    @property
    def assessment(self) -> Assessment:
        read = partial(Assessment.from_bytes, grid=self.spec.grid)
        assessment: Assessment = self.blobs["assessment"].load(read)
        return assessment

    @property
    def map_key(self) -> str:
        return map_key(self.assessment.numbering)

    @property
    def building_ids(self) -> BuildingIds:
        buildings = self.assessment.buildings
        keys = (kind.removeprefix(PLACES) for kind in self.blobs if kind.startswith(PLACES))
        earlier = {key: self.blobs[PLACES + key].load(unpack)["lonlat"] for key in keys}
        return BuildingIds(buildings, self.map_key, earlier | {self.map_key: buildings.lonlat})

    @property
    def extras(self) -> Extras:
        return self.blobs["extras"].load(Extras.from_bytes) if "extras" in self.blobs else NO_EXTRAS

    def model(self, kind: str = "model") -> Model | None:
        """Return the run's model; or, for "base model", the saved one that it started from."""
        blob = self.blobs.get(kind)
        return blob.load(lambda _: read_model(blob.path)) if blob else None

    @property
    def name(self) -> str:
        return str(self.facts.get("name") or self.root.name)

    @property
    def texts(self) -> dict[str, str | None]:
        """The title, the credits and the like: as typed, or else as the scenes state them."""
        stated = self.spec.model_dump(include={"credit", "licence", "sensor"})
        stated["event_date"] = parse_date(self.spec.inputs.given.get("event_date", ""))
        typed = {key: self.facts[key] for key in TEXT_KEYS if self.facts.get(key) is not None}
        return {key: (stated | typed).get(key) or None for key in TEXT_KEYS}

    @property
    def kept_count(self) -> list[int] | None:
        """An earlier release's audited count and range, until there is a new answer or image."""
        kept = self.facts.get(KEPT_AUDIT)
        if kept and kept["for"] == self.evidence_key():
            return [round(each) for each in kept["figures"]["damaged"].values()]
        return None

    def evidence_key(self) -> str:
        return fingerprint(list(self.standing()), self.facts.get(f"{BLOB}assessment"))

    @property
    def retired(self) -> list[int]:
        """The rows of outlines that an edit has replaced, and those of edits that were undone."""
        rows = []
        for key, edit in self.facts.items():
            if key.startswith(DRAWN) and edit["numbering"] == self.facts.get("numbering"):
                rows += edit["old" if self.facts.get(f"applies:{key}") else "new"]
        return rows

    def present(self, buildings: Buildings) -> Buildings:
        """Return the buildings so that a new mark passes over dismissed and replaced outlines."""
        if buildings.is_given.all():
            return buildings
        labels = resolve(self.evidence(), len(buildings))
        is_block = labels.is_unconfirmed(buildings) & (buildings.area_m2 > LARGEST_MARKED_M2)
        is_gone = is_block | (labels.no_building & ~buildings.is_given)
        retired = [row for row in self.retired if row < len(buildings)]
        return buildings.without([*np.flatnonzero(is_gone).tolist(), *retired])

    def observed(self, row: int, imagery_version: int) -> str | None:
        """Return when this scene from after showed a building."""
        findings = self.assessment.findings
        is_latest = row >= 0 and imagery_version == findings.imagery_version[row]
        return (is_latest and str(findings.day[row])) or self.spec.date_of(imagery_version)

    def set_spec(self, spec: Spec) -> None:
        self.set_facts("spec", {SPEC + k: v for k, v in spec.model_dump(mode="json").items()})

    def change_spec(self, **changes: Any) -> None:
        self.set_spec(self.spec.model_copy(update=changes))

    def put(self, kind: str, value: Assessment | Extras | Model | None) -> None:
        """Replace the "assessment", the "extras", the "model" or the "base model"."""
        if value is None:
            self.set_facts("blob", {BLOB + kind: None})
            return
        self.put_bytes(kind, model_bytes(value) if isinstance(value, Model) else value.to_bytes())
        self.blobs[kind].value = value

    def put_bytes(self, kind: str, content: bytes) -> None:
        name = blob_name(content)
        self.set_facts("blob", {BLOB + kind: name})
        self.blobs[kind] = Blob(self.folder / STATE / name, unsaved=content)

    def photo(self, key: str | None) -> bytes | None:
        """Return a field team's photo, if the run has it."""
        blob = self.blobs.get(f"{PHOTO}{key}")
        return blob.content() if blob else None

    def keep_version(self, name: str, other: "RunState | None" = None) -> None:
        """Keep the present position in the log as the version with this folder's name.

        A version that has an `other` log, as in earlier releases, is kept with all its actions.
        """
        kept = [each.as_row() for each in other.actions] if other else len(self.actions)
        blobs = {KEPT + each.path.name: each for each in (other or self).blobs.values()}
        facts = {BLOB + kind: blob.path.name for kind, blob in blobs.items()}
        self.add(Action("version", facts=facts | {VERSION + name: kept}))
        for kind, blob in blobs.items():
            path = self.blobs[kind].path
            is_here = blob.path == path
            self.blobs[kind] = blob if is_here else Blob(path, blob.value, blob.content())

    @property
    def version_names(self) -> list[str]:
        """The folders of the earlier versions, such as "versions/1"."""
        keys = (key for key, kept in self.facts.items() if kept and key.startswith(VERSION))
        return [key.removeprefix(VERSION) for key in keys if VERSION_FOLDER.fullmatch(key)]

    def version(self, name: str) -> "RunState":
        """Return an earlier version. Its scenes are where the run's are now."""
        kept = self.facts[VERSION + name]
        actions = self.actions[:kept] if isinstance(kept, int) else map(Action.from_row, kept)
        state = RunState(self.root / name, actions)
        for kind, blob in state.blobs.items():
            state.blobs[kind] = self.blobs.get(KEPT + blob.path.name, blob)
        if name.startswith(f"{VERSIONS}/"):
            posts = self.spec.posts[: state.spec.imagery_version]
            state.change_spec(pre=self.spec.pre, posts=posts)
        return state
