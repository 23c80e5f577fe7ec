"""AdamW on torch's own kernel. `torch.optim` would first import the compiler, which takes
seconds.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.01) -> None:
        self._parameters = list(parameters)
        self._weight_decay = weight_decay
        self._moments = [[torch.zeros_like(p) for p in self._parameters] for _ in range(2)]
        self._steps = [torch.zeros((), device=p.device) for p in self._parameters]

    def step(self, rate: float, momentum: float = 0.9) -> None:
        """Follow the gradients, and clear them."""
        used = [i for i, parameter in enumerate(self._parameters) if parameter.grad is not None]
        parameters, means, squares, steps = (
            [each[i] for i in used] for each in (self._parameters, *self._moments, self._steps)
        )
        gradients: Any = [parameter.grad for parameter in parameters]
        with torch.no_grad():
            adamw(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=momentum,
                beta2=0.999,
                lr=rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
        for parameter in parameters:
            parameter.grad = None


def cosine(progress: float) -> float:
    """From 1 down to 0, as `progress` runs from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2
