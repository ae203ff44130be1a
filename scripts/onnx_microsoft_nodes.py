"""Random nodes of ONNX Runtime's own domain."""

from typing import Any

import numpy as np
from onnx_draws import Draw, Node, family


def microsoft(operator: str, *arguments: Any, **options: Any) -> Node:
    return Node(f"com.microsoft.{operator}", *arguments, **options)


def key_mask(draw: Draw, keys: int) -> Any:
    masks = [draw.whole("i4", 0, 1, 2, keys), draw.whole("i4", 0, 1, 2, 3, keys)]
    for mask in masks:
        mask[..., 0] = 1
    return draw.one_of(None, draw.whole("i4", 1, keys, 2), *masks)


@family
def attention(draw: Draw) -> Node:
    x, held = draw.floats(2, 3, 8), draw.one_of(0, 2)
    attributes = {"num_heads": 2, "unidirectional": draw.integer(0, 1), "scale": draw.maybe(0.3)}
    mask, past = key_mask(draw, 3 + held), draw.floats(2, 2, 2, held, 4) if held else None
    bias = None if held else draw.maybe(draw.floats(1, 2, 3, 3))
    inputs = [x, draw.floats(8, 24), draw.floats(24), mask, past, bias]
    separate = [
        x,
        draw.floats(2, 3, 8),
        draw.floats(2, 3, 8),
        draw.maybe(draw.floats(24)),
        mask,
        bias,
    ]
    quantized = [draw.bytes("u1", 2, 3, 8), draw.bytes("i1", 8, 24), draw.floats(24), draw.scales()]
    quantized += [draw.scales(*draw.one_of((), (24,))), mask, draw.bytes("u1"), None, past]
    return draw.node(
        microsoft("Attention", inputs, attributes, "yp" if held else "y"),
        microsoft("QAttention", quantized, attributes, "yp" if held else "y", atol=1e-3),
        microsoft(
            "MultiHeadAttention",
            separate + ([] if past is None else list(past)),
            attributes,
            "ykv" if held else "y",
        ),
    )


@family
def grouped_attention(draw: Draw) -> Node:
    batch, steps, held = draw.one_of((2, 3, 0), (2, 1, 4), (1, 2, 3))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": draw.integer(0, 1)}
    attributes |= {"local_window_size": draw.one_of(-1, 2), "softcap": draw.maybe(2.0)}
    attributes["rotary_interleaved"] = draw.integer(0, 1)
    separate = [draw.floats(batch, steps, width) for width in (64, 32, 32)]
    inputs = draw.one_of(separate, [draw.floats(batch, steps, 128), None, None])
    inputs += [draw.floats(batch, 2, held, 16), draw.floats(batch, 2, held, 16)]
    inputs += [np.full(batch, held + steps - 1, np.int32), np.array(held + steps, np.int32)]
    tables = [draw.floats(8, 8), draw.floats(8, 8)] * attributes["do_rotary"]
    return microsoft("GroupQueryAttention", inputs + tables, attributes, "ykv")


@family
def fused_norms(draw: Draw) -> Node:
    x, skip, vectors = draw.floats(2, 3, 8), draw.floats(draw.one_of(1, 2), 3, 8), draw.floats(3, 8)
    ids = [draw.whole("i4", 0, 4, 2, 3) for _ in "123"]
    mask = draw.maybe(np.array([[1, 1, 0], [1, 0, 0]], np.int32))
    embeddings = [*ids[:2], *draw.floats(3, 5, 8), *vectors[:2], mask, draw.maybe(ids[2])]
    tables = [draw.quantized("u1", *shape) for shape in [(5, 8)] * 3 + [(8,)] * 2]
    quantized = [*ids[:2], *(table[0] for table in tables), mask]
    quantized += [table[part] for part in (1, 2) for table in tables]
    return draw.node(
        microsoft("QEmbedLayerNormalization", quantized, {}, "ym", may_be_open=False),
        microsoft("SkipLayerNormalization", [x, skip, *vectors[: draw.integer(1, 3)]], {}, "y--s"),
        microsoft(
            "SkipSimplifiedLayerNormalization",
            [x, skip, *vectors[: draw.integer(1, 2)]],
            {},
            "y--s",
        ),
        microsoft("EmbedLayerNormalization", embeddings, {}, "yms", may_be_open=False),
        Node("SimplifiedLayerNormalization", [x, vectors[0]]),
    )


