"""The losses and risks of NcPU, nSU and nnPU, as pure functions named as in the papers.

Leading dimensions are a batch of independent networks; the last ones are samples.
"""

import torch
from torch import Tensor

ROOT_GUARD = 1e-6


def sncl(cosine: Tensor) -> Tensor:
    """Supervised non-contrastive loss. Its gradient is largest for dissimilar pairs."""
    return 2 * (1 - cosine)


def noisncl(cosine: Tensor) -> Tensor:
    """Noisy-pair robust SNCL. Its gradient is largest for similar, and so cleaner, pairs."""
    return 2 * (1 - cosine).clamp_min(ROOT_GUARD).sqrt()


def alignment_loss(q: Tensor, k: Tensor, same_class: Tensor, *, robust: bool = True) -> Tensor:
    """Pull each online output q toward the target outputs k of its class; both of unit length."""
    cosine = q @ k.transpose(-1, -2)
    pairs = same_class.to(cosine.dtype, copy=True)
    pairs.diagonal(dim1=-2, dim2=-1).zero_()
    others = ((noisncl if robust else sncl)(cosine) * pairs).sum(-1)
    itself = sncl((q * k).sum(-1))
    return ((others + itself) / (pairs.sum(-1) + 1)).mean(-1)


def entropy(log_p: Tensor) -> Tensor:
    """Return the mean entropy of predictions, given their logarithms."""
    return -(log_p.exp() * log_p).sum(-1).mean(-1)


def nnpu_risk(marked: Tensor, unlabelled: Tensor, prior: float) -> Tensor:
    """Kiryo et al.'s non-negative risk of the scores, with the sigmoid loss."""
    as_negative = torch.sigmoid(unlabelled).mean(-1) - prior * torch.sigmoid(marked).mean(-1)
    return prior * torch.sigmoid(-marked).mean(-1) + as_negative.clamp_min(0)


def nsu_risk(similar: Tensor, unlabelled: Tensor, a: float, b: float) -> Tensor:
    """Wu et al.'s unbiased risk of the scores, with the logistic loss and C = B - 1."""
    softplus = torch.nn.functional.softplus
    of_pairs = a * (softplus(-similar) - softplus(similar)).mean(-1)
    return of_pairs + b * softplus(-unlabelled).mean(-1) - (b - 1) * softplus(unlabelled).mean(-1)
