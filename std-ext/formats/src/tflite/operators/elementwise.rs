//! Operators whose output has the shape of their inputs.

use crate::Fault;
use crate::tflite::node::{Node, int8_parameters, scales};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{QuantizedAdd, QuantizedSoftmax};
use tensorplan_graph::Tensor;

pub fn add(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    let inputs = [
        int8_parameters(&node.input_info(0)?)?,
        int8_parameters(&node.input_info(1)?)?,
    ];
    let add = QuantizedAdd::new(
        inputs,
        int8_parameters(node.output)?.0,
        node.output_range(0)?,
    );
    Ok(node.input(0)?.quantized_add(add, &node.input(1)?)?)
}

pub fn softmax(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    let dtype = node.output.dtype()?;
    let levels: i32 = if dtype == DType::I16 { 1 << 16 } else { 1 << 8 };
    let is_standard = (scales(node.output)?[0] * levels as f32 - 1.0).abs() <= 0.001
        && node.output.zero_points == [i64::from(-levels / 2)];
    if !is_standard {
        return Err(Fault::Unusable(format!(
            "the output must have the scale 1/{levels} and the zero point {}",
            -levels / 2
        )));
    }
    let softmax = QuantizedSoftmax::new(
        node.option(0, 0f32)?,
        int8_parameters(&node.input_info(0)?)?.0,
    );
    Ok(node.input(0)?.quantized_softmax(softmax, dtype)?)
}
