"""The one sequence from files to a published run. The commands and the viewer both run it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from damagemap.blocks.cache import BlockCache
from damagemap.blocks.interface import Runner
from damagemap.blocks.local import run_locally
from damagemap.core.parameters import DEFAULT_PARAMETERS, Parameters
from damagemap.core.progress import Progress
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
from damagemap.inputs.labels import match_marks
from damagemap.model.file import load_model
from damagemap.model.model import Finder, Model
from damagemap.outputs.publish import WRITING, publish
from damagemap.outputs.raster import RasterCoverage, searched_coverage
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import assessed_map, input_fingerprints, unmapped_map
from damagemap.run.folder import (
    CACHE,
    RESULTS,
    Run,
    exclusive,
    refuse_foreign,
    refuse_overwriting_inputs,
)
from damagemap.run.record import Fingerprints
from damagemap.training.fitting import apply_model, fit_model
from damagemap.training.scoring import score_buildings
from damagemap.training.supervision import check_teachable, labels_of, supervise
from damagemap.training.transfer import inputs_for, settings_to_adapt, settings_to_apply
from damagemap.training.tuning_chips import tune_backbone
from tiles.errors import InputError

FilePath = str | Path


@dataclass(frozen=True)
class RunSpec:
    """A job whose files have all been opened and checked."""

    event: Event
    settings: Settings
    fingerprints: Fingerprints
    learns: bool = True
    model: Model | None = None  # to adapt if the job learns, and else to apply
    backbone: Backbone | None = None  # these two are learned or loaded where they are None
    finder: Finder | None = None
    model_only: bool = False  # encode no more buildings than training needs
    parameters: Parameters = DEFAULT_PARAMETERS
    opening_s: float = 0


class Assessment(NamedTuple):
    damage_map: DamageMap
    model: Model
    coverage: RasterCoverage


def prepare(
    inputs: Inputs, settings: Settings | None, model_path: FilePath | None, *, learns: bool
) -> RunSpec:
    started = time.perf_counter()
    inputs, settings = inputs.resolved(Path.cwd()), settings or Settings()
    model = load_model(model_path) if model_path else None
    if model:
        inputs = inputs_for(model, inputs, str(model_path))
        settings = (settings_to_adapt if learns else settings_to_apply)(model, settings)
        if not (learns or inputs.footprints or model.finder):
            fix = "Give --footprints, or train a model without them"
            raise InputError(
                str(model_path), "was trained with footprints, and cannot find buildings", fix
            )
    choose_device(settings.device)
    event = open_event(inputs, settings.resolution_m)
    if learns:
        check_teachable(event, settings)
    fingerprints = input_fingerprints(event, settings, model_path)
    backbone = model.backbone if model else None
    finder = model.finder if model and not learns else None
    opening_s = round(time.perf_counter() - started, 2)
    return RunSpec(
        event, settings, fingerprints, learns, model, backbone, finder, opening_s=opening_s
    )


def execute(spec: RunSpec, folder: Path, cache: BlockCache) -> Assessment:
    """Encode the buildings, learn from the marks or take the saved model, and score."""
    event, settings, finder = spec.event, spec.settings, spec.finder
    backbone = spec.backbone or load_pretrained(settings.backbone, settings.weights)
    extractor = Extractor(event.pair, settings, spec.parameters, backbone, cache)
    if event.footprints is None and finder is None:
        finder = learn_finder(extractor, event.marks)
    store, heatmaps = _encode(spec, extractor, finder)

    if spec.model and not spec.learns:
        labels, fit = labels_of(event, store), apply_model(store, spec.model)
    else:
        supervision = supervise(event, store, spec.model)
        if settings.fine_tune_steps:
            with cache.clock.stage("tune backbone"):
                backbone, seen = tune_backbone(store, supervision.labels, settings, cache.progress)
            store, heatmaps = _encode(spec, replace(extractor, backbone=backbone), finder)
            supervision = replace(supervision, seen_by_backbone=seen)
        with cache.clock.stage("learn"):
            labels, fit = (
                supervision.labels,
                fit_model(store, supervision, settings, cache.progress),
            )

    with cache.clock.stage("score"):
        probability = score_buildings(store, fit.model)
    blank = unmapped_map(folder, event, settings, spec.fingerprints)
    damage_map = assessed_map(blank, folder, event, store, heatmaps, labels, fit, probability)
    work = {"blocks_computed": cache.blocks_computed, "seconds": cache.clock.seconds}
    damage_map = replace(damage_map, record=damage_map.record.model_copy(update=work))
    return Assessment(
        damage_map, replace(fit.model, finder=finder), searched_coverage(event.pair, heatmaps)
    )


def run_into(
    spec: RunSpec, out: Path, progress: Progress, runner: Runner = run_locally, *, overwrite: bool
) -> Run:
    """Execute the job, and publish it as the run folder `out`."""
    refuse_overwriting_inputs([out / name for name in RESULTS], spec.event.inputs)
    with exclusive(out):
        if not overwrite:
            refuse_foreign(out, spec.event.inputs, spec.fingerprints)
        cache = BlockCache(out / CACHE, progress, runner)
        cache.clock.seconds["open"] = spec.opening_s
        damage_map, model, coverage = execute(spec, out, cache)
        progress(WRITING, 0, 1)
        run = publish(out, damage_map, spec.event.pair, coverage, model, clock=cache.clock)
        progress(WRITING, 1, 1)
        cache.drop_unused()
    return run


def _encode(
    spec: RunSpec, extractor: Extractor, finder: Finder | None
) -> tuple[FeatureStore, FinderHeatmaps | None]:
    event = spec.event
    if event.footprints is None:
        assert finder is not None
        return find_buildings(extractor, finder, event.marks)
    wanted = ~outside_area(event.pair, event.footprints)
    if spec.model_only and not event.inputs.pairs:
        wanted[:] = False
    wanted[match_marks(event.marks, event.footprints)[1]] = True
    return extract_features(extractor, event.footprints, wanted), None
