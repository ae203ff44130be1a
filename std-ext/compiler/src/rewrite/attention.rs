//! Attention, written out as two products around a softmax.

use super::matcher::Matcher;
use tensorplan_core::descriptor::{Axes, Normalization};
use tensorplan_core::expression::ScalarOp::{Add, Div, Mul, Not, Where};
use tensorplan_graph::ir::{Node, Op, TensorType, ValueId, View};

/// `softmax(mask(scale · Q·Kᵀ)) · V`, where nothing else reads the scores.
pub fn attention(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (&[weights, values], Op::MatMul) = (&node.inputs[..], &node.op) else {
        return None;
    };
    let rank = matcher.graph[weights].shape.len();
    let softmax = private(matcher, weights).filter(|softmax| {
        matches!(softmax.op, Op::Normalize { normalization: Normalization::Softmax, axes, .. } if rank >= 2 && axes == Axes::of([rank - 1]))
    })?;
    let (scores, output) = (softmax.inputs[0], node.outputs[0]);
    private(matcher, scores).filter(|_| {
        matcher.graph[output].dtype == matcher.graph[scores].dtype
            && matcher.graph[values].shape.last() > Some(&0)
    })?;

    let is_hidden = |value| matcher.constant(value) == Some(f64::NEG_INFINITY);
    let (product, mask, is_inverted) = match matcher.map(Where, scores) {
        Some([mask, kept, hidden]) if is_hidden(hidden) => {
            (scaled_product(matcher, kept)?, Some(mask), false)
        }
        Some([mask, hidden, kept]) if is_hidden(hidden) => {
            (scaled_product(matcher, kept)?, Some(mask), true)
        }
        _ => match matcher.either(Add, scores, |scores, mask| {
            Some((scaled_product(matcher, scores)?, mask))
        }) {
            Some((product, mask)) => (product, Some(mask), false),
            None => (scaled_product(matcher, scores)?, None, false),
        },
    };
    let ([queries, transposed], scale) = product;

    let TensorType { dtype, mut shape } = matcher.graph[transposed].clone();
    let mut order: Vec<usize> = (0..shape.len()).collect();
    (shape.len() == rank && dtype == matcher.graph[scores].dtype).then_some(())?;
    order.swap(rank - 2, rank - 1);
    shape.swap(rank - 2, rank - 1);
    let keys = matcher.add_value(TensorType { dtype, shape });
    let mut nodes = vec![node.beside(Op::View(View::Permute(order)), vec![transposed], keys)];
    let mut inputs: Vec<_> = [queries, keys, values].into_iter().chain(mask).collect();
    if let Some(mask) = mask.filter(|_| is_inverted) {
        nodes.extend(inverse(matcher, node, mask));
        inputs[3] = nodes[nodes.len() - 1].outputs[0];
    }
    nodes.push(Node {
        op: Op::Attention {
            scale: scale.into(),
            is_causal: false,
            blind_gives_nan: true,
        },
        inputs,
        ..node.clone()
    });
    Some(nodes)
}

fn private<'a>(matcher: &Matcher<'a>, value: ValueId) -> Option<&'a Node> {
    matcher
        .uses
        .private_producer(value)
        .and(matcher.node(value))
}

/// The factors and the scale of a product that is perhaps multiplied or divided by a constant.
fn scaled_product(matcher: &Matcher<'_>, value: ValueId) -> Option<([ValueId; 2], f64)> {
    private(matcher, value)?;
    let divided = matcher
        .map(Div, value)
        .and_then(|[product, divisor]| Some((product, matcher.constant(divisor)?.recip())));
    let scaled = divided.or_else(|| {
        matcher.either(Mul, value, |product, factor| {
            Some((product, matcher.constant(factor)?))
        })
    });
    let (product, scale) = scaled.unwrap_or((value, 1.0));
    Some((
        private(matcher, product)
            .filter(|product| product.op == Op::MatMul)?
            .inputs[..]
            .try_into()
            .ok()?,
        scale,
    ))
}

/// The nodes that invert a mask before it is broadcast, so that the result stays small.
fn inverse(matcher: &mut Matcher<'_>, node: &Node, mask: ValueId) -> [Node; 2] {
    let small = matcher
        .node(mask)
        .filter(|view| view.op == Op::View(View::Broadcast))
        .map_or(mask, |view| view.inputs[0]);
    let [inverted, spread] =
        [small, mask].map(|like| matcher.add_value(matcher.graph[like].clone()));
    [
        node.beside(Op::Map(Not), vec![small], inverted),
        node.beside(Op::View(View::Broadcast), vec![inverted], spread),
    ]
}
