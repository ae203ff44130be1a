"""Writes an archive of tiny models for mistakes that other runtimes have shipped, and of
models that must be refused. The tests state the inputs and the right results themselves.

    python scripts/tflite_faults.py tests/fixtures/faults.npz
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from tflite_builder import ModelBuilder

SAME, VALID = 0, 1
MODELS: dict[str, ModelBuilder] = {}


def node(
    name: str,
    operator: str,
    shapes: tuple[Sequence[int], Sequence[int]],
    constants: Sequence[Any] = (),
    options: str = "",
    **fields: Any,
) -> ModelBuilder:
    """An int8 model of one node, with all scales one. A constant of `None` is left out."""
    model = MODELS[name] = ModelBuilder()
    inputs = [model.add_input(shapes[0], 1, 0)]
    for data in constants:
        is_int8 = data is not None and data.dtype == np.int8
        inputs.append(-1 if data is None else model.add_constant(data, 1 if is_int8 else None))
    output = model.add_tensor(shapes[1], 1, 0)
    model.outputs.append(model.add_operator(operator, inputs, output, options, **fields))
    return model


def int8(values: Any) -> Any:
    return np.array(values, np.int8)


def int32(values: Any) -> Any:
    return np.array(values, np.int32)


def quantize(tensor: Any, scales: Sequence[float], zero_point: int = 0) -> None:
    tensor.quantization.scale, tensor.quantization.zeroPoint = scales, [zero_point] * len(scales)


def dense(name: str, weights: Any) -> ModelBuilder:
    shapes = [1, len(weights[0])], [1, len(weights)]
    return node(name, "FULLY_CONNECTED", shapes, [int8(weights), None], "FullyConnectedOptions")


def known_faults() -> None:
    quantize(dense("rounds_twice", [[1]]).tensors[-1], [4])
    quantize(dense("per_channel", [[2], [2]]).tensors[1], [1, 0.5])
    dense("tails", [[1] * 9, [1, -1] * 4 + [1]])
    dense("absent_bias", [[3, 4]])
    blocks = [int32([2, 1]), int32([[1, 1], [0, 0]])]
    for tensor in node("pads", "SPACE_TO_BATCH_ND", ([1, 2, 1, 1], [2, 2, 1, 1]), blocks).tensors[
        ::3
    ]:
        quantize(tensor, [1], -7)
    softmax = node("long_softmax", "SOFTMAX", ([1024], [1024]), [], "SoftmaxOptions", beta=1)
    quantize(softmax.tensors[-1], [1 / 256], -128)
    shapes, ones = ([1, 4, 3, 1], [1, 2, 2, 1]), [int8(np.ones([1, 3, 3, 1]))]
    node("trailing", "CONV_2D", shapes, ones, "Conv2DOptions", padding=SAME, strideH=2, strideW=2)
    shapes, taps = ([1, 1, 2, 1], [1, 1, 4, 1]), int8([1, 2, 3, 4]).reshape(1, 1, 4, 1)
    fields = {"padding": SAME, "strideH": 1, "strideW": 2}
    constants = [taps, int32(shapes[1])]
    model = node(
        "transposed", "TRANSPOSE_CONV", shapes, constants, "TransposeConvOptions", **fields
    )
    model.operators[0].inputs.reverse()
    shapes, filters = ([1, 3, 3, 2], [1, 1, 1, 4]), [int8(np.tile([1, 2, 3, 4], [1, 3, 3, 1]))]
    fields = {"padding": VALID, "strideH": 1, "strideW": 1, "depthMultiplier": 2}
    node("multiplier", "DEPTHWISE_CONV_2D", shapes, filters, "DepthwiseConv2DOptions", **fields)
    node("broadcast", "SUB", ([1, 2], [1, 2]), [int8([1])], "SubOptions")
    # TensorFlow Lite Micro counts the zero point once too often in these.
    quantize(node("cumsum", "CUMSUM", ([3], [3]), [int32(0)], "CumsumOptions").tensors[0], [1], 5)
    for tensor in node("add_n", "ADD_N", ([3], [3]), [int8([5, 6, 7])]).tensors[:2]:
        quantize(tensor, [1], 5)


def unusual_models() -> None:
    vectors = [4], [4]
    model = node("unsupported", "Twice", vectors)
    model.operators[0].customOptions = [2]
    for name in ["UNIQUE", "UNIQUE", "ATAN2"]:
        model.add_operator(name, [0], model.add_tensor([4], 1, 0))
    node("custom", "Times", vectors).operators[0].customOptions = [3]
    node("misdeclared", "RELU", ([4], [5]))
    model = node("recursive", "IF", vectors, [np.array(True)], "IfOptions")
    model.operators[0].inputs.reverse()

    shapes, ones = ([1, 1, 1, 1], [1, 1, 1, 1]), [int8(np.ones([1, 3, 3, 1]))]
    for name, stride in [("open", 1), ("open_strided", 2)]:
        fields = {"padding": SAME, "strideH": stride, "strideW": stride}
        for tensor in node(name, "CONV_2D", shapes, ones, "Conv2DOptions", **fields).tensors[::2]:
            tensor.shapeSignature = [-1, -1, -1, 1]


if __name__ == "__main__":
    known_faults()
    unusual_models()
    files: dict[str, Any] = {
        f"{name}/model": np.frombuffer(model.finish(), np.uint8) for name, model in MODELS.items()
    }
    np.savez_compressed(sys.argv[1], **files)
