//! Mathematical functions of each element, and operators on complex numbers.

use super::table::{BOOL, COMPLEX, Entry, FLOAT, INTEGER, Importer::*, NUMBER, REAL};
use crate::tflite::node::Node;
use crate::tflite::quantized::{fixed, tabulate};
use crate::tflite::require;
use std::f64::consts::TAU;

use tensorplan_graph::{Result, Tensor};

/// A transform is a product with a matrix of this size squared.
const MAX_TRANSFORM_LENGTH: usize = 4096;

pub const OPERATORS: &[Entry] = &[
    Entry::new("ABS", NUMBER, One(abs)),
    Entry::new("CEIL", REAL, Function(Tensor::ceil)),
    Entry::new("COMPLEX_ABS", COMPLEX, Function(Tensor::abs)),
    Entry::new("COS", REAL, Function(Tensor::cos)),
    Entry::new("EXP", REAL, Function(Tensor::exp)),
    Entry::new("FLOOR", REAL, Function(Tensor::floor)),
    Entry::new("IMAG", COMPLEX, Function(Tensor::imag)),
    Entry::new("LOG", REAL, Function(Tensor::log)),
    Entry::new("LOGICAL_NOT", BOOL, Function(Tensor::not)),
    Entry::new("NEG", NUMBER, Function(Tensor::neg)),
    Entry::new("REAL", COMPLEX, Function(Tensor::real)),
    Entry::new("RFFT2D", FLOAT, One(real_transform))
        .note("As matrix products, of lengths up to 4,096."),
    Entry::new("ROUND", REAL, Function(Tensor::round)),
    Entry::new("RSQRT", REAL, One(rsqrt))
        .note("A quantised input below zero gives the greatest result."),
    Entry::new("SIGN", FLOAT | INTEGER, Function(Tensor::sign)),
    Entry::new("SIN", REAL, Function(Tensor::sin)),
    Entry::new("SQRT", REAL, Function(Tensor::sqrt)),
    Entry::new("SQUARE", NUMBER, Function(Tensor::square)),
];

/// `function` of the first input. Quantised numbers go through `f32`.
pub fn apply(node: &Node<'_>, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return function(node.input(0)?);
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    tabulate(node.input(0)?, |elements| {
        output.nearest(&function(&input.dequantize(elements)?)?.mul(output.scale.recip())?)
    })
}

fn abs(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node.input(0)?.abs();
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    tabulate(node.input(0)?, |elements| {
        output.requantize(&input.centred(elements)?.abs()?, input.scale)
    })
}

fn rsqrt(node: &Node<'_>) -> Result<Tensor> {
    /// What keeps the root of an integer an integer.
    const FRACTION_BITS: i32 = 20;
    if !node.is_quantized(0) {
        return node.input(0)?.rsqrt();
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    let multiplier = output
        .multiplier_from(f64::from(input.scale).sqrt().recip() / f64::from(1 << FRACTION_BITS));
    tabulate(node.input(0)?, |elements| {
        let values = input.centred(elements)?;
        let (mantissa, exponent) = fixed::inverse_square_root(&values)?;
        let root = fixed::rescale_by(&fixed::scalar(1)?, mantissa, &exponent.add(FRACTION_BITS)?)?;
        let result = output.finish(&fixed::rescale(&root, multiplier)?)?;
        values.greater(0)?.where_(&result, output.bounds[1])
    })
}

/// The Fourier transform of the last two axes, which are first cut or padded to the lengths.
fn real_transform(node: &Node<'_>) -> Result<Tensor> {
    let lengths: Vec<usize> = node.integers(1)?;
    let are_sound = lengths.len() == 2
        && lengths
            .iter()
            .all(|length| (1..=MAX_TRANSFORM_LENGTH).contains(length));
    require(are_sound, "a transform needs two lengths, from 1 to 4,096")?;
    let samples = node
        .floats(0)?
        .slice(-2, ..lengths[0] as isize)?
        .slice(-1, ..lengths[1] as isize)?;
    // The real and the imaginary part of the matrix from samples to frequencies.
    let matrices = |axis: isize, length: usize, frequencies: usize| -> Result<[Tensor; 2]> {
        let count = samples.size(axis)?.require_fixed("a transform")?;
        let angle = |index: usize| {
            -TAU * (index / frequencies * (index % frequencies) % length) as f64 / length as f64
        };
        let matrix = |part: fn(f64) -> f64| {
            let entries = (0..count * frequencies).map(|index| part(angle(index)) as f32);
            Tensor::new(&Vec::from_iter(entries), &[count, frequencies])
        };
        Ok([matrix(f64::cos)?, matrix(f64::sin)?])
    };
    let [cosines, sines] = matrices(-1, lengths[1], lengths[1] / 2 + 1)?;
    let [real, imaginary] = [samples.matmul(&cosines)?, samples.matmul(&sines)?];
    if lengths[0] == 1 {
        return real.complex(imaginary);
    }
    let [cosines, sines] = matrices(-2, lengths[0], lengths[0])?;
    let (cosines, sines) = (cosines.transpose()?, sines.transpose()?);
    let turned = cosines.matmul(&imaginary)?.add(sines.matmul(&real)?)?;
    cosines
        .matmul(&real)?
        .sub(sines.matmul(&imaginary)?)?
        .complex(turned)
}