@family
def fused_layers(draw: Draw) -> Node:
    x, bias = draw.floats(2, 4, 4, 8) * 3, draw.floats(8)
    turns = {
        name: draw.integer(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")
    }
    activation = draw.one_of(
        {"activation": "Relu"}, {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}
    )
    positions = draw.one_of(np.array([2]), draw.whole("i8", 0, 7, 2, 4))
    rotary = [
        draw.one_of(x, draw.floats(2, 4, 16)),
        positions,
        draw.floats(8, 4),
        draw.floats(8, 4),
    ]
    return draw.node(
        microsoft(draw.one_of("Gelu", "FastGelu", "QuickGelu"), [x]),
        microsoft(draw.one_of("BiasGelu", "FastGelu"), [x, bias]),
        microsoft("FusedMatMul", list(draw.floats(2, 3, 3, 3)), turns | {"alpha": 0.5}),
        microsoft("FusedConv", [x, draw.floats(8, 4, 3, 3), bias], activation),
        microsoft(
            "FusedGemm",
            [x[0, 0], draw.floats(8, 8), bias],
            {"activation": "LeakyRelu", "activation_alpha": 0.1},
        ),
        microsoft("RotaryEmbedding", rotary, {"interleaved": draw.integer(0, 1)}),
    )


@family
def quantized_products(draw: Draw) -> Node:
    rows, bias = draw.quantized("u1", 3, 9), draw.maybe(draw.floats(5))
    matrix = [draw.bytes("i1", 9, 5), draw.scales(5), draw.bytes("i1", 5)]
    result = draw.one_of([], [draw.scales() * 20, draw.bytes("u1")])
    bits = draw.one_of(4, 8)
    blocks = [
        draw.bytes("u1", 5, 3, 2 * bits),
        draw.scales(15),
        draw.maybe(draw.bytes("u1", 5 * (1 + bits // 4))),
    ]
    layer = [
        draw.floats(4, 2, 3),
        draw.bytes("i1", 1, 3, 16),
        draw.bytes("i1", 1, 4, 16),
        draw.floats(1, 32),
    ]
    layer += [None] * 4 + [draw.scales(1), np.zeros(1, np.int8)] * 2
    return draw.node(
        microsoft("DynamicQuantizeMatMul", [draw.floats(2, 3, 9), *matrix, bias]),
        microsoft(
            "MatMulIntegerToFloat",
            [*(part[at] for at in range(3) for part in (rows, matrix)), bias],
        ),
        microsoft(
            "QGemm", [*rows, *matrix, draw.whole("i4", -999, 999, 5), *result], {"alpha": 0.5}
        ),
        microsoft(
            "MatMulNBits",
            [draw.floats(2, 40), *blocks],
            {"K": 40, "N": 5, "bits": bits, "block_size": 16},
        ),
        microsoft("DynamicQuantizeLSTM", layer, {"hidden_size": 4}, "yhc"),
    )


@family
def quantized_maps(draw: Draw) -> Node:
    kind = draw.one_of("u1", "i1")
    x, other = draw.quantized(kind, 2, 3, 5, 5), draw.quantized(kind, 2, 3, 5, 5)
    result, order = [draw.scales(), draw.bytes(kind)], {"channels_last": draw.integer(0, 1)}
    return draw.node(
        microsoft(draw.one_of("QLinearAdd", "QLinearMul"), x + other + result),
        microsoft(draw.one_of("QLinearSigmoid", "QLinearLeakyRelu"), x + result),
        microsoft("QLinearGlobalAveragePool", x + result, order),
        microsoft(
            "QLinearAveragePool", x + result, order | {"kernel_shape": [2, 2], "strides": [1, 2]}
        ),
        microsoft(
            "QLinearSoftmax",
            [*x, np.float32(1 / 256), np.array(0 if kind == "u1" else -128, kind)],
            {"axis": 1, "opset": draw.one_of(11, 13)},
        ),
        microsoft("QLinearConcat", result + x + other, {"axis": 1}),
        microsoft("QLinearWhere", [draw.whole("?", 0, 1, 2, 3, 5, 5), *x, *other, *result]),
    )
