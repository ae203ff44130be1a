//! What an operator's importer sees of its node.

use super::schema::{Model, Operator, TensorInfo};
use crate::Fault;
use bytemuck::Pod;
use std::collections::HashMap;
use tensorplan_core::descriptor::Window;
use tensorplan_core::fixed_point::OutputRange;
use tensorplan_graph::{Array, Tensor};

/// The tensors that have been recorded so far, by their index in the file.
pub struct Values<'a> {
    model: &'a Model<'a>,
    tensors: HashMap<i32, Tensor>,
}

impl<'a> Values<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self {
            model,
            tensors: HashMap::new(),
        }
    }

    pub fn define(&mut self, index: i32, tensor: Tensor) {
        self.tensors.insert(index, tensor);
    }

    /// A tensor that has been defined, or else a constant.
    pub fn get(&mut self, index: i32) -> Result<Tensor, Fault> {
        if !self.tensors.contains_key(&index) {
            let info = self.model.tensor(index)?;
            if info.data.is_empty() && !info.shape.contains(&0) {
                return Err(Fault::Unusable(format!(
                    "tensor {:?} is read before anything writes it",
                    info.name
                )));
            }
            self.define(
                index,
                Tensor::constant(Array::from_bytes(info.dtype()?, &info.shape, info.data)?),
            );
        }
        Ok(self.tensors[&index].clone())
    }
}

/// One node, with what has been imported before it.
pub struct Node<'n, 'a> {
    pub model: &'n Model<'n>,
    pub operator: &'n Operator<'n>,
    pub output: &'n TensorInfo<'n>,
    /// How errors and reports name the node.
    pub label: &'n str,
    pub values: &'n mut Values<'a>,
}

impl<'n> Node<'n, '_> {
    pub fn has_input(&self, position: usize) -> bool {
        self.index(position).is_ok()
    }

    fn index(&self, position: usize) -> Result<i32, Fault> {
        let index = self
            .operator
            .inputs
            .get(position)
            .filter(|&&index| index >= 0);
        index
            .copied()
            .ok_or_else(|| Fault::Unusable(format!("input {position} is missing")))
    }

    pub fn input(&mut self, position: usize) -> Result<Tensor, Fault> {
        self.values.get(self.index(position)?)
    }

    pub fn input_info(&self, position: usize) -> Result<TensorInfo<'n>, Fault> {
        self.model.tensor(self.index(position)?)
    }

    /// A field of the operator's options.
    pub fn option<T: Pod>(&self, field: usize, default: T) -> Result<T, Fault> {
        self.operator.options.scalar(field, default)
    }

    /// A size from the options. A negative one becomes zero, which windows refuse.
    pub fn size_option(&self, field: usize, default: i32) -> Result<usize, Fault> {
        Ok(self.option(field, default)?.try_into().unwrap_or(0))
    }

    /// The windows of a convolution or pool of `image`. All such options start with
    /// the padding, the stride along the width, and the stride along the height.
    pub fn windows(
        &self,
        image: &Tensor,
        sizes: [usize; 2],
        dilations: [usize; 2],
    ) -> Result<[Window; 2], Fault> {
        let [_, height, width, _] = four_axes(image, "the input")?;
        let window = |axis: usize, input| {
            let stride = self.size_option(2 - axis, 0)?;
            let window = Window {
                stride,
                dilation: dilations[axis],
                ..Window::of(sizes[axis])
            };
            match self.option(0, 0u8)? {
                0 => Ok(window.padded_same(input)?),
                1 => Ok(window),
                code => Err(Fault::Unusable(format!(
                    "the padding {code} is neither SAME nor VALID"
                ))),
            }
        };
        Ok([window(0, height)?, window(1, width)?])
    }

    /// The output's range, under the fused activation in this field of the options.
    pub fn output_range(&self, activation_field: usize) -> Result<OutputRange, Fault> {
        let (scale, zero_point) = int8_parameters(self.output)?;
        let bounds = match self.option(activation_field, 0u8)? {
            0 => [f32::NEG_INFINITY, f32::INFINITY],
            1 => [0.0, f32::INFINITY],
            2 => [-1.0, 1.0],
            3 => [0.0, 6.0],
            code => {
                return Err(Fault::Unusable(format!(
                    "the fused activation {code} is not a kind of ReLU"
                )));
            }
        };
        // The cast saturates.
        let [min, max] = bounds.map(|real| ((real / scale).round() + f32::from(zero_point)) as i8);
        Ok(OutputRange::new(zero_point, min, max))
    }
}

pub fn four_axes(tensor: &Tensor, role: &str) -> Result<[usize; 4], Fault> {
    let shape = tensor.fixed_shape()?.try_into();
    shape.map_err(|shape| {
        Fault::Unusable(format!(
            "{role} must have four axes, but has the shape {shape:?}"
        ))
    })
}

/// The scales of a tensor, which must have some, all positive.
pub fn scales<'a>(info: &'a TensorInfo<'_>) -> Result<&'a [f32], Fault> {
    match info
        .scales
        .iter()
        .find(|scale| !(scale.is_finite() && **scale > 0.0))
    {
        Some(scale) => Err(Fault::Unusable(format!(
            "tensor {:?} has the scale {scale}",
            info.name
        ))),
        None if info.scales.is_empty() => Err(Fault::Unusable(format!(
            "tensor {:?} has no scale",
            info.name
        ))),
        None => Ok(&info.scales),
    }
}

/// The one scale and zero point of an int8 tensor.
pub fn int8_parameters(info: &TensorInfo<'_>) -> Result<(f32, i8), Fault> {
    match (
        scales(info)?,
        i8::try_from(info.zero_points.first().copied().unwrap_or(0)),
    ) {
        (&[scale], Ok(zero_point)) => Ok((scale, zero_point)),
        _ => Err(Fault::Unusable(format!(
            "tensor {:?} needs one scale, and a zero point that fits i8",
            info.name
        ))),
    }
}
