//! The other operators that ONNX Runtime's optimisers fuse.

use super::normalization::statistics;
use super::prelude::*;
use super::products::{gemm, transposed_if, transposes};
use super::quantization::dequantized_input;
use super::recurrent::activation;

pub const OPERATORS: &[Operator] = &[
    binary("com.microsoft.BiasGelu", |input, bias| {
        input.add(bias)?.gelu()
    }),
    many("com.microsoft.EmbedLayerNormalization", |node| {
        embed(node, |position| node.optional(position), node.optional(8)?)
    }),
    one("com.microsoft.FastGelu", |node| {
        in_full_precision(&plus(node.input(0)?, node.optional(1)?)?, Tensor::gelu_tanh)
    }),
    one("com.microsoft.FusedConv", |node| {
        let parameters = node.floats("activation_params").unwrap_or_default();
        activated(
            node,
            plus(super::convolution::conv(node)?, node.optional(3)?)?,
            [0, 1].map(|index| parameters.get(index).copied()),
        )
    }),
    one("com.microsoft.FusedGemm", |node| {
        let parameter = |name| {
            node.attribute(name, AttributeKind::Float)
                .map(|attribute| attribute.float)
        };
        activated(
            node,
            gemm(node)?,
            ["activation_alpha", "activation_beta"].map(parameter),
        )
    }),
    one("com.microsoft.FusedMatMul", fused_matmul),
    unary("com.microsoft.Gelu", Tensor::gelu),
    many("com.microsoft.QEmbedLayerNormalization", |node| {
        let table = |position| {
            node.optional(position)?
                .map(|_| dequantized_input(node, [position, position + 6, position + 11]))
                .transpose()
        };
        embed(node, table, None)
    }),
    one("com.microsoft.QuickGelu", |node| {
        super::activations::swish(node, 1.702)
    }),
    many("com.microsoft.SkipLayerNormalization", |node| {
        skip(
            node,
            Tensor::layer_norm,
            node.optional(3)?,
            node.optional(4)?,
        )
    }),
    many("com.microsoft.SkipSimplifiedLayerNormalization", |node| {
        skip(node, Tensor::rms_norm, None, node.optional(3)?)
    }),
];

fn epsilon(node: &Node) -> f64 {
    node.float("epsilon", 1e-12)
}

fn activated(node: &Node, sums: Tensor, [alpha, beta]: [Option<f32>; 2]) -> Result<Tensor> {
    match (node.text("activation").as_deref(), alpha, beta) {
        (None | Some(""), ..) => Ok(sums),
        (Some("Clip"), Some(least), Some(greatest)) => sums.clamp(least, greatest),
        (Some(name), ..) => activation(name, &mut alpha.into_iter(), &mut beta.into_iter())?(&sums),
    }
}

fn fused_matmul(node: &Node) -> Result<Tensor> {
    let [left, right] = all([(0, "transBatchA"), (1, "transBatchB")].map(
        |(position, moves_rows)| {
            let factor = node.input(position)?;
            transposed_if(
                &if node.flag(moves_rows, false) {
                    factor.move_axis(0, -2)?
                } else {
                    factor
                },
                transposes(node)[position],
            )
        },
    ))?;
    times(left.matmul(&right)?, node.float("alpha", 1.0))
}

fn skip(
    node: &Node,
    normalize: fn(&Tensor, isize, f64) -> Result<Tensor>,
    shift: Option<Tensor>,
    bias: Option<Tensor>,
) -> Result<Vec<Tensor>> {
    // The bias goes first, next to the product that it belongs to.
    let sum = plus(node.input(0)?, bias)?.add(node.input(1)?)?;
    let normalized = plus(
        normalize(&sum, -1, epsilon(node))?.mul(node.input(2)?.cast(sum.dtype()))?,
        shift,
    )?;
    let [mean, inverse_deviation] = statistics(&sum.cast(DType::F32)?, &[-1], epsilon(node))?;
    Ok(vec![normalized, mean, inverse_deviation, sum])
}

/// `table` gives the embeddings and the norm's parameters, by the position of their inputs.
fn embed(
    node: &Node,
    table: impl Fn(usize) -> Result<Option<Tensor>>,
    positions: Option<Tensor>,
) -> Result<Vec<Tensor>> {
    let required = |position| table(position)?.ok_or_else(|| missing_input(position));
    let words = node.input(0)?;
    let [batch, length] = sizes(&words, "the ids")?;
    let placed = positions.map_or_else(
        || required(3)?.strided_slice(0, 0, length, 1),
        |positions| required(3)?.take(&positions, 0),
    )?;
    let segments = node
        .optional(1)?
        .map(|segments| required(4)?.take(&segments, 0))
        .transpose()?;
    let sum = plus(required(2)?.take(&words, 0)?.add(placed)?, segments)?;
    let lengths = node.optional(7)?.map_or_else(
        || Tensor::zeros(DType::I32, [batch]),
        |mask| mask.equal(1)?.cast(DType::I32)?.sum(1),
    )?;
    Ok(vec![
        plus(
            sum.layer_norm(-1, epsilon(node))?.mul(required(5)?)?,
            table(6)?,
        )?,
        lengths,
        sum,
    ])
}
