//! Attention, written out as two products around a softmax.

use super::matcher::Matcher;
use tensorplan_core::descriptor::{Axes, Normalization};
use tensorplan_core::expression::ScalarOp::{Add, Div, Mul, Ne, Not, Where};
use tensorplan_graph::ir::{Node, Op, ValueId, View};

/// `softmax(mask(scale · Q·Kᵀ)) · V`, where nothing else reads the scores.
pub fn attention(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (&[weights, values], Op::MatMul, graph) = (&node.inputs[..], &node.op, matcher.graph)
    else {
        return None;
    };
    let (rank, dtype) = (graph[weights].shape.len(), graph[weights].dtype);
    private(matcher, weights)?;
    let (weights, clears_nan) =
        without_nan(matcher, weights).map_or((weights, false), |weights| (weights, true));
    let scores = match matcher.node(matcher.uncast(weights))? {
        Node {
            op:
                Op::Normalize {
                    normalization: Normalization::Softmax,
                    axes,
                    ..
                },
            inputs,
            ..
        } if rank >= 2 && *axes == Axes::of([rank - 1]) => matcher.uncast(inputs[0]),
        _ => return None,
    };
    private(matcher, scores).filter(|_| {
        [node.outputs[0], scores].map(|value| graph[value].dtype) == [dtype; 2]
            && graph[values].shape.last() > Some(&0)
    })?;

    let is_hidden = |value| matcher.constant(value) == Some(f64::NEG_INFINITY);
    let ((factors, scale), mask, is_inverted) = match matcher.map(Where, scores) {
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
    let [(queries, query_scale), (transposed, key_scale)] =
        factors.map(|factor| scaled(matcher, factor));
    (graph[transposed].shape.len() == rank && graph[transposed].dtype == dtype).then_some(())?;

    let (known_keys, small_mask) = (
        untransposed(matcher, transposed),
        mask.map(|mask| matcher.unbroadcast(mask)),
    );
    let mut nodes = matcher.beside(node);
    let keys = known_keys.unwrap_or_else(|| {
        nodes.view(
            View::Permute(swapped(&Vec::from_iter(0..rank))),
            transposed,
            &swapped(&graph[transposed].shape),
        )
    });
    // A mask is inverted before it is broadcast, so that the result stays small.
    let inverted = small_mask
        .filter(|_| is_inverted)
        .map(|small| nodes.map(Not, [small]));
    let mask = inverted
        .map(|small| nodes.view(View::Broadcast, small, &graph[scores].shape))
        .or(mask);
    Some(nodes.ending_with(Node {
        op: Op::Attention {
            scale: (scale * query_scale * key_scale).into(),
            is_causal: false,
            blind_gives_nan: !clears_nan,
            clears_nan,
        },
        inputs: [queries, keys, values].into_iter().chain(mask).collect(),
        ..node.clone()
    }))
}

fn private<'a>(matcher: &Matcher<'a>, value: ValueId) -> Option<&'a Node> {
    matcher
        .uses
        .private_producer(value)
        .and(matcher.node(value))
}

/// The same list with its last two entries exchanged.
fn swapped(list: &[usize]) -> Vec<usize> {
    let mut list = list.to_vec();
    list.last_chunk_mut::<2>()
        .into_iter()
        .for_each(|pair| pair.reverse());
    list
}

/// `p`, if the value is `p` with zeros for NaN, and nothing else reads `p`.
fn without_nan(matcher: &Matcher<'_>, value: ValueId) -> Option<ValueId> {
    let [is_nan, zero, weights] = matcher.map(Where, value)?;
    (matcher.map(Ne, is_nan)? == [weights; 2]
        && matcher.constant(zero)? == 0.0
        && matcher.uses.reads(weights) == 3)
        .then_some(weights)
}

/// A value without the constant that it is multiplied or divided by, and that factor.
fn scaled(matcher: &Matcher<'_>, value: ValueId) -> (ValueId, f64) {
    let divided = matcher
        .map(Div, value)
        .and_then(|[dividend, divisor]| Some((dividend, matcher.constant(divisor)?.recip())));
    divided
        .or_else(|| {
            matcher.either(Mul, value, |other, factor| {
                Some((other, matcher.constant(factor)?))
            })
        })
        .unwrap_or((value, 1.0))
}

/// The factors and the scale of a product that is perhaps multiplied or divided by a constant.
fn scaled_product(matcher: &Matcher<'_>, value: ValueId) -> Option<([ValueId; 2], f64)> {
    private(matcher, value)?;
    let (product, scale) = scaled(matcher, value);
    Some((
        private(matcher, product)
            .filter(|product| product.op == Op::MatMul)?
            .inputs[..]
            .try_into()
            .ok()?,
        scale,
    ))
}

/// `K`, if the value is `Kᵀ`. PyTorch merges the heads into the batch to transpose, and then
/// parts them again, which strides cannot follow.
fn untransposed(matcher: &Matcher<'_>, value: ValueId) -> Option<ValueId> {
    let (graph, permuted) = (matcher.graph, matcher.unshaped(value));
    let Node {
        op: Op::View(View::Permute(order)),
        inputs,
        ..
    } = matcher.node(permuted)?
    else {
        return None;
    };
    let (keys, matrix) = (matcher.unshaped(inputs[0]), |value: ValueId| {
        graph[value].shape.last_chunk::<2>()
    });
    (swapped(order).is_sorted()
        && matrix(permuted) == matrix(value)
        && graph[keys].shape == swapped(&graph[value].shape))
    .then_some(keys)
}
