"""A run folder that is open. Any thread may call it.

There are two ways to change a run. `recording` is for a person's word, which is saved at once.
`command` is for all longer work, whose changes are committed together at its end. The outputs
follow the commit, so they may be behind the run, but never ahead of it.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from damagemap.core.notices import Notice
from damagemap.outputs.publish import folder_notices, publish
from damagemap.outputs.record import run_record
from damagemap.outputs.replacing import lacks_files
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.log import Store
from damagemap.results.store.scenes import Scenes, open_scenes
from damagemap.results.store.spec import Spec
from damagemap.results.store.state import RunState
from damagemap.run.background import DelayedSave
from damagemap.run.evidence.placing import place_entries
from damagemap.run.migrate.runs import open_store
from damagemap.run.run import Run
from tiles.atomic import scratch_folder
from tiles.errors import InputError


@dataclass
class Draft:
    """What a command has done so far. Nobody else sees any of it."""

    state: RunState
    seen: Snapshot | None = None

    @property
    def view(self) -> Snapshot:
        self.seen = self.seen.following(self.state) if self.seen else Snapshot.of(self.state)
        return self.seen


class OpenRun:
    def __init__(
        self,
        folder: str | os.PathLike[str],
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
        self._scenes: dict[str, Scenes | InputError] = {}
        self._versions: dict[str, Snapshot] = {}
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
            manifest = self.store.manifest
            is_earlier = manifest.shows != state.actions[-1].at
        return is_earlier or lacks_files(manifest, self.folder, *manifest.files)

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
        spec = spec or self.view.state.spec
        if (key := spec.scenes_key) not in self._scenes:
            try:
                self._scenes[key] = open_scenes(spec, names.root_of(self.folder))
            except InputError as error:
                self._scenes[key] = error
        if isinstance(scenes := self._scenes[key], InputError):
            raise scenes
        return scenes

    def keep_scenes(self, spec: Spec, scenes: Scenes) -> None:
        """Use scenes that are open already. A signed address could not be opened again."""
        self._scenes[spec.scenes_key] = scenes

    def earlier_versions(self) -> dict[int, Snapshot]:
        """Return the earlier versions, by number."""
        state = self.view.state
        kept = [name for name in state.version_names if name.startswith(f"{names.VERSIONS}/")]
        for name in set(kept) - self._versions.keys():
            self._versions[name] = Snapshot.of(state.version(name))
        return {int(Path(name).name): self._versions[name] for name in kept}

    @contextmanager
    def recording(self) -> Iterator[RunState]:
        """Yield the state. What is added to it is saved, all or none. The outputs follow later."""
        with self.store.commit() as state:
            yield state
        if self.autosave:
            self.autosave.schedule()

    def refuse_outputs(self, inputs: Iterable[str]) -> None:
        """Stop if one of these files is an output. Only that of the marks is meant to be read."""
        written = {*self.store.manifest.checksums, *names.RESULTS} - {names.VIEWER_MARKS}
        names.refuse_overwriting_inputs((self.folder / name for name in written), inputs)

    @contextmanager
    def command(self, *, publish: bool = True, again: bool = False) -> Iterator[Draft]:
        """Yield a draft. If nothing fails, it becomes the run, after what others did meanwhile.

        With `publish`, outputs that are behind it are written then; with `again`, all of them.
        """
        with self.working, self._held_folder():
            draft = Draft(self.store.read(), seen=self._view)
            yield draft
            with self.recording() as state:
                _merge(state, draft.state)
                self._view = draft.seen
            try:
                if publish:
                    self.save(again=again)
            except InputError as error:
                fix = f"{error.fix}. The change itself is saved: `report` writes the outputs"
                raise InputError(error.source, error.cause, fix) from error

    def save(self, *, again: bool = False) -> None:
        """Bring the outputs up to the state, if they are behind it."""
        with self.writing:
            if (again or self.is_behind) and not (view := self.view).is_preview:
                with self._held_folder(), scratch_folder(self.folder, names.RESULTS_DRAFT) as draft:
                    publish(self.store, view, self.scenes_of, draft, again=again)

    def as_run(self, notices: Sequence[Notice] = ()) -> Run:
        """Describe the run, with these notices about the last command too."""
        view = self.view
        if not view.is_assessed:
            raise no_finished_run(self.folder)
        notices = [*notices, *folder_notices(view, self.scenes, self.store)]
        return Run(self.folder, run_record(view.summary.with_notices(notices)))

    @contextmanager
    def _held_folder(self) -> Iterator[None]:
        """Hold the run against other programs. This one's threads share it."""
        with self._holding:
            if not self._holders:
                self._held.enter_context(names.exclusive(self.folder))
            self._holders += 1
        try:
            yield
        finally:
            with self._holding:
                self._holders -= 1
                if not self._holders:
                    self._held.close()


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Open a finished run folder. Outputs that are missing or behind are written again."""
    opened = OpenRun(folder)
    with suppress(InputError):  # it can be read, even where it cannot be written
        (OpenRun(names.root_of(opened.folder)) if opened.store.is_version else opened).save()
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
