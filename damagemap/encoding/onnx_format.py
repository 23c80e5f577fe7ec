"""Write a graph as ONNX messages, and open it. The numbers are onnx.proto's fields.

The onnx package would write the same, but its import takes over a second.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from tiles.grid import Array

IR_VERSION = 8
OPSETS = {"": 13, "com.microsoft": 1}
ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}
INTEGER_LIST = 7


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, *values: int | str | bytes) -> bytes:
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def node(
    operator: str, inputs: Sequence[str], output: str, domain: str = "", **attributes: Any
) -> bytes:
    """Each attribute is a list of integers."""
    listed = (
        _field(1, name) + _field(8, *values) + _field(20, INTEGER_LIST)
        for name, values in attributes.items()
    )
    names = _field(1, *inputs) + _field(2, output) + _field(4, operator)
    return names + _field(5, *listed) + _field(7, domain)


def constant(name: str, values: Array) -> bytes:
    described = _field(1, *values.shape) + _field(2, ELEMENT_TYPES[values.dtype.name])
    return described + _field(8, name) + _field(9, values.tobytes())


def port(name: str, dtype: type, shape: Sequence[int | str] = ()) -> bytes:
    """An input or output. A side given by name may vary."""
    tensor = _field(1, ELEMENT_TYPES[np.dtype(dtype).name])
    if shape:
        sides = (_field(1 if isinstance(side, int) else 2, side) for side in shape)
        tensor += _field(2, _field(1, *sides))
    return _field(1, name) + _field(2, _field(1, tensor))


def model(
    nodes: Sequence[bytes], constants: Sequence[bytes], source: bytes, outputs: Sequence[bytes]
) -> bytes:
    graph = _field(1, *nodes) + _field(2, "graph") + _field(5, *constants)
    graph += _field(11, source) + _field(12, *outputs)
    opsets = (_field(1, domain) + _field(2, version) for domain, version in OPSETS.items())
    return _field(1, IR_VERSION) + _field(7, graph) + _field(8, *opsets)


def open_session(graph: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
