//! An int8 add, moved into the convolution that feeds it.

use super::matcher::Matcher;
use tensorplan_core::descriptor::{Quantized, QuantizedConv};
use tensorplan_graph::ir::{Node, Op, ValueId, View};

pub fn residual_add(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let Op::Quantized(Quantized::Add(add)) = node.op else {
        return None;
    };
    // The later convolution has less far to move, so its input lives least longer.
    let (index, side) = (0..2)
        .filter_map(|side| Some((feeding_conv(matcher, node.inputs[side])?, side)))
        .max()?;
    let conv_node = &matcher.graph.nodes[index];
    let Op::Quantized(Quantized::Conv(conv)) = conv_node.op else {
        return None;
    };
    let conv = QuantizedConv {
        residual: Some(if side == 0 { add } else { add.swapped() }),
        ..conv
    };
    let [residual, sum] =
        [(); 2].map(|()| matcher.add_value(matcher.graph[conv_node.outputs[0]].clone()));
    Some(vec![
        node.beside(
            Op::View(View::Reshape),
            vec![node.inputs[1 - side]],
            residual,
        ),
        conv_node.beside(
            Op::Quantized(Quantized::Conv(conv)),
            [&conv_node.inputs[..], &[residual]].concat(),
            sum,
        ),
        node.beside(Op::View(View::Reshape), vec![sum], node.outputs[0]),
    ])
}

/// The convolution that leads to `value` through any reshapes, if nothing else reads it.
fn feeding_conv(matcher: &Matcher<'_>, mut value: ValueId) -> Option<usize> {
    loop {
        let producer = matcher.uses.private_producer(value)?;
        match &matcher.graph.nodes[producer] {
            Node {
                op: Op::View(View::Reshape),
                inputs,
                ..
            } => value = inputs[0],
            Node {
                op: Op::Quantized(Quantized::Conv(conv)),
                ..
            } if conv.residual.is_none() => return Some(producer),
            _ => return None,
        }
    }
}
