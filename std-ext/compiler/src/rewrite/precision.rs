//! Narrows the factors of products, where the user has asked for that.

use super::matcher::Matcher;
use super::replacement::Replacement;
use tensorplan_core::expression::ScalarOp::{Abs, Cast, Eq, Max, Min, Where};
use tensorplan_core::{DType, bf16, f16};
use tensorplan_graph::ir::{Node, Op, ValueId, View};

/// The precision of the factors of `f32` matrix products, convolutions and attention.
/// Their sums, and all other operations, stay `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// All 24 bits.
    #[default]
    F32,
    /// As few as 11 bits, on a device that is faster so. Processors use all 24.
    Tf32,
    /// 11 bits, and no more than 65,504.
    F16,
    /// 8 bits.
    Bf16,
}

impl Precision {
    /// The dtype that factors are stored in, with its greatest finite value.
    pub(super) fn narrow(self) -> Option<(DType, f64)> {
        match self {
            Self::F32 | Self::Tf32 => None,
            Self::F16 => Some((DType::F16, f16::MAX.to_f64())),
            Self::Bf16 => Some((DType::BF16, bf16::MAX.to_f64())),
        }
    }
}

/// A mask stays as it is, so that one of `f32::MIN` keeps its meaning.
pub fn narrow_factors(
    matcher: &mut Matcher<'_>,
    node: &Node,
    (dtype, greatest): (DType, f64),
) -> Option<Vec<Node>> {
    let (graph, count) = match node.op {
        Op::MatMul | Op::Conv(_) => (matcher.graph, 2),
        Op::Attention { .. } => (matcher.graph, 3),
        _ => return None,
    };
    (graph[node.inputs[0]].dtype == DType::F32).then_some(())?;
    let factors: Vec<_> = node.inputs[..count]
        .iter()
        .map(|&factor| (matcher.views_of(factor), matcher.is_constant(factor)))
        .collect();
    let (mut nodes, mut inputs) = (matcher.beside(node), node.inputs.clone());
    // Each cast goes before any views, where it joins the kernel that makes the factor.
    for (input, ((source, views), is_constant)) in inputs.iter_mut().zip(factors) {
        let shape = &graph[source].shape;
        let wide = if is_constant {
            saturated(&mut nodes, source, shape, greatest)
        } else {
            source
        };
        let narrow = nodes.add(Op::Map(Cast), [wide], dtype, shape);
        *input = views
            .into_iter()
            .fold(narrow, |seen, (view, shape): (&View, _)| {
                nodes.view(view.clone(), seen, shape)
            });
    }
    Some(nodes.ending_with(Node {
        inputs,
        ..node.clone()
    }))
}

/// Finite values stay finite when they are narrowed.
fn saturated(
    nodes: &mut Replacement<'_, '_>,
    value: ValueId,
    shape: &[usize],
    greatest: f64,
) -> ValueId {
    let [low, high, infinity] = [-greatest, greatest, f64::INFINITY]
        .map(|bound| nodes.add(Op::Fill(bound.into()), [], DType::F32, shape));
    let (magnitude, raised) = (nodes.map(Abs, [value]), nodes.map(Max, [value, low]));
    let (is_infinite, held) = (
        nodes.add(Op::Map(Eq), [magnitude, infinity], DType::Bool, shape),
        nodes.map(Min, [raised, high]),
    );
    nodes.map(Where, [is_infinite, value, held])
}
