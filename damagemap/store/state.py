"""A run at one moment: its log, and the spec and the large data that the log's facts name."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from damagemap.core.settings import TEXT_KEYS
from damagemap.model.file import model_bytes, read_model
from damagemap.model.model import Model
from damagemap.store.assessment import Assessment
from damagemap.store.extras import Extras
from damagemap.store.folder import STATE, is_own_file, root_of
from damagemap.store.ledger import Action, Ledger
from damagemap.store.spec import Spec
from tiles.errors import InputError
from tiles.source import parse_date

SPEC, BLOB = "spec:", "blob:"  # how the names of their facts start
NO_EXTRAS = Extras()


@dataclass(eq=False)
class Blob:
    """Large data, in a file that is named by its content. It is read on first use."""

    path: Path
    value: Any = None
    unsaved: bytes | None = None

    def content(self) -> bytes:
        return self.unsaved or self._read(Path.read_bytes)

    def load(self, read: Callable[[Path], Any]) -> Any:
        if self.value is None:
            self.value = self._read(read)
        return self.value

    def _read(self, read: Callable[[Path], Any]) -> Any:
        try:
            if not is_own_file(self.path, self.path.parents[1]):
                raise FileNotFoundError(self.path)
            return read(self.path)
        except (
            OSError,
            ValueError,
            KeyError,
            EOFError,
            zipfile.BadZipFile,
            SafetensorError,
        ) as error:
            fix = "Restore it from a copy, or map again with --overwrite; people's answers are kept"
            raise InputError(self.path, "is missing or damaged", fix) from error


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
            self._spec = Spec.model_validate(
                {n: self.facts.get(SPEC + n) for n in Spec.model_fields}
            )
        return self._spec

    @property
    def assessment(self) -> Assessment:
        read = partial(Assessment.from_file, grid=self.spec.grid)
        assessment: Assessment = self.blobs["assessment"].load(read)
        return assessment

    @property
    def extras(self) -> Extras:
        return self.blobs["extras"].load(Extras.from_file) if "extras" in self.blobs else NO_EXTRAS

    def model(self, kind: str = "model") -> Model | None:
        """Return the run's model; or, for "base model", the saved one that it started from."""
        return self.blobs[kind].load(read_model) if kind in self.blobs else None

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
    def hand_threshold(self) -> float | None:
        """The threshold that a person has set. It ends when the model learns something new."""
        given = self.facts.get("threshold") or {}
        return (
            given["value"] if given.get("for") == self.facts.get(f"{BLOB}model") and given else None
        )

    def set_hand_threshold(self, value: float | None) -> None:
        given = {"value": value, "for": self.facts.get(f"{BLOB}model")}
        self.set_facts("threshold", {"threshold": given if value else None})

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
        content = model_bytes(value) if isinstance(value, Model) else value.to_bytes()
        name = hashlib.sha256(content).hexdigest()[:20]
        self.set_facts("blob", {BLOB + kind: name})
        self.blobs[kind] = Blob(self.folder / STATE / name, value, content)
