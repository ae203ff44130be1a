//! The operators that ONNX Runtime's quantisers write.

use super::microsoft_attention::expect_only;
use super::pooling::{average, global_average};
use super::prelude::*;
use super::products::{transposed_if, transposes};
use super::quantization::{dequantized_input, to_integers};
use super::quantized_products::{dynamic_matmul, matmul, requantize, scaled_matmul};

pub const OPERATORS: &[Operator] = &[
    one("com.microsoft.DynamicQuantizeMatMul", |node| {
        plus(
            dynamic_matmul(
                &node.input(0)?,
                &node.input(1)?,
                node.input(2)?,
                node.optional(3)?,
            )?,
            node.optional(4)?,
        )
    }),
    one("com.microsoft.MatMulIntegerToFloat", |node| {
        let sums = scaled_matmul(
            [&node.input(0)?, &node.input(1)?],
            [node.input(2)?, node.input(3)?],
            [node.optional(4)?, node.optional(5)?],
        )?;
        plus(sums, node.optional(6)?)
    }),
    one("com.microsoft.MatMulNBits", blocked_matmul)
        .noting("The weights are widened to floats in each run."),
    one("com.microsoft.QGemm", gemm),
    one("com.microsoft.QLinearAdd", |node| {
        quantized(node, real(node, 0)?.add(real(node, 3))?, 6, 0)
    }),
    one("com.microsoft.QLinearAveragePool", |node| {
        pooled(node, |image| average(node, image))
    }),
    one("com.microsoft.QLinearConcat", |node| {
        let pieces = (2..node.values.len())
            .step_by(3)
            .map(|position| real(node, position))
            .collect::<Result<Vec<_>>>()?;
        quantized(node, Tensor::concat(&pieces, node.axis(0))?, 0, 2)
    }),
    one("com.microsoft.QLinearGlobalAveragePool", |node| {
        pooled(node, global_average)
    }),
    one("com.microsoft.QLinearLeakyRelu", |node| {
        quantized(
            node,
            real(node, 0)?.leaky_relu(node.float("alpha", 0.01))?,
            3,
            0,
        )
    }),
    one("com.microsoft.QLinearMul", |node| {
        quantized(node, real(node, 0)?.mul(real(node, 3))?, 6, 0)
    }),
    one("com.microsoft.QLinearSigmoid", |node| {
        quantized(node, real(node, 0)?.sigmoid()?, 3, 0)
    }),
    one("com.microsoft.QLinearSoftmax", |node| {
        let (input, axis) = (real(node, 0)?, node.axis(-1));
        let axes = if node.integer("opset") < Some(13) {
            axes_from(&input, axis)?
        } else {
            vec![axis]
        };
        quantized(node, input.softmax(&axes[..])?, 3, 0)
    }),
    one("com.microsoft.QLinearWhere", |node| {
        quantized(
            node,
            node.input(0)?.where_(&real(node, 1)?, real(node, 4))?,
            7,
            1,
        )
    }),
];

/// An input that is followed by its scale and its zero point.
fn real(node: &Node, position: usize) -> Result<Tensor> {
    dequantized_input(node, [position, position + 1, position + 2])
}

/// A result in the scale and zero point at `position` and after it, and the dtype of input `like`.
fn quantized(node: &Node, result: Tensor, position: usize, like: usize) -> Result<Tensor> {
    to_integers(
        &result.div(node.input(position)?.reshape([0; 0]))?,
        node.scalar(position + 1)?,
        node.input(like)?.dtype(),
    )
}

fn pooled(node: &Node, pool: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let channels = if node.flag("channels_last", false) {
        -1
    } else {
        1
    };
    quantized(
        node,
        pool(&real(node, 0)?.move_axis(channels, 1)?)?.move_axis(1, channels)?,
        3,
        0,
    )
}

fn gemm(node: &Node) -> Result<Tensor> {
    let [left, right] =
        all([0, 1].map(|side| transposed_if(&node.input(3 * side)?, transposes(node)[side])))?;
    let sums = plus(
        matmul(&left, node.optional(2)?, &right, node.optional(5)?)?,
        node.optional(6)?,
    )?;
    let scale = times(node.input(1)?, node.float("alpha", 1.0))?.mul(node.input(4)?)?;
    if node.optional(7)?.is_some() {
        requantize(node, &sums, scale, 7)
    } else {
        sums.cast(DType::F32)?.mul(scale)
    }
}

/// Weights of a few bits, with a scale and a zero point for each block of a column.
fn blocked_matmul(node: &Node) -> Result<Tensor> {
    expect_only(node, 6, &["K", "N", "bits", "block_size", "accuracy_level"])?;
    let (input, bits) = (node.input(0)?, node.count("bits", Some(4))?);
    require(
        [2, 4, 8].contains(&bits) && node.optional(4)?.is_none(),
        "only 2, 4 and 8 bits, without g_idx, are supported",
    )?;
    let [depth, columns, block] = all(["K", "N", "block_size"].map(|name| node.count(name, None)))?;
    let blocks = depth.div_ceil(block);
    let unpacked = |bytes: Tensor, length: usize| {
        let shifts =
            Tensor::new(&Vec::from_iter((0..8).step_by(bits)), &[8 / bits])?.cast(DType::U8)?;
        let fields = bytes
            .reshape(shape![columns, "_", 1])?
            .shift_right(shifts)?
            .and(u8::MAX >> (8 - bits))?;
        fields
            .flatten_from(1)?
            .strided_slice(1, 0, length, 1)?
            .cast(input.dtype())
    };
    let zero_points = match node.optional(3)? {
        Some(bytes) if bytes.dtype() == DType::U8 => unpacked(bytes, blocks)?,
        Some(reals) => reals,
        None => Tensor::full(1 << (bits - 1), input.dtype(), [columns, blocks])?,
    };
    let per_block = |parameter: Tensor| parameter.reshape([columns, blocks, 1]);
    let weights = unpacked(node.input(1)?, blocks * block)?
        .reshape([columns, blocks, block])?
        .sub(per_block(zero_points))?
        .mul(per_block(node.input(2)?))?;
    plus(
        input.matmul(
            &weights
                .flatten_from(1)?
                .strided_slice(1, 0, depth, 1)?
                .transpose()?,
        )?,
        node.optional(5)?,
    )
}
