"""Writes random nodes and graphs with control flow as cases, with ONNX Runtime's results.

TENSORPLAN_TEST_EFFORT multiplies their number.
"""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_microsoft_nodes  # noqa: F401
import onnx_standard_nodes  # noqa: F401
import onnxruntime
from onnx import helper, numpy_helper
from onnx_cases import Case, main
from onnx_draws import FAMILIES, Dequantized, Draw, Node

ROUNDS = 40 * int(os.environ.get("TENSORPLAN_TEST_EFFORT", "1"))


def declared(name: str, array: Any, shape: Any) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def with_results(name: str, model: Any, inputs: list[Any], atol: float) -> Case:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    outputs = session.run(
        None, {port.name: inputs[at] for at, port in enumerate(model.graph.input)}
    )
    for port, output in zip(model.graph.output, outputs, strict=True):
        port.CopyFrom(declared(port.name, output, None))
    return Case(name, model, inputs, outputs, atol, 1e-4)


def around(name: str, node: Node, draw: Draw) -> Case:
    """Operands are constants or inputs, and the inputs' sizes are fixed or open."""
    ports: list[Any] = []
    nodes, inputs, constants = [], [], []
    has_constants, opens = draw.integer(0, 2) > 0, draw.integer(0, 2) > 0 and node.may_be_open

    def provide(name: str, operand: Any) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Dequantized):
            parts = [provide(f"{name}_{at}", part) for at, part in enumerate(operand.inputs)]
            nodes.append(helper.make_node("DequantizeLinear", parts, [name], axis=operand.axis))
            return name
        array = np.asarray(operand)
        if ports and has_constants:
            constants.append(numpy_helper.from_array(array, name))
        else:
            may_open = opens and array.ndim > 1
            sizes = [
                f"n{size}" if may_open and draw.integer(0, 1) else size for size in array.shape
            ]
            ports.append(declared(name, array, sizes))
            inputs.append(array)
        return name

    names = [provide(f"input_{at}", operand) for at, operand in enumerate(node.inputs)]
    while not names[-1]:
        names.pop()
    domain, _, operator = node.operator.rpartition(".")
    outputs = [letter.strip("-") for letter in node.outputs]
    results = [helper.make_empty_tensor_value_info(output) for output in outputs if output]
    nodes.append(helper.make_node(operator, names, outputs, domain=domain, **node.attributes))
    opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, name, ports, results, constants)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return with_results(f"{name}_{operator}", model, inputs, node.atol)


def cases() -> Iterator[Case]:
    onnxruntime.set_default_logger_severity(3)
    for family in FAMILIES:
        for seed in range(ROUNDS):
            draw = Draw([zlib.crc32(family.__name__.encode()), seed])
            yield around(f"{family.__name__}_{seed}", family(draw), draw)

    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    for text in Path(__file__).with_name("onnx_control_flow.txt").read_text().split("\n\n")[1:]:
        for seed in range(ROUNDS // 8):
            model = onnx.parser.parse_model(header + text)
            yield with_results(
                f"{model.graph.name}_{seed}", model, [Draw([seed]).floats(3, 4)], 1e-4
            )


if __name__ == "__main__":
    main(__doc__, cases)
