"""Random nodes of the operators that move elements. NumPy gives the outputs' shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tflite_draw import BOOL, FLOAT, HYBRID, INT8, INT16, INT32, Draw, Shape, camel, draws
from tflite_oracles import run_litert

MOVED = [FLOAT, INT8, INT16]


def move(
    draw: Draw, name: str, shapes: tuple[Shape, Shape], vectors: Sequence[Any], **fields: Any
) -> None:
    """A node from one shape to another, with constant integers as its other inputs."""
    source = draw.input(shapes[0])
    inputs = [source, *map(draw.integers, vectors)]
    draw.op(name, inputs, draw.like(source, shapes[1]), camel(name) if fields else "", **fields)


@draws("RESHAPE EXPAND_DIMS SQUEEZE TRANSPOSE REVERSE_V2 TILE BROADCAST_TO", MOVED)
def view(draw: Draw, name: str) -> None:
    data = np.zeros(draw.sizes())
    axis, order = draw.axis(data.ndim), draw.random.permutation(data.ndim)
    narrow, counts = np.expand_dims(data, axis), [draw.between(1, 2) for _ in data.shape]
    if name == "SQUEEZE":
        return move(draw, name, (narrow.shape, data.shape), [], squeezeDims=[axis])
    wide = [2, *(size if size > 1 else 3 for size in data.shape)]
    shape, vector = {
        "RESHAPE": (data.shape[::-1], [-1, *data.shape[-2::-1]]),
        "EXPAND_DIMS": (narrow.shape, axis),
        "TRANSPOSE": (data.transpose(order).shape, order),
        "REVERSE_V2": (data.shape, [axis % data.ndim]),
        "TILE": (np.tile(data, counts).shape, counts),
        "BROADCAST_TO": (wide, wide),
    }[name]
    move(draw, name, (data.shape, shape), [vector])


@draws("SLICE", MOVED)
def part(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    starts = [draw.between(0, size - 1) for size in shape]
    counts = [draw.between(1, size - start) for size, start in zip(shape, starts, strict=True)]
    if draw.flag():
        source, begin = draw.input(shape), draw.indices([len(shape)], np.add(starts, 1))
        draw.op(name, [source, begin, draw.integers(counts)], draw.like(source, counts))
    else:
        sizes = np.where(np.add(starts, counts) == shape, -1, counts)
        move(draw, name, (shape, counts), [starts, sizes])


@draws("STRIDED_SLICE", [*MOVED, INT32])
def strided(draw: Draw, name: str) -> None:
    data, subscripts, vectors = np.zeros(draw.sizes(least=2)), list[Any](), []
    masks = dict.fromkeys(["beginMask", "endMask", "ellipsisMask", "newAxisMask"], 0)
    masks["shrinkAxisMask"] = 0
    # Only LiteRT knows ellipses and new axes, and it is the oracle for floats.
    sizes: list[Any] = list(data.shape)
    if draw.kind == FLOAT:
        sizes[: draw.between(0, len(sizes))] = [...]
        sizes.insert(draw.between(0, len(sizes)), None)
    for bit, size in enumerate(sizes):
        start, end, step = 0, 0, 1
        if not isinstance(size, int):
            masks["newAxisMask" if size is None else "ellipsisMask"] |= 1 << bit
            subscripts.append(size)
        elif draw.between(0, 3) == 0:
            start = draw.axis(size)
            end = start + 1
            masks["shrinkAxisMask"] |= 1 << bit
            subscripts.append(start)
        else:
            taken = slice(0)
            while not range(size)[taken]:
                start, end = (draw.between(-size - 1, size + 1) for _ in range(2))
                step, omits = draw.choice([1, 1, 2, -1, -2]), [draw.flag(), draw.flag()]
                taken = slice(None if omits[0] else start, None if omits[1] else end, step)
            masks["beginMask"] |= omits[0] << bit
            masks["endMask"] |= omits[1] << bit
            subscripts.append(taken)
        vectors.append([start, end, step])
    move(
        draw,
        name,
        (data.shape, data[tuple(subscripts)].shape),
        list(np.transpose(vectors)),
        **masks,
    )


@draws("SPLIT SPLIT_V UNPACK CONCATENATION PACK", MOVED)
def pieces(draw: Draw, name: str) -> None:
    shape, count = draw.sizes(), draw.between(2, 3)
    axis = draw.axis(len(shape))
    lengths = [draw.between(1, 3) for _ in range(count)]
    lengths = {"SPLIT": lengths[:1] * count}.get(name, [1] * count if "PACK" in name else lengths)
    shape[axis] = sum(lengths)
    parts = np.split(np.zeros(shape), np.cumsum(lengths)[:-1], axis)
    shapes = [(piece.squeeze(axis) if "PACK" in name else piece).shape for piece in parts]
    if name in ("CONCATENATION", "PACK"):
        whole = draw.tensor(shape)
        inputs = [draw.input(piece, whole) for piece in shapes]
        fields = {"valuesCount": count} if name == "PACK" else {}
        draw.op(name, inputs, whole, camel(name), axis=axis, **fields)
        return
    whole = draw.input(shape)
    outputs = [draw.like(whole, piece) for piece in shapes]
    if name == "UNPACK":
        draw.op(name, [whole], outputs, "Unpack", num=count, axis=axis)
    elif name == "SPLIT":
        draw.op(name, [draw.integers(axis), whole], outputs, "Split", numSplits=count)
    else:
        lengths[0] = draw.choice([-1, lengths[0]])
        inputs = [whole, draw.integers(lengths), draw.integers(axis)]
        draw.op(name, inputs, outputs, "SplitV", numSplits=count)


@draws("PAD PADV2 MIRROR_PAD", MOVED)
def pad(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    amounts = [[draw.between(0, min(size - 1, 2)) for _ in range(2)] for size in shape]
    padded = np.pad(np.zeros(shape), amounts).shape
    if name == "PADV2":
        source = draw.input(shape)
        inputs = [source, draw.integers(amounts), draw.input([1], source)]
        draw.op(name, inputs, draw.like(source, padded))
    else:
        move(
            draw,
            name,
            (shape, padded),
            [amounts],
            **({} if name == "PAD" else {"mode": draw.flag()}),
        )


@draws("DEPTH_TO_SPACE SPACE_TO_DEPTH", [FLOAT, INT8])
def depth(draw: Draw, name: str) -> None:
    (batch, height, width, channels), block = draw.sizes(4), draw.between(1, 2 + draw.size // 6)
    deep = [batch, height, width, channels * block**2]
    wide = [batch, height * block, width * block, channels]
    move(draw, name, (deep, wide) if name[0] == "D" else (wide, deep), [], blockSize=block)


@draws("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", [FLOAT, INT8])
def batch(draw: Draw, name: str) -> None:
    count, *small, channels = draw.sizes(draw.between(3, 4), least=2)
    blocks = [draw.between(1, 3) for _ in small]
    ends = np.array([[draw.between(0, block - 1) for _ in range(2)] for block in blocks])
    wide = [count, *(np.multiply(small, blocks) - ends.sum(1)), channels]
    many = [count * int(np.prod(blocks)), *small, channels]
    # TensorFlow Lite Micro pads with zeros, and not with the zero point.
    draw.oracle = run_litert if name[0] == "S" and ends.any() else None
    move(draw, name, (wide, many) if name[0] == "S" else (many, wide), [blocks, ends])


@draws("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", MOVED)
def resize(draw: Draw, name: str) -> None:
    shape, mode = draw.sizes(4), draw.between(0, 2)
    sizes = [draw.choice([2 * size, draw.between(1, 2 * draw.size)]) for size in shape[1:3]]
    fields = {"alignCorners": mode == 1, "halfPixelCenters": mode == 2}
    move(draw, name, (shape, [shape[0], *sizes, shape[3]]), [sizes], **fields)


@draws("GATHER", MOVED)
def gather(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    axis = draw.between(0, len(shape) - 1)
    shared, own = draw.between(0, axis), draw.sizes(draw.between(1, 2))
    source, indices = draw.input(shape), draw.indices([*shape[:shared], *own], shape[axis])
    output = draw.like(source, [*shape[:axis], *own, *shape[axis + 1 :]])
    draw.op(name, [source, indices], output, "Gather", axis=axis, batchDims=shared)


@draws("GATHER_ND", MOVED)
@draws("SCATTER_ND", [FLOAT, INT32])
def slices(draw: Draw, name: str) -> None:
    shape, own = draw.sizes(), draw.sizes(draw.between(1, 2))
    count = draw.between(1, len(shape))
    indices, taken = draw.indices([*own, count], shape[:count]), [*own, *shape[count:]]
    if name == "GATHER_ND":
        source = draw.input(shape)
        draw.op(name, [source, indices], draw.like(source, taken))
    else:
        draw.op(name, [indices, draw.input(taken), draw.integers(shape)], draw.tensor(shape))


@draws("EMBEDDING_LOOKUP", [FLOAT, INT8, HYBRID])
def embedding(draw: Draw, name: str) -> None:
    count, rows, width = draw.sizes(3)
    table = draw.weights([rows, width], 0 if draw.kind == HYBRID else None)
    output = draw.like(table, [count, width]) if draw.is_quantized else draw.tensor([count, width])
    draw.op(name, [draw.indices([count], rows), table], output)


@draws("DYNAMIC_UPDATE_SLICE", MOVED)
def update(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    whole = draw.input(shape)
    part = draw.input([draw.between(1, size) for size in shape], whole)
    draw.op(name, [whole, part, draw.indices([len(shape)], shape)], draw.like(whole, shape))


@draws("ONE_HOT", [FLOAT, INT32])
def one_hot(draw: Draw, name: str) -> None:
    shape = draw.sizes(draw.between(2, 4))
    axis = draw.between(-1, len(shape) - 1)
    indices = draw.indices(np.delete(shape, axis).tolist(), shape[axis] + 1)
    inputs = [indices, draw.integers(shape[axis]), draw.input([]), draw.input([])]
    draw.op(name, inputs, draw.tensor(shape), "OneHot", axis=axis)


@draws("REVERSE_SEQUENCE", [FLOAT])
def reverse_sequences(draw: Draw, name: str) -> None:
    shape = draw.sizes(3)
    time, batch = map(int, draw.random.permutation(3)[:2])
    inputs = [draw.input(shape), draw.indices([shape[batch]], shape[time] + 1)]
    draw.op(name, inputs, draw.tensor(shape), camel(name), seqDim=time, batchDim=batch)


@draws("UNSORTED_SEGMENT_SUM SPARSE_TO_DENSE", [FLOAT, INT32])
def scatter(draw: Draw, name: str) -> None:
    count, *shape = draw.sizes(3)
    if name == "SPARSE_TO_DENSE":
        indices = draw.indices([count, 2], shape)
        inputs = [indices, draw.integers(shape), draw.input([count]), draw.input([])]
    else:
        data = draw.input([count, shape[1]])
        inputs = [data, draw.indices([count], shape[0]), draw.integers([shape[0]])]
    draw.op(name, inputs, draw.tensor(shape))


@draws("WHERE", [BOOL, FLOAT])
def nonzero(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    output = draw.plain([1, len(shape)], "int64")
    draw.tensors[output].shapeSignature, draw.calls = [-1, len(shape)], 3
    draw.op(name, [draw.input(shape)], output)


@draws("FILL ZEROS_LIKE", [FLOAT, INT8, INT32])
def constant(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    source = draw.input([] if name == "FILL" else shape)
    inputs = [draw.integers(shape), source] if name == "FILL" else [source]
    draw.op(name, inputs, draw.like(source, shape))


@draws("SHAPE RANK BROADCAST_ARGS RANGE", [INT32])
def sizes(draw: Draw, name: str) -> None:
    shape = draw.sizes()
    source, vector = draw.input(shape), draw.plain([len(shape)], INT32)
    draw.op("SHAPE", [source], vector, "Shape", outType=2)
    if name == "RANK":
        draw.op(name, [source], draw.plain([], INT32))
    elif name == "BROADCAST_ARGS":
        other = draw.integers([2, *(size if size > 1 else 3 for size in shape)])
        draw.op(name, [vector, other], draw.plain([len(shape) + 1], INT32))
    elif name == "RANGE":
        start, step = draw.between(-5, 5), draw.choice([1, 3, -1, -2])
        bounds = [start, start + int(np.sign(step)) * draw.between(1, 9), step]
        draw.op(name, list(map(draw.integers, bounds)), draw.plain([len(range(*bounds))], INT32))
