"""The buildings that a model is fitted on, and their embedding."""

import numpy as np

from damagemap.core.settings import Settings
from damagemap.learning.blocks.interface import is_whole, save_arrays
from damagemap.learning.features.embedding import Embedding, fit_embedding
from damagemap.learning.features.store import FeatureStore
from tiles.errors import InputError
from tiles.grid import Array

FEWEST_BUILDINGS = 20


def sample_population(store: FeatureStore, settings: Settings) -> Array:
    """Draw a bounded random sample of the assessed buildings, marked or not."""
    rows = np.flatnonzero(store.assessed)
    if len(rows) < FEWEST_BUILDINGS:
        cause = f"shows {len(rows)} buildings, and at least {FEWEST_BUILDINGS} are needed to learn"
        raise InputError(store.pair.post.name, cause, "Give a scene with more buildings")
    shuffled = np.random.default_rng(settings.seed).permutation(rows)
    return np.sort(shuffled[: settings.max_unlabelled])


def embedding_of(store: FeatureStore, population: Array) -> Embedding:
    """Fit the embedding on these buildings, or read it from the cache."""
    path = store.cache_file("embedding", population, store.parameters.embedding).with_suffix(".npz")
    if not is_whole(path):
        fitted = fit_embedding(store.features(population), store.layout, store.parameters.embedding)
        save_arrays(path, fitted.arrays())
    with np.load(path) as stored:
        return Embedding(**stored)
