//! Softmax and log-softmax, written out as parts.

use super::matcher::Matcher;
use tensorplan_core::Scalar;
use tensorplan_core::descriptor::{Axes, Normalization, Reduction};
use tensorplan_core::expression::ScalarOp::{Add, Exp, Log, Sub};
use tensorplan_graph::ir::{Node, Op, ValueId};

/// `e / Σe`, where `e = exp(x)` or `exp(x − max x)`.
pub fn softmax(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (exponentials, summed, axes) = matcher.quotient(*node.outputs.first()?, |sum| {
        matcher.reduction(Reduction::Sum, sum)
    })?;
    let [shifted] = matcher
        .map(Exp, exponentials)
        .filter(|_| summed == exponentials)?;
    normalized(
        matcher,
        node,
        Normalization::Softmax,
        unshifted(matcher, shifted, axes),
        axes,
    )
}

/// `d − ln Σ exp(d)`, where `d = x` or `x − max x`; or `x − (ln Σ exp(x − max x) + max x)`.
pub fn log_softmax(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let [minuend, subtrahend] = matcher.map(Sub, *node.outputs.first()?)?;
    let log_sum = |value| {
        let [sum] = matcher.map(Log, matcher.unshaped(value))?;
        let (exponentials, axes) = matcher.reduction(Reduction::Sum, sum)?;
        Some((matcher.map::<1>(Exp, exponentials)?[0], axes))
    };
    let restored = |value| {
        matcher.either(Add, matcher.unshaped(value), |log, peak| {
            let ((shifted, axes), (input, peak_axes)) =
                (log_sum(log)?, matcher.reduction(Reduction::Max, peak)?);
            (peak_axes == axes && shifted != input && unshifted(matcher, shifted, axes) == input)
                .then_some((input, axes))
        })
    };
    let (input, axes) = matcher
        .spread(subtrahend, |value| {
            log_sum(value).or_else(|| restored(value))
        })
        .filter(|&(input, _)| input == minuend)?;
    normalized(
        matcher,
        node,
        Normalization::LogSoftmax,
        unshifted(matcher, input, axes),
        axes,
    )
}

/// `x`, if the value is `x − max x` along these axes; else the value itself.
fn unshifted(matcher: &Matcher<'_>, value: ValueId, axes: Axes) -> ValueId {
    let is_peak = |&[input, peak]: &[ValueId; 2]| {
        matcher.spread(peak, |peak| matcher.reduction(Reduction::Max, peak)) == Some((input, axes))
    };
    matcher
        .map(Sub, value)
        .filter(is_peak)
        .map_or(value, |[input, _]| input)
}

fn normalized(
    matcher: &Matcher<'_>,
    node: &Node,
    normalization: Normalization,
    input: ValueId,
    axes: Axes,
) -> Option<Vec<Node>> {
    let op = Op::Normalize {
        normalization,
        axes,
        epsilon: Scalar::ZERO,
    };
    matcher.graph[input].dtype.is_float().then(|| {
        vec![Node {
            op,
            inputs: vec![input],
            ..node.clone()
        }]
    })
}
