//! What is known about each value from the way that it is made.

use crate::uses::Uses;
use tensorplan_graph::ir::{Graph, Op, View};

/// So many elements can be folded into a constant even out of nothing.
pub const SMALL_CONSTANT: usize = 64;

/// Whether maps can follow the operation inside its kernel.
pub fn is_anchor(op: &Op) -> bool {
    takes_maps(op)
        || matches!(
            op,
            Op::MatMul | Op::Attention { .. } | Op::Conv(_) | Op::Pool { .. }
        )
}

/// Whether maps can also come before it.
pub fn takes_maps(op: &Op) -> bool {
    matches!(
        op,
        Op::Reduce { .. } | Op::Scan { .. } | Op::Normalize { .. }
    )
}

/// Whether a reshape only divides axes, and adds or drops those of size one. Strides can
/// always express that.
pub fn only_splits(from: &[usize], to: &[usize]) -> bool {
    let is_cut = |elements: usize| {
        (0..=to.len()).any(|axis| to[..axis].iter().product::<usize>() == elements)
    };
    (0..from.len()).all(|axis| is_cut(from[..axis].iter().product()))
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// It is one literal everywhere, and so takes no operand.
    pub is_literal: bool,
    /// Some stored tensor that it is mapped from is seen through strides, so a reshape may
    /// not be able to reach that.
    pub is_strided: bool,
    /// It is mapped from the result of an anchor that nothing else reads.
    pub follows_anchor: bool,
    /// That anchor is a product or a convolution, and only permutations lie between.
    pub follows_product: bool,
    /// It depends on no input, and is small enough for lowering to compute.
    pub folds: bool,
}

/// By value.
pub fn traits(graph: &Graph, uses: &Uses) -> Vec<Traits> {
    let mut traits = vec![Traits::default(); graph.types.len()];
    // For each value that depends on no input, the elements of the constants behind it.
    let mut known = vec![None::<usize>; graph.types.len()];
    for node in graph.nodes.iter().filter(|node| node.outputs.len() == 1) {
        let (output, elements) = (node.outputs[0].0, graph[node.outputs[0]].elements());
        let behind = node
            .inputs
            .iter()
            .try_fold(0, |most, input| Some(known[input.0]?.max(most)));
        let folds = behind.is_some_and(|behind| elements <= behind + SMALL_CONSTANT);
        known[output] = match node.op {
            Op::Constant(_) => Some(elements),
            _ if folds && !node.inputs.is_empty() => behind.map(|behind| {
                if matches!(node.op, Op::View(_)) {
                    behind
                } else {
                    elements
                }
            }),
            _ => behind,
        };
        let inputs = || node.inputs.iter().map(|input| traits[input.0]);
        let follows_anchor = node
            .inputs
            .iter()
            .any(|&input| traits[input.0].follows_anchor && uses.private_producer(input).is_some());
        let follows_product = node.op != Op::View(View::Reshape)
            && node.inputs.iter().any(|&input| {
                traits[input.0].follows_product && uses.private_producer(input).is_some()
            });
        let is_literal = matches!(node.op, Op::View(_)) && inputs().all(|input| input.is_literal);
        traits[output] = match node.op {
            Op::Fill(_) => Traits {
                is_literal: true,
                ..Traits::default()
            },
            Op::Map(_) | Op::View(View::Reshape) => Traits {
                is_literal,
                is_strided: inputs().any(|input| input.is_strided),
                follows_anchor,
                follows_product,
                folds,
            },
            Op::View(ref view) => Traits {
                is_literal,
                is_strided: !is_literal && graph[node.inputs[0]].elements() > 1,
                follows_anchor: follows_anchor && matches!(view, View::Permute(_)),
                follows_product: follows_product && matches!(view, View::Permute(_)),
                folds,
            },
            ref op => Traits {
                follows_anchor: is_anchor(op) && !folds,
                follows_product: matches!(op, Op::MatMul | Op::Conv(_)) && !folds,
                folds,
                ..Traits::default()
            },
        };
    }
    traits
}
