//! Layer norm and RMS norm, written out as parts.

use super::matcher::Matcher;
use tensorplan_core::Scalar;
use tensorplan_core::descriptor::{Axes, Normalization, Reduction};
use tensorplan_core::expression::ScalarOp::{Add, Div, Mul, Pow, Sqrt, Sub};
use tensorplan_graph::ir::{Node, Op, ValueId};

/// `d / √(mean(d²) + ε)`. It is a layer norm of `x` if `d = x − mean(x)`.
pub fn norm(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let output = *node.outputs.first()?;
    let root = |value| mean_square(matcher, matcher.map::<1>(Sqrt, matcher.unshaped(value))?[0]);
    let inverse_root = |value| {
        let [base, _] = matcher
            .map(Pow, matcher.unshaped(value))
            .filter(|&[_, power]| matcher.constant(power) == Some(-0.5))?;
        mean_square(matcher, base)
    };
    let (deviations, (squared, epsilon), axes) = matcher.quotient(output, root).or_else(|| {
        matcher.either(Mul, output, |deviations, factor| {
            matcher
                .spread(factor, inverse_root)
                .map(|(found, axes)| (deviations, found, axes))
        })
    })?;

    let centred = |value| {
        let [input, centre] = matcher.map(Sub, value)?;
        (matcher.spread(centre, |centre| mean(matcher, centre))
            == Some((matcher.uncast(input), axes)))
        .then_some(input)
    };
    let (normalization, input) = match (centred(deviations), centred(squared)) {
        (Some(input), Some(same)) if matcher.uncast(input) == matcher.uncast(same) => {
            (Normalization::Layer, input)
        }
        _ if matcher.uncast(squared) == matcher.uncast(deviations) => {
            (Normalization::Rms, deviations)
        }
        _ => return None,
    };
    let op = Op::Normalize {
        normalization,
        axes,
        epsilon: epsilon.into(),
    };
    matcher.graph[input].dtype.is_float().then(|| {
        vec![Node {
            op,
            inputs: vec![input],
            ..node.clone()
        }]
    })
}

/// What is squared, and ε, in `mean(d²) + ε` or just `mean(d²)`.
fn mean_square(matcher: &Matcher<'_>, value: ValueId) -> Option<((ValueId, f64), Axes)> {
    let sum = matcher.either(Add, matcher.unshaped(value), |mean, epsilon| {
        Some((mean, matcher.constant(epsilon)?))
    });
    let (value, epsilon) = sum.unwrap_or((value, 0.0));
    let (squares, axes) = mean(matcher, value)?;
    let [squared, _] = matcher
        .map(Mul, squares)
        .filter(|[left, right]| left == right)?;
    Some(((squared, epsilon), axes))
}

/// The input and axes of a sum that is divided by its count, or multiplied by one over it.
fn mean(matcher: &Matcher<'_>, value: ValueId) -> Option<(ValueId, Axes)> {
    let value = matcher.uncast(matcher.unshaped(value));
    let of_count = |sum, number, expected: fn(f64) -> f64| {
        let (input, axes) = matcher.reduction(Reduction::Sum, sum)?;
        let count: usize = axes
            .iter()
            .map(|axis| matcher.graph[input].shape.get(axis).unwrap_or(&0))
            .product();
        let expected = Scalar::from(expected(count as f64)).cast(matcher.graph[value].dtype);
        (matcher.constant(number)? == expected.real()).then(|| (matcher.uncast(input), axes))
    };
    match matcher.map(Div, value) {
        Some([sum, count]) => of_count(sum, count, |count| count),
        None => matcher.either(Mul, value, |sum, share| of_count(sum, share, f64::recip)),
    }
}
