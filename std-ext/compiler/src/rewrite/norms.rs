//! Layer norm and RMS norm, written out as parts.

use super::matcher::Matcher;
use tensorplan_core::Scalar;
use tensorplan_core::descriptor::{Axes, Normalization, Reduction};
use tensorplan_core::expression::ScalarOp::{self, Add, Div, Max, Mul, Pow, Sqrt, Sub};
use tensorplan_graph::ir::{Node, Op, TensorType, ValueId};

/// What a norm divides by: the root of a value's mean square, plus ε, along some axes.
#[derive(Clone, Copy)]
struct Spread {
    squared: ValueId,
    epsilon: f64,
    axes: Axes,
}

/// `d / √(mean(d²) + ε)`, perhaps with a scale. It is a layer norm of `x` if `d = x − mean(x)`.
pub fn norm(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let output = *node.outputs.first()?;
    let divided = matcher.map(Div, output).and_then(|[deviations, divisor]| {
        Some((deviations, (spread(matcher, divisor, root)?, None)))
    });
    let (deviations, (spread, scale)) = divided.or_else(|| {
        matcher.either(Mul, output, |deviations, other| {
            Some((deviations, factor(matcher, other)?))
        })
    })?;
    let [centred, squared] =
        [deviations, spread.squared].map(|value| uncentred(matcher, value, spread.axes));
    let (normalization, input) = match (centred, squared) {
        (Some(input), Some(same)) if matcher.uncast(input) == matcher.uncast(same) => {
            (Normalization::Layer, input)
        }
        _ if matcher.uncast(spread.squared) == matcher.uncast(deviations) => {
            (Normalization::Rms, deviations)
        }
        _ => return None,
    };
    normalized(
        matcher,
        node,
        (normalization, spread),
        input,
        scale.map(|scale| (Mul, scale)).as_slice(),
    )
}

/// A layer norm as TensorFlow writes a batch norm: `x · f + (bias − mean(x) · f)`.
pub fn distributed_layer_norm(matcher: &mut Matcher<'_>, node: &Node) -> Option<Vec<Node>> {
    let (input, spread, steps) =
        matcher.either(Add, *node.outputs.first()?, |product, offset| {
            let [bias, shift] = matcher.map(Sub, offset)?;
            matcher.either(Mul, product, |input, shared| {
                let (spread, scale) = factor(matcher, shared)?;
                let centre = matcher.either(Mul, shift, |centre, same| {
                    matcher
                        .spread(centre, |centre| mean(matcher, centre))
                        .filter(|_| same == shared)
                })?;
                (centre == (input, spread.axes)
                    && uncentred(matcher, spread.squared, spread.axes)? == input)
                    .then_some((input, spread, [(Mul, scale?), (Add, bias)]))
            })
        })?;
    normalized(matcher, node, (Normalization::Layer, spread), input, &steps)
}

/// The norm of `input`, followed by some binary operations.
fn normalized(
    matcher: &mut Matcher<'_>,
    node: &Node,
    (normalization, spread): (Normalization, Spread),
    input: ValueId,
    steps: &[(ScalarOp, ValueId)],
) -> Option<Vec<Node>> {
    let TensorType { dtype, shape } =
        Some(&matcher.graph[node.outputs[0]]).filter(|output| output.dtype.is_float())?;
    let (mut op, mut inputs) = (
        Op::Normalize {
            normalization,
            axes: spread.axes,
            epsilon: spread.epsilon.into(),
        },
        vec![input],
    );
    let mut nodes = matcher.beside(node);
    for &(step, operand) in steps {
        (op, inputs) = (
            Op::Map(step),
            vec![nodes.add(op, inputs, *dtype, shape), operand],
        );
    }
    Some(nodes.ending_with(Node {
        op,
        inputs,
        ..node.clone()
    }))
}

/// `x`, if the value is `x − mean(x)`.
fn uncentred(matcher: &Matcher<'_>, value: ValueId, axes: Axes) -> Option<ValueId> {
    let [input, centre] = matcher.map(Sub, value)?;
    (matcher.spread(centre, |centre| mean(matcher, centre))? == (matcher.uncast(input), axes))
        .then_some(input)
}

type Moment = Option<((ValueId, f64), Axes)>;

fn spread(
    matcher: &Matcher<'_>,
    value: ValueId,
    rule: fn(&Matcher<'_>, ValueId) -> Moment,
) -> Option<Spread> {
    matcher
        .spread(value, |value| rule(matcher, value))
        .map(|((squared, epsilon), axes)| Spread {
            squared,
            epsilon,
            axes,
        })
}

/// One over a spread, and any scale that it has been multiplied by.
fn factor(matcher: &Matcher<'_>, value: ValueId) -> Option<(Spread, Option<ValueId>)> {
    let plain = spread(matcher, value, inverse_root).map(|spread| (spread, None));
    plain.or_else(|| {
        matcher.either(Mul, value, |factor, scale| {
            Some((spread(matcher, factor, inverse_root)?, Some(scale)))
        })
    })
}

fn root(matcher: &Matcher<'_>, value: ValueId) -> Moment {
    mean_square(matcher, matcher.map::<1>(Sqrt, matcher.unshaped(value))?[0])
}

fn inverse_root(matcher: &Matcher<'_>, value: ValueId) -> Moment {
    match (
        matcher.map(Div, matcher.unshaped(value)),
        matcher.map(Pow, matcher.unshaped(value)),
    ) {
        (Some([one, divisor]), _) if matcher.constant(one)? == 1.0 => root(matcher, divisor),
        (_, Some([base, power])) if matcher.constant(power)? == -0.5 => mean_square(matcher, base),
        _ => None,
    }
}

/// What is squared, and ε, in `mean(d²) + ε` or just `mean(d²)`.
fn mean_square(matcher: &Matcher<'_>, value: ValueId) -> Moment {
    let sum = matcher.either(Add, matcher.unshaped(value), |mean, epsilon| {
        Some((mean, matcher.constant(epsilon)?))
    });
    let (value, epsilon) = sum.unwrap_or((value, 0.0));
    let base = |value| {
        matcher
            .map(Mul, value)
            .filter(|[left, right]| left == right)
            .map(|[base, _]| base)
    };
    // Keras takes off the squared mean of the deviations, which is zero but for rounding.
    let floored = matcher
        .map(Max, value)
        .filter(|&[_, zero]| matcher.constant(zero) == Some(0.0))
        .map_or(value, |[value, _]| value);
    let (value, correction) = matcher
        .map(Sub, floored)
        .map_or((floored, None), |[value, correction]| {
            (value, Some(correction))
        });
    let (squares, axes) = mean(matcher, value)?;
    let squared = base(squares)?;
    let is_zero = |correction| {
        Some(
            mean(matcher, base(correction)?)? == (squared, axes)
                && uncentred(matcher, squared, axes).is_some(),
        )
    };
    correction
        .map_or(Some(true), is_zero)?
        .then_some(((squared, epsilon), axes))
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
