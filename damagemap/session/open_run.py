"""A run folder that is open. Any thread may call it.

There are two ways to change a run. `recording` is for a person's word, which is saved at once.
`command` is for all longer work, whose changes and files appear together at its end.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from damagemap.core.notices import Notice
from damagemap.derive.snapshot import Snapshot
from damagemap.evidence.placing import place_entries
from damagemap.migrate.runs import open_store
from damagemap.outputs.manifest import Manifest
from damagemap.outputs.publish import folder_notices, published, write_outputs
from damagemap.outputs.record import run_record
from damagemap.session.background import DelayedSave
from damagemap.session.run import Run
from damagemap.store import folder as names
from damagemap.store.assessment import Assessment
from damagemap.store.log import Store
from damagemap.store.scenes import Scenes, open_scenes
from damagemap.store.spec import Spec
from damagemap.store.state import RunState
from tiles.atomic import scratch_folder
from tiles.errors import InputError


@dataclass
class Draft:
    """What a command has done so far. Nobody else sees any of it."""

    state: RunState
    files: Path  # a folder, whose files go into the run
    removed: list[str] = field(default_factory=list)  # files of the run that go
    seen: Snapshot | None = None

    @property
    def view(self) -> Snapshot:
        self.seen = self.seen.following(self.state) if self.seen else Snapshot.of(self.state)
        return self.seen


class OpenRun:
    def __init__(
        self,
        folder: str | Path,
        machine: Mapping[str, Any] | None = None,
        *,
        autosave: bool = False,
        store: Store | None = None,
    ) -> None:
        """Open a run, mapped or not.

        Args:
            folder: Its folder.
            machine: This machine's `device` and `weights`, where they were given.
            autosave: Whether the outputs are written in the background, soon after each change.
            store: For a folder that is only to get its run.
        """
        self.folder = Path(folder)
        self.store = store or open_store(self.folder)
        if not (store or self.store.read().is_started):
            raise no_finished_run(self.folder)
        self.machine = {"device": "auto"} | {k: v for k, v in (machine or {}).items() if v}
        self.autosave = DelayedSave(self.save) if autosave else None
        self.preview: Assessment | None = None  # shown while a large event is being read
        self.looked_at: tuple[float, float] | None = None  # by a person, in longitude and latitude
        self.writing = threading.RLock()  # held while the outputs are written or copied
        self.working = threading.RLock()  # held by a command
        self._holding, self._holders, self._held = threading.Lock(), 0, ExitStack()
        self._view: Snapshot | None = None
        self._scenes: tuple[object, Scenes | InputError] | None = None
        self._versions: dict[Path, OpenRun] = {}
        if self.autosave and self.is_behind:
            self.autosave.schedule()

    @property
    def view(self) -> Snapshot:
        """The map as it is now, with what other programs have added."""
        with self.store.reading() as state:
            self._view = (self._view or Snapshot.of(state)).following(state, self.preview)
            return self._view

    @property
    def is_behind(self) -> bool:
        """Whether an output is missing, or shows an earlier state."""
        with self.store.reading() as state:
            return not Manifest.read(self.folder).shows(state.stamp, self.folder)

    @property
    def scenes(self) -> Scenes | None:
        """The imagery, if it is at hand. A run without it can still be read and answered."""
        return self.scenes_of(self.view.state.spec)

    def scenes_of(self, spec: Spec) -> Scenes | None:
        with suppress(InputError):
            return self.require_scenes(spec)
        return None

    def require_scenes(self, spec: Spec | None = None) -> Scenes:
        """Return the scenes, or stop with the reason why they cannot be opened."""
        spec, known = spec or self.view.state.spec, self._scenes
        if known is None or known[0] != spec.scenes_key:
            try:
                known = spec.scenes_key, open_scenes(spec, names.root_of(self.folder))
            except InputError as error:
                known = spec.scenes_key, error
            self._scenes = known
        if isinstance(known[1], InputError):
            raise known[1]
        return known[1]

    def keep_scenes(self, spec: Spec, scenes: Scenes) -> None:
        """Use scenes that are open already. A signed address could not be opened again."""
        self._scenes = spec.scenes_key, scenes

    def earlier_versions(self) -> dict[int, "OpenRun"]:
        """Return the earlier versions that are at hand, by number."""
        found = {}
        for number in range(1, self.view.state.spec.version):
            kept = names.version_folder(self.folder, number)
            if any(names.is_own_file(kept / n, self.folder) for n in (names.LOG, names.RECORD)):
                if kept not in self._versions:
                    self._versions[kept] = OpenRun(kept, self.machine)
                found[number] = self._versions[kept]
        return found

    @contextmanager
    def recording(self) -> Iterator[RunState]:
        """Yield the state. What is added to it is saved, all or none. The outputs follow later."""
        with self.store.commit() as state:
            yield state
        if self.autosave:
            self.autosave.schedule()

    @contextmanager
    def command(self, *, publish: bool = True, again: bool = False) -> Iterator[Draft]:
        """Yield a draft. If nothing fails, it becomes the run, after what others did meanwhile.

        With `publish`, outputs that are behind it are written too; with `again`, in any case.
        """
        with self.working, self._draft_folder() as files:
            draft = Draft(self.store.read(), files, seen=self._view)
            yield draft
            with self.writing:
                is_current = Manifest.read(self.folder).shows(draft.state.stamp, self.folder)
                if again or (publish and not is_current):
                    write_outputs(files, self.folder, draft.view, self.scenes_of(draft.state.spec))
                # The files move first, because they can move back.
                with published(files, self.folder, draft.removed), self.recording() as state:
                    _merge(state, draft.state)
                    self._view = draft.seen

    def save(self) -> None:
        """Bring the outputs up to the state, if they are behind it."""
        with self.writing:
            if self.is_behind and not (view := self.view).is_preview:
                with self._draft_folder() as files:
                    write_outputs(files, self.folder, view, self.scenes_of(view.state.spec))
                    with published(files, self.folder):
                        pass

    def as_run(self, notices: Sequence[Notice] = ()) -> Run:
        """Describe the run, with these notices about the last command too."""
        view = self.view
        if not view.is_assessed:
            raise no_finished_run(self.folder)
        notices = [*notices, *folder_notices(view, self.scenes, self.folder)]
        return Run(self.folder, run_record(replace(view.summary, more_notices=notices)))

    @contextmanager
    def _draft_folder(self) -> Iterator[Path]:
        """Yield a folder for drafts. The run is held meanwhile, against other programs only."""
        with self._holding:
            if not self._holders:
                self._held.enter_context(names.exclusive(self.folder))
            self._holders += 1
        try:
            with scratch_folder(self.folder, names.RESULTS_DRAFT) as files:
                yield files
        finally:
            with self._holding:
                self._holders -= 1
                if not self._holders:
                    self._held.close()


def open_run(folder: str | Path) -> Run:
    """Open a finished run folder. Outputs that are missing or behind are written again."""
    opened = OpenRun(folder)
    with suppress(InputError):  # it can be read, even where it cannot be written
        opened.save()
    return opened.as_run()


def no_finished_run(folder: Path) -> InputError:
    if (folder / names.RECORD).exists() and not (folder / names.LOG).exists():
        fix = "Restore it from a copy, or map again with --overwrite"
        return InputError(folder / names.LOG, "is missing", fix)
    fix = "Give the --out folder of `map` or `predict`; if it was stopped, run it again"
    return InputError(folder, "holds no finished run", fix)


def _merge(state: RunState, draft: RunState) -> None:
    """Apply a draft, and put what people said meanwhile on its buildings."""
    numbering, has_more = state.facts.get("numbering"), len(state.entries) > draft.copied_at[1]
    state.merge(draft)
    if has_more:
        assessment = state.assessment
        is_new = assessment.numbering != numbering
        place_entries(state, assessment.buildings, assessment.numbering, anew=is_new)
