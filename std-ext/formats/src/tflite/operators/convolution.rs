//! Convolutions and fully connected layers, which are all one operation.

use crate::Fault;
use crate::tflite::node::{Node, four_axes, int8_parameters, scales};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{QuantizedConv, Window};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Array, Tensor};

pub fn conv(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    let weights = node.input(1)?;
    convolve(node, &weights, 3)
}

pub fn depthwise(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    let weights = node.input(1)?.permute([3, 1, 2, 0])?;
    convolve(node, &weights, 4)
}

/// In both kinds of options, the activation is followed by the dilations along
/// the width and the height.
fn convolve(
    node: &mut Node<'_, '_>,
    weights: &Tensor,
    activation_field: usize,
) -> Result<Tensor, Fault> {
    if node
        .input_info(1)?
        .zero_points
        .iter()
        .any(|&zero_point| zero_point != 0)
    {
        return Err(Fault::Unusable(
            "a convolution's int8 weights must have the zero point 0".into(),
        ));
    }
    let (image, [filters, height, width, _]) = (node.input(0)?, four_axes(weights, "the weights")?);
    let dilations = [
        node.size_option(activation_field + 2, 1)?,
        node.size_option(activation_field + 1, 1)?,
    ];
    let conv = QuantizedConv {
        window: node.windows(&image, [height, width], dilations)?,
        input_zero_point: int8_parameters(&node.input_info(0)?)?.1,
        weight_zero_point: 0,
        output: node.output_range(activation_field)?,
        residual: None,
    };
    let multipliers = multipliers(node, |input, weight| f64::from(input) * f64::from(weight))?;
    Ok(image.quantized_conv(conv, weights, &bias(node, filters)?, &multipliers)?)
}

pub fn fully_connected(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    if node.option(1, 0u8)? != 0 {
        return Err(Fault::Unusable("shuffled weights are not supported".into()));
    }
    let (input, weights, weight_info) = (node.input(0)?, node.input(1)?, node.input_info(1)?);
    let &[filters, depth @ (1..)] = &weight_info.shape[..] else {
        return Err(Fault::Unusable(format!(
            "the weights must be a matrix, but have the shape {:?}",
            weight_info.shape
        )));
    };
    let (weight_zero_point, multipliers) = if weight_info.scales.len() == 1 {
        // With one scale, TensorFlow Lite rounds this product to f32.
        (
            int8_parameters(&weight_info)?.1,
            multipliers(node, |input, weight| f64::from(input * weight))?,
        )
    } else if weight_info
        .zero_points
        .iter()
        .all(|&zero_point| zero_point == 0)
    {
        (
            0,
            multipliers(node, |input, weight| f64::from(input) * f64::from(weight))?,
        )
    } else {
        return Err(Fault::Unusable(
            "per-channel weights must have the zero point 0".into(),
        ));
    };
    let conv = QuantizedConv {
        window: [Window::of(1); 2],
        input_zero_point: int8_parameters(&node.input_info(0)?)?.1,
        weight_zero_point,
        output: node.output_range(0)?,
        residual: None,
    };
    let elements: usize = input.fixed_shape()?.iter().product();
    if !elements.is_multiple_of(depth) {
        return Err(Fault::Unusable(format!(
            "the weights take rows of {depth}, but the input has {elements} elements"
        )));
    }
    let rows = input.reshape([elements / depth, 1, 1, depth])?;
    let weights = weights.reshape([filters, 1, 1, depth])?;
    let result = rows.quantized_conv(conv, &weights, &bias(node, filters)?, &multipliers)?;
    Ok(result.named(node.label).reshape(&node.output.shape)?)
}

fn bias(node: &mut Node<'_, '_>, filters: usize) -> Result<Tensor, Fault> {
    if node.has_input(2) {
        Ok(node.input(2)?.reshape([filters])?)
    } else {
        Ok(Tensor::constant(Array::zeros(DType::I32, &[filters])?))
    }
}

/// For each scale of the weights, its `product` with the input's, over the output's.
fn multipliers(
    node: &Node<'_, '_>,
    product: fn(f32, f32) -> f64,
) -> Result<Vec<Multiplier>, Fault> {
    let (input, output) = (
        int8_parameters(&node.input_info(0)?)?.0,
        int8_parameters(node.output)?.0,
    );
    let multiplier =
        |&weight: &f32| Multiplier::from_real(product(input, weight) / f64::from(output));
    Ok(scales(&node.input_info(1)?)?
        .iter()
        .map(multiplier)
        .collect())
}
