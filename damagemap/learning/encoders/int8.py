"""The backbone in 8-bit integers on ONNX Runtime: several times float's speed on a CPU.

The graph is written straight from the weights, so `predict` does not wait for torch's import.
"""

from typing import Any

import cv2
import numpy as np

from damagemap.learning.encoders.onnx_graph import OnnxGraph, Port
from damagemap.learning.encoders.spec import (
    PIXEL_MEAN,
    PIXEL_STD,
    Backbone,
    Recipe,
    batch_part,
    batch_size,
)
from tiles.grid import Array

BATCH_PIXELS = 2**17
LEAST_AGREEMENT = 0.97
BATCH_NORM_EPSILON = 1e-5
_NORMALISED = ((np.arange(256)[:, None] / 255 - PIXEL_MEAN) / PIXEL_STD).astype(np.float32)[None]

Ranges = dict[str, tuple[float, float]]


class _ResNetGraph(OnnxGraph):
    """A ResNet to stage 3: in float without `ranges`, else in int8."""

    def __init__(self, backbone: Backbone, ranges: Ranges | None, weight_limit: int = 127) -> None:
        super().__init__()
        self._spec, self._weights = backbone.spec, backbone.weights
        self._ranges, self._weight_limit = ranges, weight_limit
        self.measured: list[str] = []
        x = self.node("Transpose", ["images"], "input", perm=[0, 3, 1, 2])
        x = self._conv(x, "conv1", "bn1", stride=2, relu=True)
        x = self.node("MaxPool", [x], "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        self.measured.append(x)
        self.stages = [x]
        for stage, blocks in enumerate(self._spec.blocks, 1):
            for index in range(blocks):
                x = self._block(x, f"layer{stage}.{index}", 2 if stage > 1 and not index else 1)
            self.stages.append(x)

    def step_and_zero(self, tensor: str) -> tuple[float, int]:
        """Return the size of one level of a quantised tensor, and the level of 0."""
        ranges = (self._ranges or {}) | {
            "input": (float(_NORMALISED.min()), float(_NORMALISED.max()))
        }
        low, high = ranges["conv1" if tensor == "pool" else tensor]
        step = max(high - min(low, 0), 1e-6) / 255
        return step, round(-min(low, 0) / step)

    def session(self, tensors: list[str], threads: int) -> Any:
        """Open the graph, with these tensors as its outputs, channels last."""
        kind = "uint8" if self._ranges else "float32"
        outputs = [self.node("Transpose", [t], f"{t}.out", perm=[0, 2, 3, 1]) for t in tensors]
        source = Port("images", kind, ["n", "h", "w", 12])
        return self.open(source, [Port(name, kind) for name in outputs], threads)

    def _scale_of(self, tensor: str) -> list[str]:
        step, zero = self.step_and_zero(tensor)
        return [self.constant(step, np.float32), self.constant(zero, np.uint8)]

    def _float(
        self, operator: str, inputs: list[str], name: str, *, relu: bool, **attributes: Any
    ) -> str:
        """Add a node in float, whose range is to be measured."""
        self.measured.append(name)
        x = self.node(operator, inputs, f"{name}.linear" if relu else name, **attributes)
        return self.node("Relu", [x], name) if relu else x

    def _conv(self, x: str, name: str, norm: str, *, stride: int, relu: bool) -> str:
        """Add a convolution, with its batch norm folded in."""
        w = self._weights
        gain = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
        kernel = w[f"{name}.weight"] * gain[:, None, None, None]
        bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * gain
        shape = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        if x == "input":  # see _packed
            kernel = np.pad(kernel, ((0, 0), (0, 0), (1, 0), (1, 0))).transpose(0, 2, 3, 1)
            kernel = _packed(kernel).transpose(0, 3, 1, 2)
            shape = {"pads": [2, 2, 1, 1]}
        if not self._ranges:
            inputs = [x, self.constant(kernel, np.float32), self.constant(bias, np.float32)]
            return self._float("Conv", inputs, name, relu=relu, **shape)
        input_step = self.step_and_zero(x)[0]
        step = np.abs(kernel).max((1, 2, 3)) / self._weight_limit
        step = np.maximum(step, np.abs(bias) / input_step / 2**30 + 1e-12)  # the bias is int32
        inputs = [
            x,
            *self._scale_of(x),
            self.constant(np.round(kernel / step[:, None, None, None]), np.int8),
            self.constant(step, np.float32),
            self.constant(np.zeros(len(step)), np.int8),
            *self._scale_of(name),  # a range that starts at 0 is the ReLU
            self.constant(np.round(bias / step / input_step), np.int32),
        ]
        return self.node("QLinearConv", inputs, name, **shape)

    def _block(self, x: str, name: str, stride: int) -> str:
        """Add a residual block."""
        depth = self._spec.convolutions
        y = x
        for i in range(1, depth + 1):
            here = stride if i == depth - 1 else 1
            y = self._conv(y, f"{name}.conv{i}", f"{name}.bn{i}", stride=here, relu=i < depth)
        if f"{name}.downsample.0.weight" in self._weights:
            shortcut = f"{name}.downsample"
            x = self._conv(x, f"{shortcut}.0", f"{shortcut}.1", stride=stride, relu=False)
        if not self._ranges:
            return self._float("Add", [x, y], name, relu=True)
        inputs = [x, *self._scale_of(x), y, *self._scale_of(y), *self._scale_of(name)]
        return self.node("QLinearAdd", inputs, name, domain="com.microsoft")


class Int8Encoder:
    """The Encoder for CPUs."""

    device, precision, batch_pixels, warning = "cpu", "int8", BATCH_PIXELS, ""

    def __init__(self, graph: _ResNetGraph, threads: int) -> None:
        self._session = graph.session(graph.stages, threads)
        self._steps = [np.float32(graph.step_and_zero(stage)[0]) for stage in graph.stages]
        step, zero = graph.step_and_zero("input")
        self._levels = np.clip(np.round(_NORMALISED / step) + zero, 0, 255).astype(np.uint8)

    def maps(self, images: Array) -> list[Array]:
        quantised = _look_up(images, self._levels)
        outputs = self._session.run(None, {"images": quantised})
        return [output * step for output, step in zip(outputs, self._steps, strict=True)]

    def run(self, recipe: Recipe, batch: Any) -> list[Array]:
        count, pixels = batch_size(batch)
        size = max(1, BATCH_PIXELS // pixels)
        outputs = [recipe(self.maps, batch_part(batch, i, size)) for i in range(0, count, size)]
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def _look_up(images: Array, table: Array) -> Array:
    """Normalise 8-bit images by a table for each colour, and pack them."""
    return _packed(cv2.LUT(images.reshape(-1, images.shape[2], 3), table).reshape(images.shape))


def _packed(images: Array) -> Array:
    """Turn each 2×2 square into one pixel of 12 channels. int8 kernels are slow on only three."""
    count, height, width, _ = images.shape
    pairs = np.ascontiguousarray(images).reshape(count, height, width // 2, 6)
    whole = pairs.view(f"V{6 * pairs.itemsize}")  # one item to copy, not six
    return np.concatenate([whole[:, ::2], whole[:, 1::2]], axis=-1).view(images.dtype)


def calibrated_encoder(backbone: Backbone, samples: Array, threads: int) -> Int8Encoder | None:
    """Quantise the backbone by the samples' ranges. None if it then differs from float32."""
    exact = _ResNetGraph(backbone, None)
    outputs = exact.session(exact.measured, threads).run(
        None, {"images": _look_up(samples, _NORMALISED)}
    )
    tensors = dict(zip(exact.measured, outputs, strict=True))
    ranges = {name: (float(values.min()), float(values.max())) for name, values in tensors.items()}
    reference = tensors[exact.stages[-1]].ravel()
    for weight_limit in backbone.weight_limits:
        encoder = Int8Encoder(_ResNetGraph(backbone, ranges, weight_limit), threads)
        result = encoder.maps(samples)[-1].ravel()
        lengths = np.linalg.norm(result) * np.linalg.norm(reference)
        if result @ reference > LEAST_AGREEMENT * lengths:
            return encoder
    return None
