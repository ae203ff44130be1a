"""Random nodes of the operators that work on each element, or along lines."""

from typing import Any

import numpy as np
from tflite_draw import BOOL, FLOAT, INT8, INT16, INT32, REAL, UINT8, Draw, camel, draws
from tflite_oracles import run_litert, run_optimized


@draws("CEIL COS FLOOR NEG ROUND SIGN SIN SQUARE", [FLOAT])
@draws("ELU HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1", [FLOAT, INT8])
@draws("ABS RELU", [FLOAT, INT8, INT16])
@draws("EXP LOG SQRT", [FLOAT, INT8])
@draws("RSQRT", [FLOAT, INT8, INT16])
@draws("LOGICAL_NOT", [BOOL])
def function(draw: Draw, name: str) -> None:
    shape = [draw.size**3]
    source = draw.input(shape, is_positive=name in ("LOG", "SQRT", "RSQRT"))
    draw.op(name, [source], draw.tensor(shape))


@draws("RELU6", [FLOAT, INT8, INT16])
def relu6(draw: Draw, name: str) -> None:
    shape = [draw.size**3]
    source = draw.feed(draw.tensor(shape, 12.0), lambda: 2 * draw.values(shape))
    output = draw.like(source, shape)
    if draw.kind == INT8 and draw.flag():
        # TensorFlow Lite Micro ignores the output's quantisation.
        output, draw.oracle = draw.tensor(shape, 6.0), run_litert
    draw.op(name, [source], output)


@draws("LOGISTIC TANH", REAL)
def curve(draw: Draw, name: str) -> None:
    shape = [draw.size**3]
    source = draw.input(shape)
    if draw.is_quantized:
        exact = draw.choice([2.0**-12, 2.0**-11, 8 / 32767]) if draw.kind == INT16 else 1 / 16
        scale = exact * (1 if draw.flag() else draw.random.uniform(0.1, 4))
        draw.tensors[source].quantization.scale = [scale]
    draw.op(name, [source], draw.fixed(shape, (1 / 128, 0) if name == "TANH" else (1 / 256, -128)))


@draws("GELU", [FLOAT, INT8])
@draws("LEAKY_RELU", REAL)
def parametric(draw: Draw, name: str) -> None:
    shape = [draw.size**3]
    fields = {"approximate": draw.flag()} if name == "GELU" else {"alpha": draw.random.random()}
    draw.op(name, [draw.input(shape)], draw.tensor(shape), camel(name), **fields)


@draws("PRELU", REAL)
def prelu(draw: Draw, name: str) -> None:
    shape = draw.sizes(4)
    slopes = [size if draw.flag() else 1 for size in shape[1:]]
    dtype = INT8 if draw.kind == INT16 else draw.kind
    slope = draw.feed(draw.tensor(slopes, 1.0, dtype), lambda: draw.values(slopes, dtype))
    draw.op(name, [draw.input(shape), slope], draw.tensor(shape))


def broadcasting(draw: Draw) -> tuple[list[int], list[int], list[int]]:
    """The shapes of two operands, and of their result."""
    shape = draw.sizes(least=2)
    left, right = (
        shape if draw.flag() else [size if draw.flag() else 1 for size in shape[cut:]]
        for cut in (0, draw.between(0, len(shape) - 1))
    )
    left, right = (left, right) if draw.flag() else (right, left)
    return left, right, list(np.broadcast_shapes(left, right))


