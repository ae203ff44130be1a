//! A depthwise convolution of bytes, in floats. Its sums are short, so they stay exact, and hosts
//! have a quick kernel for them.

use super::matcher::Matcher;
use tensorplan_core::DType;
use tensorplan_core::expression::ScalarOp::Cast;
use tensorplan_graph::ir::{Node, Op};

/// So many products of two bytes fit the 24 bits of an `f32`.
const MAX_TAPS: usize = (1 << 24) / (255 * 255);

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
