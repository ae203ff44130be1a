//! Activation functions.

use super::functions;
use super::table::{Entry, FLOAT, INT8, Importer::*, REAL};
use crate::tflite::node::Node;
use crate::tflite::quantized::{self, Activation, Curve, Numbers};

use tensorplan_core::DType;

use tensorplan_graph::{Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("ELU", REAL, Function(|x| x.elu(1))),
    Entry::new("GELU", REAL, One(gelu)),
    Entry::new("HARD_SWISH", FLOAT | INT8, One(hard_swish)),
    Entry::new("LEAKY_RELU", REAL, One(leaky_relu)),
    Entry::new("LOGISTIC", REAL, One(|node| curve(node, Curve::Sigmoid))),
    Entry::new("PRELU", REAL, One(prelu)),
    Entry::new("RELU", REAL, One(|node| clamp(node, Activation::RELU))),
    Entry::new("RELU6", REAL, One(|node| clamp(node, Activation::RELU_6))),
    Entry::new(
        "RELU_0_TO_1",
        REAL,
        One(|node| clamp(node, Activation::Clamp([0.0, 1.0]))),
    ),
    Entry::new(
        "RELU_N1_TO_1",
        REAL,
        One(|node| clamp(node, Activation::RELU_AROUND_0)),
    ),
    Entry::new("TANH", REAL, One(|node| curve(node, Curve::Tanh))),
];

fn gelu(node: &Node<'_>) -> Result<Tensor> {
    functions::apply(
        node,
        if node.flag(0)? {
            Tensor::gelu_tanh
        } else {
            Tensor::gelu
        },
    )
}

fn hard_swish(node: &Node<'_>) -> Result<Tensor> {
    match node.is_quantized(0) {
        true => quantized::hard_swish(node.input(0)?, node.affine(0)?, node.result()?),
        false => node.input(0)?.hard_swish(),
    }
}

fn clamp(node: &Node<'_>, activation: Activation) -> Result<Tensor> {
    match node.is_quantized(0) {
        true => node
            .numbers(0)?
            .converted(node.result()?.limited(activation)?),
        false => activation.apply(node.input(0)?),
    }
}

fn leaky_relu(node: &Node<'_>) -> Result<Tensor> {
    let (elements, slope) = (node.input(0)?, node.option(0, 0f32)?);
    match node.is_quantized(0) {
        true => node
            .numbers(0)?
            .sloped(&Numbers::scalar(slope, elements.dtype())?, node.result()?),
        false => elements.leaky_relu(slope),
    }
}

fn prelu(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return node.input(0)?.leaky_relu(node.floats(1)?);
    }
    // The slopes of int16 are int8.
    let elements = node.input(1)?.cast(node.input(0)?.dtype())?;
    node.numbers(0)?.sloped(
        &Numbers {
            elements,
            ..node.numbers(1)?
        },
        node.result()?,
    )
}

fn curve(node: &Node<'_>, curve: Curve) -> Result<Tensor> {
    let elements = node.input(0)?;
    if !node.is_quantized(0) {
        return if curve == Curve::Tanh {
            elements.tanh()
        } else {
            elements.sigmoid()
        };
    }
    let input = node.affine(0)?;
    node.result()?.expect(curve.output(input.dtype))?;
    match input.dtype {
        DType::I8 => curve.of_int8(elements, input),
        _ => curve.of_int16(&input.centred_as(elements, DType::I16)?, input.scale),
    }
}
