//! GELU written out as parts, and small powers.

use super::matcher::Matcher;
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use tensorplan_core::DType;
use tensorplan_core::expression::ScalarOp::{Add, Div, Erf, Gelu, Mul, Pow};
use tensorplan_graph::ir::{Node, Op, ValueId};

/// The product of `x`, ½ and `1 + erf(x / √2)`, in any order.
pub fn gelu(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let output = *node.outputs.first()?;
    // Exporters write the constants with `f32`'s digits, or fewer for a narrow float.
    let tolerance = match matcher.graph[output].dtype {
        DType::F64 => 1e-15,
        DType::F32 => 1e-7,
        _ => 4e-3,
    };
    let is = |value, expected: f64| {
        matcher
            .constant(value)
            .is_some_and(|constant| (constant / expected - 1.0).abs() < tolerance)
    };
    let argument = |sum: ValueId| {
        let [scaled] = matcher.either(Add, sum, |erf, one| {
            matcher.map(Erf, erf).filter(|_| is(one, 1.0))
        })?;
        let divided = matcher
            .map(Div, scaled)
            .filter(|&[_, root]| is(root, SQRT_2))
            .map(|[input, _]| input);
        divided.or_else(|| {
            matcher.either(Mul, scaled, |input, root| {
                is(root, FRAC_1_SQRT_2).then_some(input)
            })
        })
    };
    let input = matcher.either(Mul, output, |product, third| {
        let [first, second] = matcher.map(Mul, product)?;
        let factors = [first, second, third];
        let input = factors.into_iter().find_map(argument)?;
        (factors.contains(&input) && factors.iter().any(|&half| half != input && is(half, 0.5)))
            .then_some(input)
    })?;
    Some(vec![Node {
        op: Op::Map(Gelu),
        inputs: vec![input],
        ..node.clone()
    }])
}

/// A square or a cube, as products.
pub fn small_power(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let output = *node.outputs.first()?;
    let [base, exponent] = matcher
        .map(Pow, output)
        .filter(|_| matcher.graph[output].dtype.is_float())?;
    let times_base = |factor| Node {
        op: Op::Map(Mul),
        inputs: vec![factor, base],
        ..node.clone()
    };
    match matcher.constant(exponent)? {
        2.0 => Some(vec![times_base(base)]),
        3.0 if !matcher.graph[output].dtype.is_narrow_float() => {
            let mut nodes = matcher.beside(node);
            let square = nodes.map(Mul, [base, base]);
            Some(nodes.ending_with(times_base(square)))
        }
        _ => None,
    }
}
