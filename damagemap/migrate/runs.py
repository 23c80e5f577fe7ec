"""Turn a run folder of format 1, 2 or 3 into a store. That happens once, when it is opened."""

import shutil
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from damagemap.core.notices import PRIVATE_NOTICES
from damagemap.core.settings import PUBLICATION_KEYS, Settings
from damagemap.inputs.event import first_day, inputs_by_date, open_event, read_area
from damagemap.inputs.files import Inputs
from damagemap.inputs.pairs import read_pairs
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.migrate.assessments import old_assessment, old_extras
from damagemap.migrate.evidence import old_evidence
from damagemap.migrate.models import open_model, still_known, stored_notices
from damagemap.migrate.old_run import PROJECT_FILE, OldRun
from damagemap.outputs.manifest import EDITABLE, MANIFEST, Manifest, checksum
from damagemap.outputs.record import RUN_FORMAT
from damagemap.pipeline.job import Job
from damagemap.pipeline.new_run import start_run
from damagemap.store import folder as names
from damagemap.store.log import Store
from damagemap.store.spec import Fingerprints, SceneSpec, Spec, StoredInputs
from damagemap.store.state import RunState
from tiles.atomic import write_text
from tiles.errors import InputError

SIGNS_OF_A_RUN = (names.LOG, names.RECORD, PROJECT_FILE)
WRITING_TIME_S = 60
DAMAGED = (InputError, OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


def open_store(folder: Path, *, to_replace: bool = False) -> Store:
    """Open a folder's store, which may be empty. An old run's is made first.

    A damaged run is no fault if it is `to_replace`, unless people's words would be lost with it.
    """
    store = Store(folder)
    draft, old = store.read(), OldRun(folder)
    if draft.is_started:
        return store
    try:
        _finish_move(folder)
        if not (0 < old.format < RUN_FORMAT or "inputs" in old.project):
            return store
        _migrate(old, draft)
    except DAMAGED as error:
        has_words = any((folder / name).exists() for name in (names.VIEWER_MARKS, names.AUDIT_FILE))
        if to_replace and ((folder / names.LOG).exists() or not has_words):
            return store
        if isinstance(error, InputError):
            raise
        fix = "Restore it from a copy, or map again with --overwrite"
        raise InputError(folder, f"has a damaged or missing file ({error})", fix) from error
    try:
        write_text(folder / MANIFEST, _manifest(old).model_dump_json())
        with store.commit() as state:
            if not state.is_started:  # another program may have been quicker
                state.merge(draft)
    except InputError:  # a folder that cannot be written can still be read
        store.hold_unsaved(draft)
    return store


def name_of(folder: Path) -> str:
    """Return a run's name, without migrating it."""
    name = Store(folder).read().facts.get("name") or OldRun(folder).project.get("name")
    return str(name or folder.name)


def _finish_move(folder: Path) -> None:
    """Complete the writing of format 3's files, where a kill cut it short."""
    if (pending := folder / ".pending").exists():
        shutil.copytree(pending, folder, ignore=shutil.ignore_patterns(".kept"), dirs_exist_ok=True)
        shutil.rmtree(pending)


def _migrate(old: OldRun, state: RunState) -> None:
    has_log, record = bool(state.actions), old.record
    if record:
        state.set_spec(_spec(old, state.root))
        state.put("assessment", old_assessment(old, state.spec))
        state.put("extras", old_extras(old))
        _add_models(old, state)
        _read_again(old, state)
        work = {key: record[key] for key in ("blocks_computed", "seconds") if key in record}
        texts = {key: record["settings"].get(key) for key in PUBLICATION_KEYS}
        unset = {key: text for key, text in texts.items() if key not in state.facts}
        state.set_facts("migration", unset | {"work": work})
    else:
        blank, settings = RunState(old.folder), Settings()
        event = open_event(old.inputs().without_marks(), settings.resolution_m)
        notices = stored_notices(old.project.get("notices"), old.project.get("warnings", []))
        start_run(blank, Job(event, settings))
        state.set_spec(blank.spec)
        blank_notices = blank.assessment.diagnostics.notices
        state.change_spec(notices=[n for n in still_known(notices) if n not in blank_notices])
        state.put("assessment", blank.assessment)
    if not has_log:
        state.add(old_evidence(old, state))
    state.set_facts("migration", {"name": old.project.get("name")})


def _spec(old: OldRun, root: Path) -> Spec:
    record, inputs = old.record, old.inputs()
    post, pre = _scenes(old, inputs, root)
    earlier = _earlier_scenes(old, root)
    fingerprints = Fingerprints(**record["fingerprints"], options="of an earlier release")
    if record.get("version", 1) > 1 or record.get("origin") not in (
        None,
        record["fingerprints"]["all"],
    ):
        # People went on from the first map, and only some of its fingerprints were kept.
        first_post = None if earlier else fingerprints.post
        fingerprints = fingerprints.model_copy(update={"post": first_post, "options": None})
    return Spec(
        version=record.get("version", 1),
        inputs=StoredInputs.of(inputs, root),
        fingerprints=fingerprints,
        settings=Settings(**record["settings"] | dict.fromkeys(PUBLICATION_KEYS)),
        grid=record["grid"],
        pre=pre,
        posts=[*earlier, post],
        has_footprints=bool(inputs.footprints),
        fills_gaps=bool(inputs.footprints and inputs.fill_gaps),
        **{key: record.get(key) for key in ("credit", "licence", "footprints_credit")},
        understood=record["understood"],
        notices=[
            n for n in still_known(record.get("mapping_notices", [])) if n.code in PRIVATE_NOTICES
        ],
    )


def _scenes(old: OldRun, inputs: Inputs, root: Path) -> tuple[SceneSpec, SceneSpec | None]:
    """Describe the latest scene from after, and the one from before."""
    try:
        of_post, of_pre = inputs_by_date(inputs)
    except InputError:  # without the scenes, nothing says which date needed the bands
        of_post, of_pre = inputs_by_date(inputs.model_copy(update={"pre_bands": inputs.bands}))
    days, contents = old.record["acquired"], old.record.get("scene_contents", {})
    post = SceneSpec.of(of_post, root, days["post"], contents.get("post"))
    if of_pre is None:
        return post, None
    return post, SceneSpec.of(
        of_pre, root, days["pre"], contents.get("pre"), first_day(days["post"])
    )


def _earlier_scenes(old: OldRun, root: Path) -> list[SceneSpec]:
    """Describe the earlier scenes from after. Format 2 has them only in the earlier versions."""
    days, found = old.record.get("earlier_dates", []), {}
    for number in range(1, old.record.get("version", 1) if old.format == 2 else 0):
        with suppress(*DAMAGED):
            kept = OldRun(names.version_folder(root, number))
            found[kept.record.get("imagery_version", 1)] = _scenes(kept, kept.inputs(), root)[0]
    for number, stored in enumerate(old.record.get("earlier_scenes", []), 1):
        if stored:
            inputs = old.inputs(stored["inputs"])
            found[number] = SceneSpec.of(inputs, root, days[number - 1], stored["content"])
    return [found.get(n) or SceneSpec(inputs=None, acquired=day) for n, day in enumerate(days, 1)]


def _add_models(old: OldRun, state: RunState) -> None:
    """Take the model in, and apart from it the part that was learned on another event."""
    record = old.record
    if record["model_threshold"] is None:
        return
    if (old.folder / names.MODEL).exists():
        model = open_model(old.folder / names.MODEL)
        state.put("model", model)
        brought_in = model.scorers if record.get("left_out_rank") is None else model.scorers[1:]
        if record["fingerprints"].get("model") and brought_in:
            state.put("base model", replace(model, scorers=brought_in))
    was_moved = old.format == 1 and record["threshold"] != record["model_threshold"]
    state.set_hand_threshold(record["threshold"] if was_moved else record.get("hand_threshold"))


def _read_again(old: OldRun, state: RunState) -> None:
    """Take in the area and the pairs, of which only the paths were kept."""
    inputs, assessment = old.inputs(), state.assessment
    place = LocationHint(assessment.coverage, [state.spec.grid.crs])
    if inputs.aoi:
        state.change_spec(area_of_interest=assessment.coverage.wkt)
        with suppress(InputError):
            state.change_spec(area_of_interest=read_area(inputs.aoi, place, inputs).wkt)
    if inputs.pairs:
        with suppress(InputError):
            pairs = read_pairs(Path(inputs.pairs), assessment.buildings, place, inputs.crs)
            state.change_spec(pairs=pairs.tolist())


def _manifest(old: OldRun) -> Manifest:
    """Say which outputs are as that release wrote them. Before format 3, only their age tells."""
    if "checksums" in old.record:
        return Manifest(checksums=list(old.record["checksums"].values()))
    written = (old.folder / names.RECORD).stat().st_mtime + WRITING_TIME_S if old.record else 0
    files = filter(Path.exists, (old.folder / name for name in EDITABLE))
    unedited = (f for f in files if f.name not in names.RESULTS or f.stat().st_mtime <= written)
    return Manifest(checksums=list(map(checksum, unedited)))