@draws("ADD MUL SUB", [*REAL, INT32])
@draws("DIV", [FLOAT, INT8, INT32])
@draws("SQUARED_DIFFERENCE", [FLOAT, INT8, INT16, INT32])
@draws("FLOOR_DIV FLOOR_MOD POW", [FLOAT, INT32])
@draws("BITWISE_XOR RIGHT_SHIFT", [INT32])
@draws("LOGICAL_AND LOGICAL_OR", [BOOL])
@draws("ATAN2", [FLOAT])
def arithmetic(draw: Draw, name: str) -> None:
    left, right, shape = broadcasting(draw)
    if name == "ATAN2":
        left = right = shape
    inputs = [
        draw.input(left, is_positive=name == "POW"),
        draw.input(right, is_positive=name.endswith(("DIV", "MOD", "SHIFT", "POW"))),
    ]
    if name == "POW" and draw.kind == INT32:
        draw.sources[1] = lambda: draw.values(right, least=0) % 6
    if name == "DIV" and draw.kind == INT8:
        # Larger divisors overflow a shift in TensorFlow Lite Micro.
        draw.sources[1] = lambda: draw.values(right) % 30 + draw.zero_point(inputs[1]) + 1
    fields: dict[str, Any] = {"fusedActivationFunction": draw.between(0, 3)}
    fields |= {"potScaleInt16": False} if name in ("ADD", "SUB") else {}
    options = camel(name) if len(name) == 3 and name != "POW" else ""
    reach = 30.0 if name == "SQUARED_DIFFERENCE" else 6.0
    draw.op(name, inputs, draw.tensor(shape, reach), options, **fields)


@draws("MAXIMUM MINIMUM", [*REAL, INT32])
def extreme(draw: Draw, name: str) -> None:
    left, right, shape = broadcasting(draw)
    first = draw.input(left)
    draw.op(name, [first, draw.input(right, first)], draw.like(first, shape))


@draws("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", [FLOAT, INT8, INT32])
def comparison(draw: Draw, name: str) -> None:
    left, right, shape = broadcasting(draw)
    draw.op(name, [draw.input(left), draw.input(right)], draw.plain(shape, BOOL))


@draws("SELECT SELECT_V2", [FLOAT, INT8, INT16])
def select(draw: Draw, name: str) -> None:
    left, right, shape = broadcasting(draw)
    mask = left
    if name == "SELECT":
        left, right, mask = shape, shape, shape[:1] if draw.flag() else shape
    condition, first = draw.plain_input(mask, BOOL), draw.input(right)
    draw.op(name, [condition, first, draw.input(left, first)], draw.like(first, shape))


