"""NcPU's labels for unlabelled samples: prototypes, phantom targets and PhantomGate.

Class 0 is intact and class 1 is damaged. The first dimension counts independent networks.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

MOMENTUM = 0.99
GATE_CAP = 0.8


class Prototypes(nn.Module):
    """One unit vector per class, following the embeddings given to that class."""

    def __init__(self, members: int, size: int) -> None:
        super().__init__()
        self.vectors: Tensor = nn.Buffer(torch.zeros(members, 2, size))

    def update(self, q: Tensor, classes: Tensor) -> None:
        """Move each prototype toward this batch's embeddings of its class."""
        chosen = one_hot(classes, 2).to(q.dtype)
        counts = chosen.sum(1).unsqueeze(-1)
        means = chosen.transpose(1, 2) @ q / counts.clamp_min(1)
        kept = MOMENTUM**counts  # one EMA step per sample, taken at once
        self.vectors = normalize(kept * self.vectors + (1 - kept) * means, dim=-1)

    def nearest(self, q: Tensor) -> Tensor:
        return (q @ self.vectors.transpose(1, 2)).argmax(-1)


class PhantomTargets(nn.Module):
    """Each unlabelled sample's soft target, stored as its damaged share; at first 0."""

    def __init__(self, members: int, samples: int, momentum: float) -> None:
        super().__init__()
        self.damaged: Tensor = nn.Buffer(torch.zeros(members, samples))
        self.momentum = momentum

    def of(self, rows: Tensor) -> Tensor:
        return self.damaged.gather(1, rows)

    def move(self, rows: Tensor, classes: Tensor) -> None:
        """Move these rows' targets one step toward their nearest prototypes' classes."""
        moved = self.momentum * self.of(rows) + (1 - self.momentum) * classes
        self.damaged.scatter_(1, rows, moved)


class PhantomGate(nn.Module):
    """A self-adaptive threshold above which a sample counts as intact, for one step only."""

    def __init__(self, members: int) -> None:
        super().__init__()
        self.overall: Tensor = nn.Buffer(torch.full((members,), 0.5))
        self.class_means: Tensor = nn.Buffer(torch.full((members, 2), 0.5))

    def update(self, p: Tensor) -> None:
        """Follow the classifier's mean confidence, overall and for each class."""
        confidence = p.amax(-1).mean(-1)
        self.overall = torch.lerp(confidence, self.overall, MOMENTUM).clamp_max(GATE_CAP)
        self.class_means = torch.lerp(p.mean(1), self.class_means, MOMENTUM)

    def threshold(self) -> Tensor:
        return self.overall * self.class_means[:, 0] / self.class_means.amax(-1)

    def reset_sure(self, p: Tensor, damaged: Tensor) -> Tensor:
        """Return the targets, with 0 where the classifier is sure that a sample is intact."""
        return torch.where(p[..., 0] >= self.threshold().unsqueeze(-1), 0.0, damaged)
