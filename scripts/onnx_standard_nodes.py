"""Random nodes of the default domain, with the mixes of attributes that ONNX's tests lack."""

from typing import Any

import numpy as np
from onnx_draws import Dequantized, Draw, Node, family


def windows(draw: Draw, size: list[int], dilates: bool) -> dict[str, Any]:
    rank = len(size)
    attributes: dict[str, Any] = {"strides": draw.integers(1, 3, rank), "kernel_shape": size}
    if draw.integer(0, 3) == 0:
        return attributes | {"auto_pad": draw.one_of("SAME_UPPER", "SAME_LOWER")}
    attributes["dilations"] = draw.integers(1, 1 + dilates, rank)
    return attributes | {"pads": [draw.integer(0, taps - 1) for taps in size * 2]}


@family
def convolution(draw: Draw) -> Node:
    rank, groups = draw.integer(1, 3), draw.integer(1, 2)
    size, x = draw.integers(3, 4, rank), draw.floats(2, 2 * groups, *draw.integers(7, 9, rank))
    attributes: dict[str, Any] = windows(draw, size, True) | {"group": groups}
    bias = draw.maybe(draw.floats(3 * groups))
    if draw.integer(0, 1):
        return Node("Conv", [x, draw.floats(3 * groups, 2, *size), bias], attributes)
    attributes["output_padding"] = [draw.integer(0, step - 1) for step in attributes["strides"]]
    return Node("ConvTranspose", [x, draw.floats(2 * groups, 3, *size), bias], attributes)


@family
def pool(draw: Draw) -> Node:
    rank, operator = draw.integer(1, 3), draw.one_of("MaxPool", "AveragePool", "LpPool")
    attributes = windows(draw, draw.integers(3, 4, rank), operator != "AveragePool")
    if "pads" in attributes:
        attributes["ceil_mode"] = draw.integer(0, 1)
    option = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}
    attributes[option[operator]] = draw.integer(0, 1) + (operator == "LpPool")
    outputs = draw.one_of("y", "yi") if operator == "MaxPool" else "y"
    return Node(operator, [draw.floats(2, 3, *draw.integers(7, 10, rank))], attributes, outputs)


@family
def slices(draw: Draw) -> Node:
    bounds = [
        draw.one_of(draw.integer(-7, 7), draw.integer(-3, 3), 2**40, -(2**63)) for _ in "1234"
    ]
    steps = [draw.one_of(1, 1, 2, -1, -3) for _ in "12"]
    lists = (bounds[:2], bounds[2:], [draw.one_of(0, -3), 2], steps)
    return Node("Slice", [draw.floats(*draw.integers(1, 6, 3)), *map(np.array, lists)])


@family
def reshapes(draw: Draw) -> Node:
    x = draw.floats(2, 1, 6)
    return draw.node(
        Node("Reshape", [x, np.array(draw.one_of([0, -1], [-1, 3], [0, 0, 2, -1], [12]))]),
        Node("Expand", [x, np.array(draw.one_of([4, 1], [3, 1, 2, 6], [1]))]),
        Node("Tile", [x, np.array(draw.integers(0, 2, 3))]),
        Node("Squeeze", [x, draw.maybe(np.array([-2]))]),
        Node("Split", [x], {"axis": 2, "num_outputs": 3}, "abc"),
        Node("Flatten", [x], {"axis": draw.integer(-3, 3)}),
    )


@family
def pads(draw: Draw) -> Node:
    mode = draw.one_of("constant", "edge", "reflect", "wrap")
    amounts = np.array(draw.integers(-1 if mode == "constant" else 0, 3, 4))
    return Node(
        "Pad", [draw.floats(2, 5, 6), amounts, draw.floats(), np.array([-1, 1])], {"mode": mode}
    )


