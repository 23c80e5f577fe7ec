"""nnPU (Kiryo et al., NeurIPS 2017), the standard yardstick, on NcPU's network and views."""

import numpy as np

from damagemap.core.parameters import NcPUParameters
from damagemap.core.progress import Progress
from damagemap.learning.learners.interface import Head, Samples
from damagemap.learning.learners.km2 import prior_from_marks
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.learners.nsu import ESTIMATE_DIMENSIONS


class NnPU:
    """The nnPU learner. Without a prior, it estimates one with KM2."""

    def __init__(
        self, *, prior: float | None, steps: int, seed: int, alignment_weight: float = 0
    ) -> None:
        self.prior, self.steps, self.seed = prior, steps, seed
        self.alignment_weight = alignment_weight
        self.prior_: float | None = None

    def fit(self, samples: Samples, progress: Progress) -> Head:
        marks = samples.damaged[:, :ESTIMATE_DIMENSIONS]
        unlabelled = samples.unlabelled[:, :ESTIMATE_DIMENSIONS]
        self.prior_ = self.prior or prior_from_marks(
            marks, unlabelled, 0, np.random.default_rng(self.seed)
        )
        parameters = NcPUParameters(
            self.alignment_weight, entropy_weight=0, disambiguate=False, nnpu_prior=self.prior_
        )
        return NcPU(steps=self.steps, seed=self.seed, parameters=parameters).fit(samples, progress)
