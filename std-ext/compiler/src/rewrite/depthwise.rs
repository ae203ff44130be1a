//! Depthwise convolutions, in the form for which hosts have a quick kernel.

use super::matcher::Matcher;
use tensorplan_core::DType;
use tensorplan_core::expression::ScalarOp::Cast;
use tensorplan_graph::ir::{Node, Op, View};

/// From this many filters for a channel on, they fill vectors as an ordinary convolution.
const MAX_MULTIPLIER: usize = 8;
/// So many products of two bytes fit the 24 bits of an `f32`.
const MAX_TAPS: usize = (1 << 24) / (255 * 255);

/// One of bytes, in floats. Its sums are short, so they stay exact.
pub fn in_floats(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (Op::Conv(_), &[input, weights], graph) = (&node.op, &node.inputs[..], matcher.graph)
    else {
        return None;
    };
    let are_bytes = [input, weights]
        .iter()
        .all(|&factor| matches!(graph[factor].dtype, DType::I8 | DType::U8));
    let ([filters, 1, taps @ ..], Some(channels @ 2..)) =
        (&graph[weights].shape[..], graph[input].shape.get(1))
    else {
        return None;
    };
    (are_bytes
        && filters == channels
        && taps.iter().product::<usize>() <= MAX_TAPS
        && matcher.is_constant(weights))
    .then_some(())?;
    let mut nodes = matcher.beside(node);
    let factors = [input, weights]
        .map(|factor| nodes.add(Op::Map(Cast), [factor], DType::F32, &graph[factor].shape));
    let sums = nodes.add(
        node.op.clone(),
        factors,
        DType::F32,
        &graph[node.outputs[0]].shape,
    );
    Some(nodes.ending_with(Node {
        op: Op::Map(Cast),
        inputs: vec![sums],
        ..node.clone()
    }))
}

/// One with a few filters for each channel, on an input that has each channel as many times.
pub fn one_filter_each(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (Op::Conv(_), &[input, weights], graph) = (&node.op, &node.inputs[..], matcher.graph)
    else {
        return None;
    };
    let (&[filters, 1, ..], &[batch, channels @ (2..), ref sides @ ..]) =
        (&graph[weights].shape[..], &graph[input].shape[..])
    else {
        return None;
    };
    let multiplier = Some(filters / channels).filter(|multiplier| {
        (2..MAX_MULTIPLIER).contains(multiplier) && multiplier * channels == filters
    })?;
    matcher.is_constant(weights).then_some(())?;
    // The copies are made with the channels last, which is how the kernel reads them.
    let (rank, pixels) = (sides.len() + 2, [&[batch], sides].concat());
    let with = |channels: &[usize]| [&pixels, channels].concat();
    let mut nodes = matcher.beside(node);
    let steps = [
        (
            View::Permute([0].into_iter().chain(2..rank).chain([1]).collect()),
            with(&[channels]),
        ),
        (View::Reshape, with(&[channels, 1])),
        (View::Broadcast, with(&[channels, multiplier])),
        (View::Reshape, with(&[filters])),
        (
            View::Permute([0, rank - 1].into_iter().chain(1..rank - 1).collect()),
            [&[batch, filters], sides].concat(),
        ),
    ];
    let repeated = steps
        .into_iter()
        .fold(input, |seen, (view, shape)| nodes.view(view, seen, &shape));
    Some(nodes.ending_with(Node {
        inputs: vec![repeated, weights],
        ..node.clone()
    }))
}
