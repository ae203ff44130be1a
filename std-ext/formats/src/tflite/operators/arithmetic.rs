//! Arithmetic on two or more tensors, which broadcast.

use super::table::{COMPLEX, Entry, FLOAT, INT8, INTEGER, Importer::*, NUMBER};
use crate::tflite::node::Node;
use crate::tflite::quantized::{Activation, Affine, fixed, tabulate};
use tensorplan_core::DType;
use tensorplan_core::descriptor::QuantizedAdd;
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

/// All the inputs as multiples of one scale, and that scale. It is twice the greatest of
/// theirs, over two to the power of the bits that they are given after the point.
pub fn at_common_scale(
    node: &Node<'_>,
    count: usize,
    fraction_bits: u32,
) -> Result<(Vec<Tensor>, f64)> {
    let inputs = (0..count)
        .map(|position| node.affine(position))
        .collect::<Result<Vec<_>>>()?;
    let common = 2.0 * f64::from(inputs.iter().map(|input| input.scale).fold(0.0, f32::max));
    let scaled = |(position, input): (usize, &Affine)| {
        let (values, share) = (
            input.centred(node.input(position)?)?,
            f64::from(input.scale) / common,
        );
        match fraction_bits {
            1.. if share == 0.5 => values.shift_left(fraction_bits - 1),
            _ => fixed::rescale(
                &values.shift_left(fraction_bits)?,
                Multiplier::from_real(share),
            ),
        }
    };
    let values = inputs
        .iter()
        .enumerate()
        .map(scaled)
        .collect::<Result<_>>()?;
    Ok((values, common / f64::from(1 << fraction_bits)))
}

/// As many as leave room for a sum in 32 bits.
pub fn fraction_bits(node: &Node<'_>) -> Result<u32> {
    Ok(match node.input(0)?.dtype() {
        DType::I8 => QuantizedAdd::FRACTION_BITS,
        _ => 15,
    })
}

/// A sum or a difference of the first `count` inputs.
fn linear(
    node: &Node<'_>,
    count: usize,
    activation: Activation,
    combine: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let fold = |terms: &[&Tensor]| {
        terms[1..]
            .iter()
            .try_fold(terms[0].clone(), |sum, term| combine(&sum, term))
    };
    if !node.is_quantized(0) {
        let terms = (0..count).map(|position| node.input(position));
        return activation.apply(&fold(&terms.collect::<Result<Vec<_>>>()?)?);
    }
    let (terms, scale) = at_common_scale(node, count, fraction_bits(node)?)?;
    let output = node.result()?.limited(activation)?;
    output.requantize(&fold(&Vec::from_iter(&terms))?, scale)
}

fn add(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) || node.input(0)?.dtype() != DType::I8 {
        return linear(node, 2, node.activation(0)?, |left, right| left.add(right));
    }
    let (inputs, output) = ([node.affine(0)?, node.affine(1)?], activated(node)?);
    let inputs = inputs.map(|input| (input.scale, input.zero_point as i8));
    let add = QuantizedAdd::new(inputs, output.scale, output.output_range()?);
    node.input(0)?.quantized_add(add, node.input(1)?)
}

fn add_all(node: &Node<'_>) -> Result<Tensor> {
    linear(
        node,
        node.inputs.len().max(1),
        Activation::NONE,
        |left, right| left.add(right),
    )
}

fn subtract(node: &Node<'_>) -> Result<Tensor> {
    linear(node, 2, node.activation(0)?, |left, right| left.sub(right))
}

fn squared_difference(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node.input(0)?.sub(node.input(1)?)?.square();
    }
    let output = node.result()?;
    let (terms, scale) = at_common_scale(node, 2, if output.dtype == DType::I8 { 7 } else { 0 })?;
    output.requantize(&terms[0].sub(&terms[1])?.square()?, scale * scale)
}

fn multiply(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node
            .activation(0)?
            .apply(&node.input(0)?.mul(node.input(1)?)?);
    }
    let (left, right, output) = (node.affine(0)?, node.affine(1)?, activated(node)?);
    let products = left
        .centred(node.input(0)?)?
        .mul(right.centred(node.input(1)?)?)?;
    output.requantize(&products, left.product_scale(right.scale))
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
