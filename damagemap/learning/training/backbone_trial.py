"""Train the backbone on some of people's words, and keep it only if the others bear it out."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from damagemap.core.notices import Notice, notice
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.inputs.labels import Labels
from damagemap.learning.chance import is_beyond_chance
from damagemap.learning.encoders.devices import present_device
from damagemap.learning.features.chips import stack_chips
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.learners.interface import FOLDS, Samples
from damagemap.learning.model.model import Scorer
from damagemap.learning.training.fitting import make_learner
from damagemap.learning.training.validation import (
    embedding_of,
    neighbourhood_folds,
    sample_population,
)
from tiles.grid import Array

if TYPE_CHECKING:
    from damagemap.learning.training.fine_tuning import Network

USUAL_STEPS = 200
ANSWERS_OF_EACH_KIND = 100  # with fewer, a gain could not be told from chance
FOLDS_HELD_BACK = 2
MOST_CHIPS, COMPARED_CHIPS = 5000, 500  # of each kind


class Trial(NamedTuple):
    network: "Network | None"  # None if it was no better than the frozen one
    seen: Array  # the judged buildings that it was trained on
    notice: Notice


def try_backbone(
    store: FeatureStore, labels: Labels, settings: Settings, steps: int, progress: Progress
) -> Trial:
    """Train a backbone, and compare it with the frozen one."""
    from damagemap.learning.training.fine_tuning import FineTuning, Network

    rng, population = np.random.default_rng(settings.seed), sample_population(store, settings)
    # The network is shown both dates.
    is_usable = store.can_teach & ~store.post_only
    judged = np.flatnonzero(labels.known & is_usable)
    is_damaged = labels.values[judged] == Status.DAMAGED
    if is_damaged.sum() < FOLDS:
        return Trial(None, judged[:0], notice("backbone_untrained"))
    # Drawn answers measure the model's errors for the count, so it must not have seen them.
    is_shown = _shown(store, judged, is_damaged) & ~np.isin(judged, list(labels.draws))
    others = rng.permutation(np.setdiff1d(population[is_usable[population]], judged))
    kinds = judged[is_shown & is_damaged], judged[is_shown & ~is_damaged], others
    damaged, intact, unlabelled = (rows[:MOST_CHIPS] for rows in kinds)

    embedding = embedding_of(store, population)
    x = [store.embedded(embedding)[rows].astype("f4") for rows in (damaged, intact, unlabelled)]
    samples = Samples(x[0], np.full(len(damaged), -1), x[1], np.full(len(intact), -1), x[2])
    learner = make_learner(settings.model_copy(update={"learner": "ncpu"}), store.parameters)
    frozen = Network(store.backbone, Scorer(embedding, learner.fit(samples, progress)))

    rows, counts = np.r_[damaged, intact, unlabelled], (len(damaged), len(intact))
    how = steps, store.parameters.ncpu, settings.chip_zoom, settings.seed
    tuning = FineTuning(frozen, stack_chips(store.chips(rows)), counts, *how)
    device, checkpoint = present_device(store.device), store.cache_file("tuning", rows, counts, how)
    tuned = tuning.run(device, checkpoint, progress)

    held, rest = (judged[~is_shown & kind][:COMPARED_CHIPS] for kind in (is_damaged, ~is_damaged))
    if len(rest) < FOLDS:  # it was asked for before any review. Some of these are damaged too
        rest = others[::-1][:COMPARED_CHIPS]
    chips = stack_chips(store.chips(np.r_[held, rest]))
    scores = [each.scores(chips, settings.chip_zoom, device) for each in (frozen, tuned)]
    before, after = (_precision(each, len(held)) for each in scores)
    old, new = ((x[: len(held), None] > x[len(held) :]).mean(1) for x in scores)
    is_better = after > before and is_beyond_chance(new - old)
    code = "backbone_kept" if is_better else "backbone_dropped"
    said = notice(code, count=len(held), before=before, after=after)
    return Trial(tuned if is_better else None, judged[is_shown], said)


def _shown(store: FeatureStore, judged: Array, is_damaged: Array) -> Array:
    """Return which judged buildings it may train on. The others can still set the threshold."""
    place_m = store.parameters.calibration.place_m
    is_shown = neighbourhood_folds(store.xy_m[judged], is_damaged, place_m) >= FOLDS_HELD_BACK
    if not 0.4 < is_shown[is_damaged].mean() < 0.8:  # too few places to hold whole ones back
        is_shown[is_damaged] = np.arange(is_damaged.sum()) % FOLDS >= FOLDS_HELD_BACK
    return np.asarray(is_shown)


def _precision(scores: Array, damaged: int) -> float:
    """Return the average precision with which the scores find the first `damaged` rows."""
    is_hit = np.argsort(-scores) < damaged
    return float((np.cumsum(is_hit) / np.arange(1, len(scores) + 1))[is_hit].mean())
