"""Share a whole and its range out over parts, so that the parts agree with the whole."""

from typing import NamedTuple

import numpy as np

from damagemap.results.counting import whole_numbers
from tiles.grid import Array


class Ranged(NamedTuple):
    """Whole numbers with their ranges, one for each part."""

    estimate: Array
    low: Array
    high: Array


class Parts(NamedTuple):
    """What each part says by itself."""

    expected: Array
    low: Array
    high: Array
    least: Array  # what people have seen there
    most: Array  # if all that the model judged were damaged


def agreeing(parts: Parts, wholes: Ranged, whole_of: Array) -> Ranged:
    """Fit the parts to their wholes. `whole_of` gives the whole that each part belongs to."""
    fitted = np.zeros((3, len(whole_of)), int)
    for index, (count, low, high) in enumerate(zip(*wholes, strict=True)):
        own = whole_of == index
        if own.any():
            fitted[:, own] = _fitted(Parts(*(x[own] for x in parts)), count, low, high)
    return Ranged(*fitted)


def _fitted(parts: Parts, count: int, low: int, high: int) -> Ranged:
    """Return counts that add up to `count`, with ranges that together span `low` to `high`."""
    least = np.floor(parts.least).astype(int)
    counts = least + _shared(parts.expected - least, count - least.sum())

    lows = np.clip(np.floor(parts.low).astype(int), least, counts)
    lows -= _shared(lows - least, lows.sum() - low)

    # No part can be higher than the whole, less what is known in the others.
    most = np.maximum(np.minimum(np.ceil(parts.most), high - least.sum() + least), counts)
    highs = np.clip(np.ceil(parts.high), counts, most).astype(int)
    room = most.astype(int) - highs
    highs += np.minimum(_shared((highs - counts) * (room > 0), high - highs.sum()), room)
    highs += _shared(most - highs, high - highs.sum())
    return Ranged(counts, lows, highs)


def _shared(weights: Array, total: int) -> Array:
    """Share out a total by weight; nothing, if it is not above 0."""
    return whole_numbers(weights.clip(0) + 1e-9, max(total, 0))
