"""Features cut down to the few dimensions that a few marks can be learned from. Needs no marks.

Appending the pre image's features lets a learner pick up the neighbourhood of the marks. So they
are used the other way round: what they predict about the post features is taken away.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import scipy.linalg

from damagemap.core.parameters import EmbeddingParameters
from damagemap.core.ridge import solve_ridge
from damagemap.learning.features.pooling import FeatureLayout
from tiles.grid import Array
from tiles.threads import one_thread_each

DIMENSIONS = 64


@dataclass(frozen=True)
class Embedding:
    """A map from features to DIMENSIONS values. Its arrays are torch's during fine-tuning."""

    mean: Any
    scale: Any
    from_pre: Any
    centre: Any
    axes: Any

    def __call__(self, features: Any) -> Any:
        return (self._normalised(features) - self.centre) @ self.axes

    def completed(self, features: Array) -> Array:
        """Replace the features that need a pre image, where there was none, by their means."""
        return np.where(np.isnan(features), self.mean, features)

    def _normalised(self, features: Any) -> Any:
        """Standardise, take away what pre predicts, and scale each row to length 1."""
        standard = (features - self.mean) * self.scale
        kept = self.from_pre.shape[1]
        residual = standard[:, :kept] - standard[:, kept:] @ self.from_pre
        return residual / ((residual * residual).sum(-1)[:, None] + 1e-12) ** 0.5

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def domain_shift(self, features: Array) -> float:
        """Measure how far these features' mean lies from the fitted ones', in their spreads."""
        offset = (self.completed(features).mean(0, dtype=np.float32) - self.mean) * self.scale
        return float(np.linalg.norm(offset[: self.from_pre.shape[1]]))


def fit_embedding(
    features: Array, layout: FeatureLayout, parameters: EmbeddingParameters
) -> Embedding:
    """Standardise the features, remove what pre predicts of post, and keep the main axes."""
    x = features.astype(np.float32)
    is_paired = ~np.isnan(x[:, -1])
    paired = x[is_paired, layout.needing_pre]
    x[~is_paired, layout.needing_pre] = paired.mean(0) if len(paired) else 0
    mean, spread = x.mean(0), x.std(0)
    spread[layout.needing_pre] = paired.std(0) if len(paired) > 1 else 1
    groups = [(size, len(layout.post_groups) ** -0.5) for size in layout.post_groups]
    if layout.has_pre:
        groups.append((layout.change_size, parameters.change_weight))
    groups += [(size, len(layout.pre_groups) ** -0.5) for size in layout.pre_groups]
    scale, start = np.empty_like(spread), 0
    for size, weight in groups:  # each group weighs the same, whatever its width
        part = spread[start : start + size]
        scale[start : start + size] = weight / size**0.5 / (part + 0.05 * part.mean() + 1e-6)
        start += size
    kept = layout.size - sum(layout.pre_groups)
    post, pre = np.hsplit((x - mean) * scale, [kept])
    # With few buildings, a light ridge would let pre explain everything by chance.
    penalty = max(parameters.pre_ridge * len(x), 20)
    from_pre = parameters.pre_share_removed * solve_ridge(pre.T @ pre, pre.T @ post, penalty)
    normalised = Embedding(mean, scale, from_pre, None, None)._normalised(x)
    centre = normalised.mean(0)
    normalised -= centre
    top = (kept - DIMENSIONS, kept - 1)
    with one_thread_each():  # scipy brings a BLAS of its own
        variances, axes = scipy.linalg.eigh(normalised.T @ normalised / len(x), subset_by_index=top)
    axes = (axes / np.sqrt(variances + parameters.whitening_floor))[:, ::-1]
    return Embedding(mean, scale, from_pre, centre, np.ascontiguousarray(axes, np.float32))