@draws("ADD_N", [FLOAT, INT8, INT32])
def add_n(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    first = draw.symmetric_input(shape)
    others = [draw.input(shape, first) for _ in range(draw.between(1, 3))]
    draw.op(name, [first, *others], draw.tensor(shape, 10.0))


@draws("QUANTIZE", REAL)
def quantize(draw: Draw, name: str) -> None:
    shape = [draw.size**3]
    source = draw.input(shape)
    targets = {FLOAT: [INT8, INT16], INT8: [INT8, INT16, UINT8], INT16: [INT8, INT16]}
    for target in targets.get(draw.kind, [INT8]):
        draw.op(name, [source], draw.tensor(shape, dtype=target))
    if draw.kind in (INT8, INT16):
        wide = draw.op(name, [source], draw.add_tensor(shape, draw.scale(source) / 37, 0, INT32))
        draw.op(name, [wide], draw.tensor(shape, dtype=draw.kind))


@draws("DEQUANTIZE", [INT8, INT16, UINT8])
@draws("CAST", [*REAL, INT32, BOOL])
def convert(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    draw.op(name, [draw.input(shape)], draw.plain(shape, INT32 if draw.kind == FLOAT else FLOAT))


@draws("FAKE_QUANT", [FLOAT])
def fake_quantize(draw: Draw, name: str) -> None:
    shape, (low, high) = draw.sizes(), draw.random.uniform(0, 3, 2)
    fields = {"min": -low, "max": high, "numBits": draw.between(2, 8)}
    draw.op(name, [draw.input(shape)], draw.tensor(shape), "FakeQuant", **fields)


@draws("MEAN SUM REDUCE_MAX REDUCE_MIN", [*REAL, INT32])
@draws("REDUCE_PROD", [FLOAT, INT32])
@draws("REDUCE_ALL REDUCE_ANY", [BOOL])
def reduce(draw: Draw, name: str) -> None:
    shape, keeps = draw.sizes(), draw.flag()
    shape = [min(size, 2) for size in shape] if name == "REDUCE_PROD" else shape
    axes = [draw.axis(len(shape)) for _ in range(draw.between(1, len(shape)))]
    distinct = tuple({axis % len(shape) for axis in axes})
    source, result = draw.input(shape), np.zeros(shape).sum(distinct, keepdims=keeps).shape
    output = draw.tensor(result, 20.0 if name == "SUM" else 2.0)
    output = draw.like(source, result) if name.startswith("REDUCE") else output
    draw.op(name, [source, draw.integers(axes)], output, "Reducer", keepDims=keeps)


@draws("ARG_MAX ARG_MIN", [FLOAT, INT8, UINT8, INT32])
def index_of_extreme(draw: Draw, name: str) -> None:
    shape = draw.sizes(draw.between(2, 4))
    axis = draw.axis(len(shape))
    output = draw.plain(np.zeros(shape).sum(axis).shape, INT32)
    draw.op(name, [draw.input(shape), draw.integers([axis])], output, camel(name), outputType=2)


@draws("CUMSUM", [FLOAT, INT8, INT32])
def running_sum(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    inputs = [draw.symmetric_input(shape), draw.integers(draw.axis(len(shape)))]
    fields = {"exclusive": draw.flag(), "reverse": draw.flag()}
    draw.op(name, inputs, draw.tensor(shape, 12.0), "Cumsum", **fields)


@draws("TOPK_V2", [FLOAT, INT8])
def greatest(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    source, result = draw.input(shape), [*shape[:-1], draw.between(1, shape[-1])]
    outputs = [draw.like(source, result), draw.plain(result, INT32)]
    draw.op(name, [source, draw.integers(result[-1])], outputs)


@draws("SOFTMAX", REAL)
@draws("LOG_SOFTMAX L2_NORMALIZATION", [FLOAT, INT8, UINT8])
def normalize(draw: Draw, name: str) -> None:
    shape = [*draw.sizes(draw.between(1, 2)), draw.between(1, draw.size**2)]
    source = draw.input(shape)
    if draw.is_quantized:
        draw.tensors[source].quantization.scale *= np.float32(2 ** draw.random.uniform(-3, 3))
    if name == "SOFTMAX":
        output, beta = draw.fixed(shape, (1 / 256, -128)), draw.choice([1.0, 0.3, 2.5])
        draw.op(name, [source], output, "Softmax", beta=beta)
    elif name == "LOG_SOFTMAX":
        draw.op(name, [source], draw.fixed(shape, (1 / 16, 127)))
    else:
        draw.op(name, [source], draw.fixed(shape, (1 / 128, 0)), "L2Norm")


@draws("LOCAL_RESPONSE_NORMALIZATION", [FLOAT])
def local_response(draw: Draw, name: str) -> None:
    shape, (bias, alpha, beta) = draw.sizes(4), draw.random.uniform(0.1, 1, 3)
    fields = {"radius": draw.between(0, 3), "bias": bias, "alpha": alpha, "beta": beta}
    # The reference kernel leaves out the last channel of each window.
    draw.oracle = run_optimized
    draw.op(name, [draw.input(shape)], draw.tensor(shape), camel(name), **fields)


@draws("RFFT2D COMPLEX_ABS IMAG REAL", [FLOAT])
def spectrum(draw: Draw, name: str) -> None:
    shape, lengths = draw.sizes(3), [2 ** draw.between(0, 2), 2 ** draw.between(1, 3)]
    result = [shape[0], lengths[0], lengths[1] // 2 + 1]
    inputs = [draw.input(shape), draw.integers(lengths)]
    numbers = draw.add_operator("RFFT2D", inputs, draw.plain(result, "complex64"))
    for part in ["REAL", "IMAG"] if name == "RFFT2D" else [name]:
        draw.op(part, [numbers], draw.tensor(result))


@draws("BUCKETIZE", [FLOAT, INT32])
def bucketize(draw: Draw, name: str) -> None:
    shape, bounds = draw.sizes(), sorted(draw.values([3], FLOAT).round())
    draw.op(name, [draw.input(shape)], draw.plain(shape, INT32), "Bucketize", boundaries=bounds)
