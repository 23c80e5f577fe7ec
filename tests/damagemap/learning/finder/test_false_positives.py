from types import SimpleNamespace

import numpy as np

from damagemap.core.parameters import RectangleParameters
from damagemap.learning.finder.rectangles import chance_finds
from damagemap.run.migrate.models import FORMAT_1_FINDER

IS_YARD = np.arange(1000) % 5 == 0


def finds(yard_strength):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 30)) + 2 * IS_YARD[:, None]
    store = SimpleNamespace(assessed=np.ones(1000, bool), features=lambda rows: features[rows])
    return store, np.abs(rng.normal(np.where(IS_YARD, yard_strength, 1.8), 0.7))


def test_a_weak_find_is_judged_by_those_that_it_looks_like():
    store, strength = finds(yard_strength=0)
    dropped = chance_finds(store, strength, RectangleParameters())
    assert dropped[IS_YARD].mean() > 0.9
    assert (strength[~IS_YARD] < 0.5).any()
    assert not dropped[~IS_YARD].any()
    assert not dropped[strength >= RectangleParameters().sure_strength].any()


def test_nothing_is_dropped_where_all_kinds_are_as_strong():
    assert not chance_finds(*finds(yard_strength=1.8), RectangleParameters()).any()


def test_a_find_that_cannot_be_seen_is_kept():
    store, strength = finds(yard_strength=0)
    store.assessed[:100] = False
    assert not chance_finds(store, strength, RectangleParameters())[:100].any()


def test_the_first_release_s_finders_keep_every_find():
    store, strength = finds(yard_strength=0)
    assert not chance_finds(store, strength - 0.5, RectangleParameters(**FORMAT_1_FINDER)).any()
