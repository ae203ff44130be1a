//! A batch norm, moved into the constant weights of the layer before it.

use super::matcher::Matcher;
use tensorplan_core::expression::ScalarOp::{self, Add, Div, Mul, Sub};
use tensorplan_core::{DType, Scalar};
use tensorplan_graph::ir::{Node, Op, ValueId, View};

/// A bias, and a batch norm written out in full, take fewer steps than this.
const MAX_STEPS: usize = 8;

/// Sums and products with a constant for each channel, after a convolution or a dense layer.
/// They become one sum. The new weights are constant, so lowering computes them.
pub fn fold(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (graph, output) = (matcher.graph, *node.outputs.first()?);
    let (shape, mut steps, mut layer) = (&graph[output].shape, Vec::new(), node);
    let channels = *shape
        .get(1)
        .filter(|_| matches!(graph[output].dtype, DType::F32 | DType::F64))?;
    while let Some((input, step)) =
        per_channel_step(matcher, layer).filter(|_| steps.len() < MAX_STEPS)
    {
        steps.push(step);
        layer = &graph.nodes[matcher.uses.private_producer(input)?];
    }
    let (&[input, weights], true) = (
        &layer.inputs[..],
        steps
            .iter()
            .any(|&(op, factor)| matches!(op, Mul | Div) && graph[factor].elements() > 1),
    ) else {
        return None;
    };
    let axis = match layer.op {
        Op::Conv(_) => 0,
        Op::MatMul if shape.len() == 2 => 1,
        _ => return None,
    };
    (matcher.is_constant(weights) && graph[weights].dtype == graph[output].dtype).then_some(())?;

    let mut nodes = matcher.beside(node);
    let [mut scale, mut bias] = [Scalar::ONE, Scalar::ZERO].map(|value| {
        nodes.add(
            Op::Fill(value.cast(graph[output].dtype)),
            [],
            graph[output].dtype,
            &[channels],
        )
    });
    for &(op, operand) in steps.iter().rev() {
        let flat = nodes.view(View::Reshape, operand, &[graph[operand].elements()]);
        let operand = nodes.view(View::Broadcast, flat, &[channels]);
        bias = nodes.map(op, [bias, operand]);
        if matches!(op, Mul | Div) {
            scale = nodes.map(op, [scale, operand]);
        }
    }
    let [scale, bias] =
        [(scale, axis, &graph[weights].shape), (bias, 1, shape)].map(|(vector, axis, shape)| {
            let sizes: Vec<usize> = (0..shape.len())
                .map(|other| if other == axis { channels } else { 1 })
                .collect();
            let along = nodes.view(View::Reshape, vector, &sizes);
            nodes.view(View::Broadcast, along, shape)
        });
    let weights = nodes.map(Mul, [weights, scale]);
    let sums = nodes.add_beside(
        layer,
        layer.op.clone(),
        [input, weights],
        graph[output].dtype,
        shape,
    );
    Some(nodes.ending_with(Node {
        op: Op::Map(Add),
        inputs: vec![sums, bias],
        ..node.clone()
    }))
}

/// The node's other operand, with its operation and a constant that varies only along axis 1.
fn per_channel_step(matcher: &Matcher<'_>, node: &Node) -> Option<(ValueId, (ScalarOp, ValueId))> {
    let (Op::Map(op @ (Add | Sub | Mul | Div)), &[left, right]) = (&node.op, &node.inputs[..])
    else {
        return None;
    };
    let step = |input, operand: ValueId| {
        let (own, rank) = (
            matcher.unbroadcast(operand),
            matcher.graph[operand].shape.len(),
        );
        let mut sizes = matcher.graph[own].shape.iter().rev().zip((0..rank).rev());
        (matcher.is_constant(own) && sizes.all(|(&size, axis)| size == 1 || axis == 1))
            .then_some((input, (*op, own)))
    };
    step(left, right).or_else(|| step(right, left).filter(|_| matches!(op, Add | Mul)))
}
