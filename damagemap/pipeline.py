"""The one sequence from files to a published run. The commands and the viewer both run it."""

import shutil
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from damagemap.blocks.cache import BlockCache
from damagemap.blocks.interface import Runner
from damagemap.blocks.local import run_locally
from damagemap.core.parameters import DEFAULT_PARAMETERS, Parameters
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.encoders.devices import choose_device
from damagemap.encoders.pretrained import load_pretrained
from damagemap.encoders.spec import Backbone
from damagemap.features.extraction import Extractor, extract_features, outside_area
from damagemap.features.store import FeatureStore
from damagemap.finder.search import find_buildings, learn_finder
from damagemap.finder.tracing import FinderHeatmaps
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.frames import kept_in
from damagemap.inputs.labels import label_buildings, match_marks, rows_at
from damagemap.inputs.open_data.footprints import with_fetched_footprints
from damagemap.model.file import load_model
from damagemap.model.model import Finder, Model
from damagemap.outputs.publish import WRITING, publish
from damagemap.outputs.raster import (
    RasterCoverage,
    joined_coverage,
    searched_coverage,
    stored_coverage,
)
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import assessed_map, input_fingerprints, unmapped_map
from damagemap.run.folder import (
    CACHE,
    MODEL,
    RASTER,
    RESULTS,
    UPLOADS,
    VERSIONS,
    Run,
    exclusive,
    refuse_foreign,
    refuse_overwriting_inputs,
)
from damagemap.run.record import Fingerprints
from damagemap.run.versions import carried_forward, set_versions_aside, version_folder
from damagemap.training.fitting import apply_model, fit_model
from damagemap.training.supervision import (
    FEWEST_MARKS,
    check_teachable,
    require_supervision,
    supervise,
    visible_damage,
)
from damagemap.training.transfer import inputs_for, settings_to_adapt, settings_to_apply
from damagemap.training.tuning_chips import tune_backbone
from tiles.decoded_cells import open_decoded_cells
from tiles.errors import InputError
from tiles.threads import one_thread_each

FilePath = str | Path
Aim = Literal["learn", "apply", "rank"]
"""Learn from marks; apply a saved model; or, with neither, rank the buildings by change."""


@dataclass(frozen=True)
class RunSpec:
    """A job whose files have all been opened and checked."""

    event: Event
    settings: Settings
    fingerprints: Fingerprints
    aim: Aim = "learn"
    model: Model | None = None  # to adapt if the job learns, and else to apply
    backbone: Backbone | None = None  # these two are learned or loaded where they are None
    finder: Finder | None = None
    model_only: bool = False  # encode no more buildings than training needs
    parameters: Parameters = DEFAULT_PARAMETERS
    opening_s: float = 0
    # For a run that goes on:
    history: dict[str, Any] = field(default_factory=dict)  # what its record keeps
    earlier: DamageMap | None = None  # its version before
    fallback: Model | None = None  # applied if too few of the marks can be seen


class Assessment(NamedTuple):
    damage_map: DamageMap
    model: Model | None
    coverage: RasterCoverage


def prepare(
    inputs: Inputs,
    settings: Settings | None,
    model_path: FilePath | None,
    aim: Aim,
    out: Path,
    progress: Progress = silent,
) -> RunSpec:
    """Refuse what can be refused before the long work. `out` keeps inputs that are no files yet."""
    started = time.perf_counter()
    inputs = inputs.resolved(Path.cwd())
    settings = settings or Settings()
    if aim == "learn":
        require_supervision(inputs)
    if aim == "rank" and not (inputs.pre and inputs.footprints):
        raise InputError(
            "--footprints" if inputs.pre else "--pre",
            "is missing",
            "Change is ranked from two scenes and footprints",
        )
    model = load_model(model_path) if model_path else None
    if model:
        inputs = inputs_for(model, inputs, str(model_path), needs_finder=aim == "apply")
        settings = (settings_to_adapt if aim == "learn" else settings_to_apply)(model, settings)
    inputs = inputs.with_paths(partial(kept_in, out / UPLOADS))
    event = open_event(
        with_fetched_footprints(inputs, out / UPLOADS, progress), settings.resolution_m
    )
    if aim == "learn":
        check_teachable(event, settings)
    fingerprints = input_fingerprints(event, settings, model_path)
    backbone = model.backbone if model else None
    finder = model.finder if model and aim == "apply" else None
    opening_s = round(time.perf_counter() - started, 2)
    return RunSpec(event, settings, fingerprints, aim, model, backbone, finder, opening_s=opening_s)


