"""Open a run of any release. An old one is converted in memory, and saved with its next commit."""

import shutil
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from damagemap.core.settings import PUBLICATION_KEYS, Settings
from damagemap.inputs.event import first_day, inputs_by_date, open_event, read_area
from damagemap.inputs.files import Inputs
from damagemap.inputs.pairs import read_pairs
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.outputs.replacing import checksum
from damagemap.results.store import folder as names
from damagemap.results.store.log import LOG_FORMAT, Manifest, Store
from damagemap.results.store.spec import Fingerprints, SceneSpec, Spec, StoredInputs
from damagemap.results.store.state import PHOTO, RunState
from damagemap.run.migrate.assessments import old_assessment, old_extras
from damagemap.run.migrate.evidence import old_evidence, upgrade_looks
from damagemap.run.migrate.models import open_model, still_known, stored_notices
from damagemap.run.migrate.old_run import EDITABLE, PRIVATE_NOTICES, PROJECT_FILE, OldRun
from damagemap.run.pipeline.job import Job
from damagemap.run.pipeline.new_run import start_run
from tiles.errors import InputError

SIGNS_OF_A_RUN = (names.LOG, names.RECORD, PROJECT_FILE)
OLD_TABLES = (names.PARENT_TABLE, names.FACILITY_TABLE, names.CONFLICTS, names.FIELD_CHECK)
OLD_OUTPUTS = (
    *names.RESULTS, *EDITABLE, *names.SHEETS, *OLD_TABLES, names.AREA_COLUMNS, names.GROUND_SHEET,
    "review.html", "audit*.html", "probability.qml", "imagery/*.vrt", "photos/*.jpg",
)  # fmt: skip
DAMAGED = (InputError, OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


def open_store(folder: Path, *, to_replace: bool = False) -> Store:
    """Open a folder's store, which may be empty; or an earlier version in its run's store.

    A damaged run is no fault if it is `to_replace`, unless people's words would be lost with it.
    """
    if (root := names.root_of(folder)) != folder.resolve():
        name, run = folder.resolve().relative_to(root).as_posix(), open_store(root).read()
        if name in run.version_names:
            return Store(folder, run.version(name))
    return _open_own_store(folder, to_replace=to_replace)


def _open_own_store(folder: Path, *, to_replace: bool = False) -> Store:
    store, old = Store(folder), OldRun(folder)
    draft = store.read()
    if draft.is_started and store.format == LOG_FORMAT:
        return store
    try:
        if not draft.is_started:
            _finish_move(folder)
            if not (old.is_before_the_store or "inputs" in old.project):
                return store
            _migrate(old, draft)
        upgrade_looks(old, draft)
        _take_in_folders(draft)
    except DAMAGED as error:
        has_words = any((folder / name).exists() for name in (names.VIEWER_MARKS, names.AUDIT_FILE))
        if to_replace and ((folder / names.LOG).exists() or not has_words):
            return store
        if isinstance(error, InputError):
            raise
        fix = "Restore it from a copy, or map again with --overwrite"
        raise InputError(folder, f"has a damaged or missing file ({error})", fix) from error
    with store.reading() as state:
        state.merge(draft)
    store.manifest = _manifest(folder)
    return store


def _take_in_folders(state: RunState) -> None:
    """Take the photos and the earlier versions, which lay beside the store, into it."""
    for file in sorted(state.folder.glob(f"{names.PHOTOS}/*.jpg")):
        if names.is_own_file(file, state.folder):
            state.put_bytes(PHOTO + file.stem, file.read_bytes())
    for folder in _version_folders(state.folder):
        with suppress(InputError):  # a damaged version stays as it is, and the run opens
            if (earlier := _open_own_store(folder).read()).is_started:
                state.keep_version(folder.relative_to(state.folder).as_posix(), earlier)


def _version_folders(folder: Path) -> list[Path]:
    records = folder.glob(f"{names.VERSIONS}*/*/{names.RECORD}")
    kept = (file.parent for file in records if names.is_own_file(file, folder))
    return sorted((each for each in kept if each.name.isdigit()), key=lambda each: int(each.name))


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
            kept = OldRun(root / names.VERSIONS / str(number))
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
    if cut := record["threshold"] if was_moved else record.get("hand_threshold"):
        state.set_facts("migration", {"cut": cut, "decides all": True})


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


def _manifest(folder: Path) -> Manifest:
    """Say which files are outputs, and which of those are as their release wrote them."""
    manifest = Manifest()
    for version in (folder, *_version_folders(folder)):
        unedited = OldRun(version).unedited_checksums()
        for file in (file for pattern in OLD_OUTPUTS for file in version.glob(pattern)):
            name, content = file.relative_to(folder).as_posix(), checksum(file)
            is_editable = file.name in (*EDITABLE, *names.SHEETS)
            manifest.checksums[name] = [content] if content in unedited or not is_editable else []
    manifest.files["tables"] = [name for name in OLD_TABLES if name in manifest.checksums]
    return manifest
