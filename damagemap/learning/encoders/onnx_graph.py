"""Small ONNX graphs, built from arrays and opened in ONNX Runtime."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiles.grid import Array

IR_VERSION = 8
OPSETS = {"": 13, "com.microsoft": 1}


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


class Port(NamedTuple):
    """A graph's input, output or constant."""

    name: str
    dtype: str
    shape: Sequence[Any] | None = None  # a side given by name may vary


class OnnxGraph:
    """Collects nodes and constants. Each method that adds one returns its tensor's name."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._constants: dict[str, Array] = {}

    def node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self._nodes.append(Node(operator, inputs, output, attributes))
        return output

    def constant(self, values: Any, dtype: type) -> str:
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.array(values, dtype, order="C")
        return name

    def open(self, source: Port, outputs: list[Port], threads: int) -> Any:
        """Return an ONNX Runtime session for the graph."""
        import onnxruntime  # like onnx, only where a network runs: they take a second

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(v) for v in self._constants.values()]
        options.add_external_initializers(list(self._constants), values)
        onnxruntime.disable_telemetry_events()
        constants = [Port(name, v.dtype.name, v.shape) for name, v in self._constants.items()]
        structure = _structure(self._nodes, constants, source, outputs)
        return onnxruntime.InferenceSession(structure, options, ["CPUExecutionProvider"])


def _structure(
    nodes: list[Node], constants: list[Port], source: Port, outputs: list[Port]
) -> bytes:
    """Serialise the graph without its constants, which are handed to the runtime directly."""
    from onnx import TensorProto, helper

    def kind(port: Port) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))

    def value(port: Port) -> Any:
        return helper.make_tensor_value_info(port.name, kind(port), port.shape)

    def external(port: Port) -> Any:
        tensor = TensorProto(name=port.name, data_type=kind(port), dims=port.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="given")
        return tensor

    graph = helper.make_graph(
        [helper.make_node(n.operator, n.inputs, [n.output], **n.attributes) for n in nodes],
        "graph",
        [value(source)],
        [value(port) for port in outputs],
        [external(port) for port in constants],
    )
    opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    return bytes(model.SerializeToString())
