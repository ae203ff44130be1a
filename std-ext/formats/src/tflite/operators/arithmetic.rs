//! Arithmetic on two or more tensors, which broadcast.

use super::table::{COMPLEX, Entry, FLOAT, INT8, INTEGER, Importer::*, NUMBER};
use crate::tflite::node::Node;
use crate::tflite::quantized::{Affine, Numbers, common_scale, fixed, tabulate, tabulate_pair};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{Combination, QuantizedAdd};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("ADD", NUMBER | COMPLEX, One(add))
        .note("In int8, fused into a convolution or fully connected layer that feeds it."),
    Entry::new("ADD_N", NUMBER, One(add_all)),
    Entry::new(
        "ATAN2",
        FLOAT,
        One(|node| node.input(0)?.atan2(node.input(1)?)),
    ),
    Entry::new(
        "BITWISE_XOR",
        INTEGER,
        One(|node| node.input(0)?.xor(node.input(1)?)),
    ),
    Entry::new("DIV", FLOAT | INT8 | INTEGER, One(divide)),
    Entry::new("FLOOR_DIV", FLOAT | INTEGER, One(floor_divide)),
    Entry::new(
        "FLOOR_MOD",
        FLOAT | INTEGER,
        One(|node| node.input(0)?.modulo(node.input(1)?)),
    ),
    Entry::new(
        "MAXIMUM",
        NUMBER,
        One(|node| node.input(0)?.maximum(node.input(1)?)),
    ),
    Entry::new(
        "MINIMUM",
        NUMBER,
        One(|node| node.input(0)?.minimum(node.input(1)?)),
    ),
    Entry::new("MUL", NUMBER | COMPLEX, One(multiply)),
    Entry::new(
        "POW",
        FLOAT | INTEGER,
        One(|node| node.input(0)?.pow(node.input(1)?)),
    ),
    Entry::new(
        "RIGHT_SHIFT",
        INTEGER,
        One(|node| node.input(0)?.shift_right(node.input(1)?)),
    ),
    Entry::new("SQUARED_DIFFERENCE", NUMBER, One(squared_difference)),
    Entry::new("SUB", NUMBER | COMPLEX, One(subtract)),
];

/// The output's quantisation under the fused activation.
fn activated(node: &Node<'_>) -> Result<Affine> {
    node.result()?.limited(node.activation(0)?)
}

/// As many as leave room for a sum in 32 bits.
fn fraction_bits(node: &Node<'_>) -> Result<u32> {
    Ok(match node.input(0)?.dtype() {
        DType::I8 => QuantizedAdd::FRACTION_BITS,
        _ => 15,
    })
}

/// The first inputs as multiples of one scale, for a sum of many terms, and that scale.
pub fn terms(node: &Node<'_>, count: usize) -> Result<(Vec<Tensor>, f64)> {
    let inputs = (0..count)
        .map(|position| node.numbers(position))
        .collect::<Result<Vec<_>>>()?;
    let (common, bits) = (
        common_scale(inputs.iter().map(|input| input.affine.scale)),
        fraction_bits(node)?,
    );
    let term = |Numbers { elements, affine }: &Numbers| {
        let share = Multiplier::from_real(f64::from(affine.scale) / common);
        fixed::rescale(&affine.centred(elements)?.shift_left(bits)?, share)
    };
    Ok((
        inputs.iter().map(term).collect::<Result<_>>()?,
        common / f64::from(1 << bits),
    ))
}

fn linear(node: &Node<'_>, combination: Combination) -> Result<Tensor> {
    node.numbers(0)?.linear(
        combination,
        &node.numbers(1)?,
        fraction_bits(node)?,
        activated(node)?,
    )
}

fn add(node: &Node<'_>) -> Result<Tensor> {
    let (left, right) = (node.input(0)?, node.input(1)?);
    if !node.is_quantized(0) {
        return node.activation(0)?.apply(&left.add(right)?);
    }
    if left.dtype() != DType::I8 {
        return linear(node, Combination::Sum);
    }
    let (inputs, output) = ([node.affine(0)?, node.affine(1)?], activated(node)?);
    let inputs = inputs.map(|input| (input.scale, input.zero_point as i8));
    let add = QuantizedAdd::new(inputs, output.scale, output.output_range()?);
    tabulate_pair(left, right, |left, right| left.quantized_add(add, right))
}

fn add_all(node: &Node<'_>) -> Result<Tensor> {
    let sum = |first: &Tensor, rest: &[Tensor]| {
        rest.iter()
            .try_fold(first.clone(), |sum, term| sum.add(term))
    };
    if !node.is_quantized(0) {
        return sum(
            node.input(0)?,
            &Vec::from_iter(node.tensors()?.into_iter().skip(1).cloned()),
        );
    }
    let (terms, scale) = terms(node, node.inputs.len())?;
    node.result()?
        .requantize(&sum(&terms[0], &terms[1..])?, scale)
}

fn subtract(node: &Node<'_>) -> Result<Tensor> {
    match node.is_quantized(0) {
        true => linear(node, Combination::Difference),
        false => node
            .activation(0)?
            .apply(&node.input(0)?.sub(node.input(1)?)?),
    }
}

fn squared_difference(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node.input(0)?.sub(node.input(1)?)?.square();
    }
    let bits = if node.input(0)?.dtype() == DType::I8 {
        7
    } else {
        0
    };
    node.numbers(0)?.linear(
        Combination::SquaredDifference,
        &node.numbers(1)?,
        bits,
        node.result()?,
    )
}

fn multiply(node: &Node<'_>) -> Result<Tensor> {
    match node.is_quantized(0) {
        true => node.numbers(0)?.times(&node.numbers(1)?, activated(node)?),
        false => node
            .activation(0)?
            .apply(&node.input(0)?.mul(node.input(1)?)?),
    }
}

/// In int8, the product with the divisor's reciprocal, with both moved up to 31 bits.
fn divide(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node
            .activation(0)?
            .apply(&node.input(0)?.div(node.input(1)?)?);
    }
    let (left, right, output) = (node.affine(0)?, node.affine(1)?, activated(node)?);
    let multiplier =
        Multiplier::from_real(f64::from(left.scale) / right.product_scale(output.scale));
    let reciprocal = tabulate(node.input(1)?, |divisors| {
        let sizes = right.centred(divisors)?.abs()?.maximum(1)?;
        fixed::reciprocal_of_twice(&fixed::normalize(&sizes, &fixed::bit_length(&sizes)?)?)?
            .cast(DType::I32)
    })?;
    let divisors = right.centred(node.input(1)?)?;
    // The quotient is the sign, and is an error for a zero divisor.
    let dividends = left
        .centred(node.input(0)?)?
        .mul(divisors.abs()?.div(&divisors)?)?;
    let bits = fixed::bit_length(&dividends.maximum(dividends.not()?)?)?;
    let quotients = fixed::multiply(
        &fixed::normalize(&dividends, &bits)?,
        reciprocal.cast(DType::I64),
    )?;
    let exponent = bits
        .sub(fixed::bit_length(&divisors.abs()?)?)?
        .add(multiplier.exponent - 30)?;
    output.finish(&fixed::rescale_by(
        &quotients,
        multiplier.mantissa,
        &exponent.clamp(-62, 0)?,
    )?)
}

/// Unlike NumPy, this rounds a float quotient before it takes the floor.
fn floor_divide(node: &Node<'_>) -> Result<Tensor> {
    let (dividends, divisors) = (node.input(0)?, node.input(1)?);
    match dividends.dtype().is_float() {
        true => dividends.div(divisors)?.floor(),
        false => dividends.floor_div(divisors),
    }
}