@one_thread_each()
def execute(spec: RunSpec, folder: Path, cache: BlockCache) -> Assessment:
    """Encode the buildings, learn from the marks or take the saved model, and score."""
    event, settings = spec.event, spec.settings
    blank = unmapped_map(folder, event, settings, spec.fingerprints)
    history = dict(spec.history)
    backbone = spec.backbone or load_pretrained(settings.backbone, settings.weights)
    pair = event.pair
    if spec.model and spec.aim == "apply":
        pair = replace(
            pair, parameters=replace(pair.parameters, quick_survey=spec.model.quick_survey)
        )
    extractor = Extractor(pair, settings, spec.parameters, backbone, cache)
    store, heatmaps, finder = _encode(spec, extractor, spec.finder)
    labels = label_buildings(event.marks, store.buildings, store.footprint_shifts)

    fit, model = None, spec.model if spec.aim == "apply" else None
    if spec.fallback and visible_damage(store, labels) < FEWEST_MARKS:
        model = spec.fallback
    if model:
        fit = apply_model(store, model)
    elif spec.aim == "learn":
        supervision = supervise(event, store, labels, settings, spec.model)
        labels = supervision.labels
        if settings.fine_tune_steps:
            with cache.clock.stage("tune backbone"):
                backbone, seen = tune_backbone(store, labels, settings, cache.progress)
            store, heatmaps, _ = _encode(spec, replace(extractor, backbone=backbone), finder)
            history["tuned_on"] = list(map(tuple, store.buildings.lonlat[seen].tolist()))
        supervision = replace(
            supervision, seen_by_backbone=rows_at(history.get("tuned_on", []), store.buildings)
        )
        with cache.clock.stage("learn"):
            fit = fit_model(store, supervision, settings, cache.progress)

    with cache.clock.stage("score"):
        history |= {"blocks_computed": cache.blocks_computed, "seconds": cache.clock.seconds}
        blank = replace(blank, record=blank.record.model_copy(update=history))
        damage_map = assessed_map(blank, folder, event, store, heatmaps, labels, fit)
    coverage = searched_coverage(event.pair, heatmaps)
    if spec.earlier:
        damage_map = carried_forward(damage_map, spec.earlier)
        kept = version_folder(folder, spec.earlier.record.version) / RASTER
        if not damage_map.record.drawn_area:
            before = stored_coverage(
                kept if kept.exists() else folder / RASTER, heatmaps is not None
            )
            coverage = joined_coverage(coverage, before)
    return Assessment(damage_map, replace(fit.model, finder=finder) if fit else None, coverage)


def run_into(
    spec: RunSpec, out: Path, progress: Progress, runner: Runner = run_locally, *, overwrite: bool
) -> Run:
    """Execute the job, and publish it as the run folder `out`."""
    refuse_overwriting_inputs([out / name for name in RESULTS], spec.event.inputs)
    if runner is run_locally:  # a cluster's head needs no device of its own
        choose_device(spec.settings.device)
    with exclusive(out):
        if not overwrite:
            refuse_foreign(out, spec.event.inputs, spec.fingerprints)
        cache = BlockCache(out / CACHE, progress, runner)
        cache.clock.seconds["open"] = spec.opening_s
        damage_map, model, coverage = execute(spec, out, cache)
        progress(WRITING, 0, 1)
        notices = set_versions_aside(out)
        run = publish(
            out, damage_map, spec.event.pair, coverage, model, clock=cache.clock, notices=notices
        )
        shutil.rmtree(out / VERSIONS, ignore_errors=True)
        if model is None:
            (out / MODEL).unlink(missing_ok=True)
        progress(WRITING, 1, 1)
        cache.drop_unused()
    return run


def _encode(
    spec: RunSpec, extractor: Extractor, finder: Finder | None
) -> tuple[FeatureStore, FinderHeatmaps | None, Finder | None]:
    event = spec.event
    if event.footprints is None:
        with open_decoded_cells(extractor.cache.folder("decoded"), event.pair.cells) as decoded:
            finder = finder or learn_finder(extractor, event.marks, decoded)
            known = spec.earlier.buildings if spec.earlier else None
            return *find_buildings(extractor, finder, event.marks, decoded, known), finder
    wanted = ~outside_area(event.pair, event.footprints)
    if spec.model_only and not event.inputs.pairs:
        wanted[:] = False
    wanted[match_marks(event.marks, event.footprints)[1]] = True
    return extract_features(extractor, event.footprints, wanted), None, finder