@family
def resize(draw: Draw) -> Node:
    mappings = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {
        "mode": draw.one_of("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": draw.one_of(*mappings),
        "nearest_mode": draw.one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    scales = np.array([1, 1, draw.one_of(0.5, 2, 3), draw.one_of(0.75, 1, 1.5, 2)], np.float32)
    targets = draw.one_of([scales], [None, np.array([2, 3, *draw.integers(2, 12, 2)])])
    return Node("Resize", [draw.floats(2, 3, 5, 6), None, *targets], attributes)


@family
def recurrent(draw: Draw) -> Node:
    operator, gates = draw.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, count = draw.one_of(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    attributes = {"hidden_size": 4, "direction": direction, "clip": draw.maybe(1.5)}
    inputs = [
        draw.floats(5, 2, 3),
        draw.floats(count, 4 * gates, 3),
        draw.floats(count, 4 * gates, 4),
    ]
    optional = [draw.floats(count, 8 * gates), draw.whole("i4", 1, 5, 2), draw.floats(count, 2, 4)]
    if operator == "LSTM":
        optional += [draw.floats(count, 2, 4), draw.floats(count, 12)]
        attributes["input_forget"] = draw.integer(0, 1)
    if operator == "GRU":
        attributes["linear_before_reset"] = draw.integer(0, 1)
        if draw.integer(0, 1):
            attributes["activations"] = ["HardSigmoid", "Softsign"] * count
            attributes |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
    outputs = draw.one_of("y", "-") + ("hc" if operator == "LSTM" else "h")
    return Node(operator, inputs + [draw.maybe(array) for array in optional], attributes, outputs)


@family
def einsum(draw: Draw) -> Node:
    sizes = dict(zip("abcde", draw.integers(1, 4, 5), strict=True))
    terms = ["".join(draw.random.permutation(list(sizes))[: draw.integer(1, 3)]) for _ in "123"]
    terms = terms[: draw.integer(1, 3)]
    result = "".join(letter for letter in dict.fromkeys("".join(terms)) if draw.integer(0, 1))
    inputs = [draw.floats(2, *(sizes[letter] for letter in term)) for term in terms]
    equation = ",".join("..." + term for term in terms) + draw.one_of("", f"->{result[::-1]}...")
    return Node("Einsum", inputs, {"equation": equation})


@family
def indexing(draw: Draw) -> Node:
    x, batch = draw.floats(3, 4, 5), draw.integer(0, 1)
    elements, tuples = (
        draw.whole("i8", -4, 3, 2, 6, 3),
        draw.whole("i8", -3, 2, 3, 2, draw.integer(1, 2)),
    )
    updates = draw.floats(3, 2, *x.shape[tuples.shape[-1] :])
    reduction = {"reduction": draw.one_of("add", "mul", "max", "min")}
    return draw.node(
        Node(
            "Gather",
            [x, draw.whole("i4", -3, 2, *draw.one_of((), (2, 2)))],
            {"axis": draw.integer(-3, 2)},
        ),
        Node("GatherElements", [x, elements], {"axis": 1}),
        Node("GatherND", [x, tuples], {"batch_dims": batch}),
        Node("ScatterElements", [x, elements, draw.floats(2, 6, 3)], reduction | {"axis": -2}),
        Node("ScatterND", [x, tuples, updates], reduction),
    )


@family
def selection(draw: Draw) -> Node:
    x = draw.whole("i8", 0, 1, 5, 2, draw.integer(1, 2))
    limits = [np.array([draw.integer(0, 9)]), draw.scales(1) * 8, draw.maybe(draw.floats(1))]
    boxes = [draw.scales(2, 12, 4) * 40, draw.floats(2, 3, 12), *limits]
    return draw.node(
        Node(
            "Unique",
            [x],
            {"axis": draw.maybe(draw.integer(-1, 1)), "sorted": draw.integer(0, 1)},
            "yijc",
        ),
        Node("NonZero", [x]),
        Node("NonMaxSuppression", boxes, {"center_point_box": draw.integer(0, 1)}),
        Node("TopK", [x, np.array([2])], {"axis": 0, "largest": draw.integer(0, 1)}, "yi"),
    )


@family
def sampling(draw: Draw) -> Node:
    x = draw.floats(2, 3, 6, 7)
    if draw.integer(0, 1):
        attributes = {"mode": draw.one_of("linear", "nearest"), "align_corners": draw.integer(0, 1)}
        attributes["padding_mode"] = draw.one_of("zeros", "border", "reflection")
        return Node("GridSample", [x, draw.floats(2, 4, 3, 2)], attributes, opset=20)
    regions = np.sort(draw.floats(4, 2, 2) * 5 + 5, axis=1).reshape(4, 4)
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    attributes |= {"sampling_ratio": draw.integer(0, 2), "mode": draw.one_of("avg", "max")}
    return Node(
        "RoiAlign", [x, regions, draw.whole("i8", 0, 1, 4)], attributes, opset=draw.one_of(13, 16)
    )


@family
def old_opsets(draw: Draw) -> Node:
    x, axis = draw.floats(2, 3, 4, 5), draw.integer(0, 3)
    scales = np.array([1, 1, 2, draw.one_of(1.5, 3)], np.float32)
    node = draw.node(
        Node(draw.one_of("Softmax", "LogSoftmax", "Hardmax"), [x], {"axis": axis}),
        Node("Slice", [x], {"starts": [1], "ends": [draw.one_of(-1, 1000)], "axes": [axis]}),
        Node("Pad", [x], {"pads": draw.integers(0, 2, 8), "value": 1.5}),
        Node("Clip", [x], {"min": draw.maybe(-0.5), "max": 0.25}),
        Node("Upsample", [x, scales], {"mode": draw.one_of("nearest", "linear")}),
        Node("ReduceSum", [x], {"axes": [axis], "keepdims": draw.integer(0, 1)}),
        Node("Split", [x], {"axis": 3, "split": [2, 3]}, "ab"),
        Node("TopK", [x], {"k": 2, "axis": axis}, "yi"),
        Node("Unsqueeze", [x], {"axes": [4, axis]}),
    )
    node.opset = 9
    return node


@family
def integer_products(draw: Draw) -> Node:
    kind = draw.one_of("u1", "i1")
    rows, image = draw.quantized("u1", 2, 3, 9), draw.quantized("u1", 2, 4, 7, 8)
    matrix = [draw.bytes(kind, 9, 5), draw.scales(5), draw.bytes(kind, 5)]
    filters = [draw.bytes(kind, 6, 2, 3, 3), draw.scales(6), draw.bytes(kind) * (kind == "u1")]
    result, attributes = (
        [draw.scales() * 20, draw.bytes("u1")],
        windows(draw, [3, 3], True) | {"group": 2},
    )
    return draw.node(
        Node("MatMulInteger", [rows[0], matrix[0], draw.maybe(rows[2]), draw.maybe(matrix[2])]),
        Node("QLinearMatMul", rows + matrix + result),
        Node("ConvInteger", [image[0], filters[0], image[2], draw.maybe(filters[2])], attributes),
        Node(
            "QLinearConv", [*image, *filters, *result, draw.whole("i4", -999, 999, 6)], attributes
        ),
    )


@family
def dequantized_products(draw: Draw) -> Node:
    def operand(*shape: int) -> Dequantized:
        kind, axis = draw.one_of("u1", "i1"), draw.integer(0, len(shape) - 1)
        each = draw.one_of((), (), (shape[axis],))
        zero_point = draw.maybe(draw.bytes(kind, *each))
        return Dequantized([draw.bytes(kind, *shape), draw.scales(*each), zero_point], axis)

    turns = {"transA": draw.integer(0, 1), "transB": draw.integer(0, 1), "alpha": 0.5}
    filters = [operand(2, 4, 7, 8), operand(4, 4, 3, 3), draw.floats(4)]
    return draw.node(
        Node(
            "MatMul",
            [operand(*draw.one_of((4,), (2, 4, 4))), operand(*draw.one_of((4, 4), (2, 4, 4)))],
        ),
        Node("Gemm", [operand(4, 4), operand(4, 4), draw.floats(4)], turns),
        Node("Conv", filters, windows(draw, [3, 3], True), atol=1e-3),
    )
