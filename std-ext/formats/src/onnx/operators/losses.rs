//! Losses for classifiers.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", |node| {
        in_full_precision(&node.input(0)?, |logarithms| loss(node, logarithms))
    }),
    many("SoftmaxCrossEntropyLoss", |node| {
        let scores = node.input(0)?;
        let logarithms = scores.cast(scores.dtype().computed())?.log_softmax(1)?;
        [loss(node, &logarithms)?, logarithms]
            .iter()
            .map(|result| result.cast(scores.dtype()))
            .collect()
    }),
];

fn loss(node: &Node, logarithms: &Tensor) -> Result<Tensor> {
    let labels = node.input(1)?.cast(DType::I64)?;
    let counts = node.integer("ignore_index").map_or_else(
        || Tensor::ones(DType::Bool, labels.shape()),
        |ignored| labels.not_equal(ignored),
    )?;
    let labels = counts.where_(&labels, 0)?;
    let weights = match node.optional(2)? {
        Some(weights) => counts.where_(&weights.cast(logarithms.dtype())?.take(&labels, 0)?, 0)?,
        None => counts.cast(logarithms.dtype())?,
    };
    let losses = counts.where_(
        &logarithms
            .gather(&labels.unsqueeze(1)?, 1)?
            .squeeze(1)?
            .neg()?
            .mul(&weights)?,
        0,
    )?;
    match node.choice(
        "reduction",
        &[("mean", Some(true)), ("sum", Some(false)), ("none", None)],
    )? {
        Some(true) => losses.sum(..)?.div(weights.sum(..)),
        Some(false) => losses.sum(..),
        None => Ok(losses),
    }
}
