//! Softmax and the norms, all along the last axis.

use super::table::{Entry, FLOAT, INT8, Importer::*, REAL};
use crate::tflite::node::Node;
use crate::tflite::quantized::{fixed, table};
use crate::tflite::require;
use tensorplan_core::DType;
use tensorplan_core::descriptor::{Pooling, QuantizedSoftmax, QuantizedWideSoftmax};
use tensorplan_core::fixed_point::{exp_of_negative, rounding_shift};
use tensorplan_graph::{ConvOptions, Dim, Keep, Result, Tensor};

const LINE: Keep<isize> = Keep(-1);

pub const OPERATORS: &[Entry] = &[
    Entry::new("L2_NORMALIZATION", FLOAT | INT8, One(unit_length)),
    Entry::new("LOCAL_RESPONSE_NORMALIZATION", FLOAT, One(local_response)),
    Entry::new("LOG_SOFTMAX", FLOAT | INT8, One(log_softmax)),
    Entry::new("SOFTMAX", REAL, One(softmax)).note("From int8, the output may be int16."),
];

fn softmax(node: &Node<'_>) -> Result<Tensor> {
    let (elements, beta) = (node.input(0)?, node.option(0, 0f32)?);
    if !node.is_quantized(0) {
        return if beta == 1.0 {
            elements.softmax(-1)
        } else {
            elements.mul(beta)?.softmax(-1)
        };
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    if input.dtype == DType::I8 {
        output.expect((-0.5 / output.bounds[0] as f32, output.bounds[0]))?;
        return elements.quantized_softmax(QuantizedSoftmax::new(beta, input.scale), output.dtype);
    }
    output.expect((1.0 / 32768.0, 0))?;
    elements.quantized_wide_softmax(QuantizedWideSoftmax::new(beta, input.scale))
}

fn log_softmax(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node.input(0)?.log_softmax(-1);
    }
    let output = node.result()?;
    output.expect((1.0 / 16.0, 127))?;
    let to_q5 = QuantizedSoftmax::new(1.0, node.affine(0)?.scale).multiplier;
    require(
        to_q5.exponent >= 0 && to_q5.mantissa > 0,
        "the input's scale is too small",
    )?;
    // Anything further below the peak does not fit Q5.26, and counts as infinitely far.
    let radius = (31 << 26) >> to_q5.exponent;
    let exponentials = table(|byte| match i32::from(byte as u8) {
        distance if distance > radius => 0,
        distance => rounding_shift(exp_of_negative(to_q5.apply(-distance), 5), 12),
    })?;
    let elements = node.input(0)?;
    let differences = elements
        .cast(DType::I64)?
        .sub(elements.max(LINE)?.cast(DType::I64))?;
    let sums = differences
        .neg()?
        .cast(DType::U8)?
        .lookup(&exponentials)?
        .sum(LINE)?;
    let logarithms = fixed::logarithm(&sums.cast(DType::I64)?)?;
    let results = fixed::rescale(&differences.maximum(-radius - 1)?, to_q5)?.sub(logarithms)?;
    let is_near = differences.greater_equal(-radius)?;
    is_near.where_(
        &output.finish(&fixed::rounding_shift(&results, 22)?)?,
        i8::MIN,
    )
}

fn unit_length(node: &Node<'_>) -> Result<Tensor> {
    let elements = node.input(0)?;
    if !node.is_quantized(0) {
        return node
            .activation(0)?
            .apply(&elements.div(elements.norm(LINE)?.maximum(1e-6)?)?);
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    output.expect((1.0 / 128.0, 0))?;
    let squares = input
        .centred_as(elements, DType::I32)?
        .square()?
        .sum(LINE)?;
    let (mantissa, exponent) = fixed::inverse_square_root(&squares.cast(DType::I64)?)?;
    output.finish(&fixed::rescale_by(
        &input.centred(elements)?,
        mantissa,
        &exponent.add(7)?,
    )?)
}

fn local_response(node: &Node<'_>) -> Result<Tensor> {
    let elements = node.input(0)?;
    let radius =
        (node.option(0, 0u32)? as usize).min(elements.size(-1)?.require_fixed("a local response")?);
    let [bias, alpha, beta] = [
        node.option(1, 0f32)?,
        node.option(2, 0f32)?,
        node.option(3, 0f32)?,
    ];
    let lines = elements
        .square()?
        .reshape([Dim::from("_"), 1.into(), elements.size(-1)?])?;
    let (taps, options) = (
        2 * radius + 1,
        ConvOptions {
            stride: &[1],
            padding: &[[radius; 2]],
            dilation: &[],
        },
    );
    let means = lines
        .pool(Pooling::PaddedAverage, &[taps], options)?
        .reshape(elements.shape())?;
    elements.mul(means.mul(alpha * taps as f32)?.add(bias)?.pow(-beta)?)
}
