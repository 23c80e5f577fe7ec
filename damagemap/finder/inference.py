"""A trained FinderNetwork without torch, whose import takes seconds.

The reductions and the lateral layers are both linear, so here they are one product.
"""

from typing import Any

import cv2
import numpy as np

from damagemap.encoding import onnx_format
from damagemap.encoding.encoder import Encoder
from damagemap.finder.maps import DILATIONS, REDUCED, date_maps, doubled
from damagemap.model import Finder
from tiles.grid import Array


class TrainedFinder:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._upper_layers = onnx_format.open_session(_upper_graph(finder.network), threads=1)

    def both_answers(self, encoder: Encoder, dates: list[Array]) -> Array:
        """As FinderNetwork's, from one image of each date."""
        by_date = date_maps(encoder, [image[None] for image in dates])
        sums: list[Array] = []
        for stage in reversed(range(len(REDUCED))):
            first, *second = (
                self._lateral(d, stage, maps[stage]) for d, maps in enumerate(by_date)
            )
            first += self._finder.network[f"lateral.{stage}.bias"]
            here = [*(first + doubled(half, first) for half in second), first]
            for finer, coarser in zip(here, sums, strict=False):
                finer[0] += cv2.resize(coarser[0], None, fx=2, fy=2)
            sums = here
        answers = [np.hstack(self._upper_layers.run(None, {"sum": x})) for x in sums]
        return np.concatenate([answers[0], answers[-1]])

    def _lateral(self, date: int, stage: int, maps: Array) -> Array:
        axes, centre = (self._finder.reductions[f"{date}.{stage}.{k}"] for k in ("axes", "centre"))
        channels = slice(date * REDUCED[stage], (date + 1) * REDUCED[stage])
        weight = self._finder.network[f"lateral.{stage}.weight"][:, channels, 0, 0].T
        product: Array = maps.reshape(-1, len(axes)) @ (axes @ weight)
        product -= centre @ weight
        return product.reshape(*maps.shape[:3], -1)


def _upper_graph(network: dict[str, Array]) -> bytes:
    def conv(layer: str, x: str, **shape: Any) -> bytes:
        return onnx_format.node("Conv", [x, f"{layer}.weight", f"{layer}.bias"], layer, **shape)

    nodes = [
        onnx_format.node("Transpose", ["sum"], "planes", perm=[0, 3, 1, 2]),
        onnx_format.node("Relu", ["planes"], "x0"),
        conv("roof", "x0"),
    ]
    for i, dilation in enumerate(DILATIONS):
        nodes += [
            conv(f"context.{i}", f"x{i}", pads=[dilation] * 4, dilations=[dilation] * 2),
            onnx_format.node("Relu", [f"context.{i}"], f"gain{i}"),
            onnx_format.node("Add", [f"x{i}", f"gain{i}"], f"x{i + 1}"),
        ]
    return onnx_format.model(
        [*nodes, conv("centre", f"x{len(DILATIONS)}")],
        [onnx_format.constant(n, v) for n, v in network.items() if not n.startswith("lateral")],
        onnx_format.port("sum", np.float32, [1, "h", "w", network["roof.weight"].shape[1]]),
        [onnx_format.port(name, np.float32) for name in ("centre", "roof")],
    )
