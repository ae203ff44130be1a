"""Random nodes of the operators with weights, windows, state or subgraphs."""

import math
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import ModelBuilder
from tflite_draw import BOOL, FLOAT, HYBRID, INT8, INT16, INT32, REAL, Draw, Shape, camel, draws

SAME, VALID = 0, 1
TANH = 4


def sweep(draw: Draw, lengths: Shape, dilates: bool) -> tuple[list[int], list[int], dict[str, Any]]:
    """The sizes of a window that fits, the lengths of its output, and its options."""
    fields = {"padding": draw.between(SAME, VALID), "fusedActivationFunction": draw.between(0, 3)}
    sizes, outputs = [], []
    for length, axis in zip(lengths, "DHW"[-len(lengths) :], strict=True):
        size, stride, dilation = (
            draw.between(1, 4),
            draw.between(1, 3),
            draw.between(1, 1 + dilates),
        )
        if fields["padding"] == VALID:
            size = min(size, (length - 1) // dilation + 1)
            length -= (size - 1) * dilation
        sizes.append(size)
        outputs.append(math.ceil(length / stride))
        fields[f"stride{axis}"] = stride
        fields |= {f"dilation{axis}Factor": dilation} if dilates else {}
    return sizes, outputs, fields


def optional_bias(draw: Draw, name: str, source: int, weights: int, count: int) -> list[int]:
    """With 16-bit activations, the bias's dtype decides how sums are rounded."""
    if draw.kind in (INT8, INT16) and draw.between(0, 3) == 0:
        return []
    is_narrow = name in ("CONV_2D", "FULLY_CONNECTED") and draw.flag()
    return [draw.bias(source, weights, count, INT32 if is_narrow else "")]


def pack_in_four_bits(draw: Draw, weights: int) -> None:
    tensor = draw.tensors[weights]
    halves = np.append(draw.buffers[tensor.buffer].data >> 4, 0).astype(np.uint8)
    draw.buffers[tensor.buffer].data = halves[:-1:2] | halves[1::2] << 4
    tensor.type = schema.TensorType.INT4
    tensor.quantization.scale = tensor.quantization.scale * 16


def layer_weights(draw: Draw, shape: Shape, axis: int) -> int:
    weights = draw.weights(shape, axis)
    if draw.kind == INT8 and draw.between(0, 3) == 0:
        pack_in_four_bits(draw, weights)
    return weights


@draws("CONV_2D DEPTHWISE_CONV_2D", [*REAL, HYBRID])
@draws("CONV_3D", [FLOAT])
def convolution(draw: Draw, name: str) -> None:
    *lengths, depth, filters = draw.sizes(5 if name == "CONV_3D" else 4)
    sizes, outputs, fields = sweep(draw, lengths, True)
    channels, batch, axis, options = depth, draw.between(1, 2), 0, name.title().replace("_", "")
    if name == "CONV_2D":
        groups = 1 if draw.kind == HYBRID else draw.choice([1, 1, 2])
        channels, filters = depth * groups, filters * groups
        shape = [filters, *sizes, depth]
    elif name == "CONV_3D":
        shape, axis = [*sizes, channels, filters], 4
    else:
        fields["depthMultiplier"] = draw.between(1, 3)
        filters = channels * fields["depthMultiplier"]
        shape, axis = [1, *sizes, filters], 3
    source, weights = draw.input([batch, *lengths, channels]), layer_weights(draw, shape, axis)
    inputs = [source, weights, *optional_bias(draw, name, source, weights, filters)]
    draw.op(name, inputs, draw.tensor([batch, *outputs, filters]), options, **fields)


@draws("TRANSPOSE_CONV", REAL)
@draws("CONV_3D_TRANSPOSE", [FLOAT])
def transposed(draw: Draw, name: str) -> None:
    is_planar = name == "TRANSPOSE_CONV"
    *outputs, channels, filters = draw.sizes(4 if is_planar else 5, least=2)
    (sizes, lengths, fields), batch = sweep(draw, outputs, False), draw.between(1, 2)
    source, shape = draw.input([batch, *lengths, channels]), [batch, *outputs, filters]
    weights = [filters, *sizes, channels] if is_planar else [*sizes, filters, channels]
    inputs = [draw.integers(shape), draw.weights(weights, 0 if is_planar else 3), source]
    inputs += optional_bias(draw, name, source, inputs[1], filters)
    draw.op(name, inputs, draw.tensor(shape), "TransposeConv" if is_planar else "Conv3D", **fields)


@draws("AVERAGE_POOL_2D MAX_POOL_2D", REAL)
@draws("L2_POOL_2D", [FLOAT])
def pool(draw: Draw, name: str) -> None:
    batch, *lengths, channels = shape = draw.sizes(4)
    source, ((height, width), outputs, fields) = draw.input(shape), sweep(draw, lengths, False)
    output = draw.like(source, [batch, *outputs, channels])
    draw.op(name, [source], output, "Pool2D", filterHeight=height, filterWidth=width, **fields)


@draws("FULLY_CONNECTED", [*REAL, HYBRID])
def dense(draw: Draw, name: str) -> None:
    leading, keeps = draw.sizes(draw.between(1, 2)), draw.flag()
    depth, filters = draw.between(1, draw.size**2), draw.between(1, 2 * draw.size)
    source, weights = draw.input([*leading, depth]), layer_weights(draw, [filters, depth], 0)
    if draw.kind == INT16 and draw.between(0, 3) == 0:
        weights = draw.add_constant(draw.values([filters, depth]) // 256, draw.scale(weights))
    inputs = [source, weights, *(optional_bias(draw, name, source, weights, filters) or [-1])]
    output = draw.tensor([*(leading if keeps else [math.prod(leading)]), filters])
    fields = {"keepNumDims": keeps, "fusedActivationFunction": draw.between(0, 3)}
    draw.op(name, inputs, output, camel(name), **fields)


@draws("BATCH_MATMUL", [FLOAT, INT8, INT16])
def product(draw: Draw, name: str) -> None:
    *batch, rows, depth, columns = draw.sizes(draw.between(3, 5))
    swaps = {"adjX": draw.flag(), "adjY": draw.flag()}
    left = [*batch, *[rows, depth][:: -1 if swaps["adjX"] else 1]]
    right = [size if draw.flag() else 1 for size in batch[draw.between(0, len(batch)) :]]
    right += [depth, columns][:: -1 if swaps["adjY"] else 1]
    output = draw.tensor([*batch, rows, columns], 25.0)
    draw.op(name, [draw.input(left), draw.input(right)], output, "BatchMatMul", **swaps)


@draws("DENSIFY", [FLOAT])
def sparse(draw: Draw, name: str) -> None:
    """Rows of compressed blocks, each of one row and `block` columns."""
    (rows, count), block = draw.sizes(2), draw.choice([1, 4])
    is_kept = draw.random.random([rows, count]) < 0.5
    is_kept[0, 0] = True
    weights = draw.add_constant(draw.values([int(is_kept.sum()), block]))
    vectors = [np.cumsum([0, *is_kept.sum(1)]), np.nonzero(is_kept)[1]]
    bounds, indices = (schema.Uint16VectorT(vector.tolist()) for vector in vectors)
    levels = [schema.DimensionMetadataT(0, size) for size in (rows, count, block)]
    levels[1] = schema.DimensionMetadataT(1, 0, 2, bounds, 2, indices)
    draw.tensors[weights].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    draw.tensors[weights].shape = shape = [rows, count * block]
    full = draw.add_operator(name, [weights], draw.tensor(shape))
    draw.op("ADD", [draw.input(shape), full], draw.tensor(shape), "Add")


@draws("SVDF", [FLOAT, INT8])
def svdf(draw: Draw, name: str) -> None:
    (batch, depth, units, memory), rank = draw.sizes(4, least=2), draw.between(1, 2)
    source, filters = draw.input([batch, depth]), units * rank
    features, times = draw.weights([filters, depth]), draw.weights([filters, memory])
    dtype = INT16 if draw.is_quantized and draw.flag() else ""
    if dtype:
        times = draw.add_constant(draw.values([filters, memory], INT16) // 64, 0.001)
    state = draw.state(draw.tensor([batch, filters * memory], dtype=dtype))
    inputs = [source, features, times, draw.bias(state, times, units), state]
    fields = {"rank": rank, "fusedActivationFunction": 1 if draw.is_quantized else draw.flag()}
    draw.op(name, inputs, draw.tensor([batch, units]), "SVDF", **fields)


def sequence_shape(draw: Draw, name: str) -> tuple[list[int], int, dict[str, Any]]:
    """The leading sizes of a recurrent layer's input, the batch, and the options for them."""
    steps, batch = draw.between(1, draw.size), draw.between(1, 2)
    if "SEQUENCE" not in name:
        return [batch], batch, {}
    is_time_major = draw.flag()
    return [steps, batch] if is_time_major else [batch, steps], batch, {"timeMajor": is_time_major}


@draws("RNN UNIDIRECTIONAL_SEQUENCE_RNN", [FLOAT, HYBRID])
def simple_recurrent(draw: Draw, name: str) -> None:
    (leading, batch, fields), (depth, units) = sequence_shape(draw, name), draw.sizes(2)
    inputs = [draw.input([*leading, depth]), draw.weights([units, depth])]
    inputs += [draw.weights([units, units]), draw.bias(inputs[0], inputs[1], units)]
    inputs.append(draw.state(draw.tensor([batch, units])))
    fields["fusedActivationFunction"] = draw.choice([1, TANH])
    options = "RNN" if name == "RNN" else "SequenceRNN"
    draw.op(name, inputs, draw.tensor([*leading, units]), options, **fields)


@draws("UNIDIRECTIONAL_SEQUENCE_LSTM", [FLOAT, INT8, INT16, HYBRID])
@draws("LSTM", [FLOAT])
def lstm(draw: Draw, name: str) -> None:
    (leading, batch, fields), (depth, units) = sequence_shape(draw, name), draw.sizes(2, least=2)
    is_coupled, peeps, projects, normalizes = (draw.kind == FLOAT and draw.flag() for _ in range(4))
    width = draw.between(1, units) if projects else units
    source, hidden = draw.input([*leading, depth]), draw.tensor([batch, width], 1.0)
    weights = [draw.weights([units, size]) for size in (depth, width) for _ in range(4)]
    inputs = [source, *weights, *(draw.weights([units]) if peeps else -1 for _ in range(3))]
    inputs += [draw.bias(source, gate, units) for gate in weights[:4]]
    inputs += [draw.weights(shape) if projects else -1 for shape in ([width, units], [width])]
    cell = draw.tensor([batch, units])
    if draw.is_quantized:
        cell = draw.add_tensor([batch, units], 2.0 ** -draw.between(10, 15), 0, INT16)
    inputs += [draw.state(hidden), draw.state(cell)]
    inputs += [draw.weights([units]) if normalizes else -1 for _ in range(4)]
    for position in (1, 5, 9, 12, 20) if is_coupled else ():
        inputs[position] = -1
    fields |= {"cellClip": draw.choice([0.0, 0.7, 10.0]), "projClip": draw.choice([0.0, 0.3])}
    options = camel(name).replace("Lstm", "LSTM")
    output = draw.like(hidden, [*leading, width])
    draw.op(name, inputs, output, options, fusedActivationFunction=TANH, **fields)


def inner(draw: Draw, *types: tuple[Shape, str]) -> tuple[ModelBuilder, list[int]]:
    """A new subgraph with inputs of these types."""
    graph = ModelBuilder(draw)
    graph.inputs += [graph.add_tensor(shape, None, 0, dtype) for shape, dtype in types]
    return graph, graph.inputs


def binary(graph: ModelBuilder, name: str, left: int, right: int, dtype: str) -> int:
    output = graph.add_tensor(graph.shape(left), None, 0, dtype)
    options = "" if dtype == BOOL else camel(name) + "Options"
    return graph.add_operator(name, [left, right], output, options)


def handle(graph: ModelBuilder) -> int:
    output = graph.add_tensor([], None, 0, "resource")
    return graph.add_operator("VAR_HANDLE", [], output, "VarHandleOptions", sharedName="total")


def accumulate(graph: ModelBuilder, value: int, dtype: str) -> int:
    """Adds a value to the model's variable, and gives the sum."""
    variable, old = handle(graph), graph.add_tensor(graph.shape(value), None, 0, dtype)
    total = binary(graph, "ADD", graph.add_operator("READ_VARIABLE", [variable], old), value, dtype)
    graph.add_operator("ASSIGN_VARIABLE", [variable, total], [])
    return total


@draws("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE IF WHILE", [FLOAT, INT32])
def control(draw: Draw, name: str) -> None:
    """A variable that is changed in the main subgraph, and perhaps in a branch or a loop."""
    shape, dtype, draw.calls = draw.sizes(), draw.kind, 4
    start = ModelBuilder(draw)
    start.add_operator(
        "ASSIGN_VARIABLE", [handle(start), start.add_constant(draw.values(shape))], []
    )
    draw.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    value = draw.input(shape)
    if name == "IF":
        (then, [first]), (otherwise, [second]) = (inner(draw, (shape, dtype)) for _ in range(2))
        then.outputs.append(accumulate(then, first, dtype))
        otherwise.outputs.append(binary(otherwise, "MUL", second, second, dtype))
        fields = {"thenSubgraphIndex": then.index, "elseSubgraphIndex": otherwise.index}
        draw.op(name, [draw.plain_input([1], BOOL), value], draw.tensor(shape), "If", **fields)
    elif name == "WHILE":
        (test, [left, _]), (body, [count, term]) = (
            inner(draw, ([1], INT32), (shape, dtype)) for _ in range(2)
        )
        zero, one = test.add_constant(np.zeros(1, INT32)), body.add_constant(np.ones(1, INT32))
        test.outputs.append(binary(test, "GREATER", left, zero, BOOL))
        body.outputs += [binary(body, "SUB", count, one, INT32), accumulate(body, term, dtype)]
        fields = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
        outputs = [draw.plain([1], INT32), draw.tensor(shape)]
        draw.op(name, [draw.indices([1], 4), value], outputs, "While", **fields)
    draw.outputs.append(accumulate(draw, value, dtype))


@draws("STABLEHLO_COMPOSITE", [FLOAT])
def composite(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    parts, [left, right] = inner(draw, (shape, FLOAT), (shape, FLOAT))
    parts.outputs.append(
        binary(parts, "MUL", binary(parts, "SUB", left, right, FLOAT), left, FLOAT)
    )
    inputs, output = [draw.input(shape), draw.input(shape)], draw.tensor(shape)
    options = "StableHLOCompositeOptions"
    draw.outputs.append(draw.add_operator(name, inputs, output, options))
    draw.operators[-1].builtinOptions2 = schema.StableHLOCompositeOptionsT("own", parts.index, [0])
