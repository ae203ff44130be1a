//! What an operator's importer sees of its node.

use super::context::{Context, Value};
use super::quantized::{Activation, Affine, Numbers};
use super::schema::Operator;
use super::tensor_info::TensorInfo;
use super::variables::Variable;
use super::{constants, unusable};
use bytemuck::Pod;
use std::slice::SliceIndex;
use tensorplan_core::DType;
use tensorplan_graph::{Dim, Result, Tensor};

/// One node, with its inputs as they have been recorded.
pub struct Node<'a> {
    pub context: &'a Context<'a>,
    pub subgraph: i32,
    pub operator: &'a Operator<'a>,
    pub inputs: Vec<Option<(Value, TensorInfo<'a>)>>,
    pub outputs: Vec<TensorInfo<'a>>,
}

impl<'a> Node<'a> {
    pub fn has_input(&self, position: usize) -> bool {
        self.operand(position).is_ok()
    }

    fn operand(&self, position: usize) -> Result<&(Value, TensorInfo<'a>)> {
        let operand = self.inputs.get(position).and_then(Option::as_ref);
        operand.ok_or_else(|| unusable(format!("input {position} is missing")))
    }

    /// All the inputs, which must be tensors.
    pub fn tensors(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len())
            .map(|position| self.input(position))
            .collect()
    }

    pub fn value(&self, position: usize) -> Result<&Value> {
        Ok(&self.operand(position)?.0)
    }

    pub fn values(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len())
            .map(|position| self.value(position).cloned())
            .collect()
    }

    pub fn input(&self, position: usize) -> Result<&Tensor> {
        self.value(position)?.tensor()
    }

    pub fn info(&self, position: usize) -> Result<&TensorInfo<'a>> {
        Ok(&self.operand(position)?.1)
    }

    /// The first output.
    pub fn output(&self) -> Result<&TensorInfo<'a>> {
        self.outputs
            .first()
            .ok_or_else(|| unusable("it has no output"))
    }

    /// An input as `f32`, if it is quantised or of a narrower float.
    pub fn floats(&self, position: usize) -> Result<Tensor> {
        let (tensor, info) = (self.input(position)?, self.info(position)?);
        Ok(match tensor.known_array() {
            _ if tensor.dtype() == DType::F32 => tensor.clone(),
            Some(array) => Tensor::constant(constants::dequantize(&array, info)?),
            None if tensor.dtype().is_float() => tensor.cast(DType::F32)?,
            None => self.affine(position)?.dequantize(tensor)?,
        })
    }

    /// An optional input of a float layer.
    pub fn optional_floats(&self, position: usize) -> Result<Option<Tensor>> {
        self.has_input(position)
            .then(|| self.floats(position))
            .transpose()
    }

    /// Whether an input holds quantised numbers, of 8 or 16 bits.
    pub fn is_quantized(&self, position: usize) -> bool {
        self.info(position).is_ok_and(|info| {
            !info.scales.is_empty() && matches!(info.dtype(), Ok(DType::I8 | DType::I16))
        })
    }

    /// The quantisation of an input.
    pub fn affine(&self, position: usize) -> Result<Affine> {
        Affine::of(self.info(position)?)
    }

    /// A quantised input.
    pub fn numbers(&self, position: usize) -> Result<Numbers> {
        Ok(Numbers {
            elements: self.input(position)?.clone(),
            affine: self.affine(position)?,
        })
    }

    /// The quantisation of the first output.
    pub fn result(&self) -> Result<Affine> {
        Affine::of(self.output()?)
    }

    /// The elements of an input that decides a shape. They may be negative, and may depend on
    /// open dimensions.
    pub fn sizes(&self, position: usize) -> Result<Vec<Dim>> {
        self.context.sizes(self.input(position)?)
    }

    /// The same, as numbers.
    pub fn integers<T: TryFrom<i128>>(&self, position: usize) -> Result<Vec<T>> {
        let integer = |size: &Dim| {
            let number = number(size)?;
            number
                .try_into()
                .map_err(|_| unusable(format!("input {position} cannot hold {number}")))
        };
        self.sizes(position)?.iter().map(integer).collect()
    }

    /// The only element of such an input.
    pub fn integer<T: TryFrom<i128>>(&self, position: usize) -> Result<T> {
        let only = <[T; 1]>::try_from(self.integers(position)?).map(|[only]| only);
        only.map_err(|_| unusable(format!("input {position} must have one element")))
    }

    /// An input that gives a shape.
    pub fn shape(&self, position: usize) -> Result<Vec<Dim>> {
        let sizes = self.sizes(position)?;
        match sizes
            .iter()
            .find(|size| size.number().is_some_and(|number| number < 0))
        {
            Some(size) => Err(unusable(format!("input {position} has the size {size}"))),
            None => Ok(sizes),
        }
    }

    /// An input that gives some axes of the output. If the file declares those, the data that
    /// the input may depend on does not count, as in TensorFlow Lite Micro.
    pub fn output_shape(
        &self,
        position: usize,
        axes: impl SliceIndex<[usize], Output = [usize]>,
    ) -> Result<Vec<Dim>> {
        let output = self.output()?;
        let is_needed = self.input(position)?.known_integers().is_none() && !output.has_open_axes();
        match output.shape.get(axes) {
            Some(declared @ [_, ..]) if is_needed => Ok(declared.iter().map(Dim::from).collect()),
            _ => self.shape(position),
        }
    }

    /// A field of the operator's options.
    pub fn option<T: Pod>(&self, field: usize, default: T) -> Result<T> {
        Ok(self.operator.options.scalar(field, default)?)
    }

    pub fn flag(&self, field: usize) -> Result<bool> {
        Ok(self.option(field, 0u8)? != 0)
    }

    pub fn axis_option(&self, field: usize) -> Result<isize> {
        Ok(self.option(field, 0i32)? as isize)
    }

    /// A size from the options, which must be positive.
    pub fn size_option(&self, field: usize, default: i32) -> Result<usize> {
        match self.option(field, default)? {
            size @ 1.. => Ok(size as usize),
            size => Err(unusable(format!(
                "option {field} must be positive, but is {size}"
            ))),
        }
    }

    pub fn activation(&self, field: usize) -> Result<Activation> {
        Activation::from_code(self.option(field, 0u8)?)
    }

    /// Sets the state that a recurrent layer has as an input.
    pub fn update(&self, position: usize, value: &Tensor) -> Result<()> {
        let info = self.info(position)?;
        if !info.is_variable {
            return Err(info.fault("is a layer's state, but not a variable").into());
        }
        let variable = Variable::Layer(self.subgraph, self.operator.inputs[position]);
        self.context
            .variables
            .write(&variable, &value.reshape(&info.shape)?, info)
    }
}

/// The sizes of a tensor that must have `N` axes.
pub fn axes<'a, const N: usize>(tensor: &'a Tensor, role: &str) -> Result<&'a [Dim; N]> {
    tensor.shape().try_into().map_err(|_| {
        unusable(format!(
            "{role} must have {N} axes, but has the shape {:?}",
            tensor.shape()
        ))
    })
}

/// The same, which must all be fixed and positive.
pub fn fixed_axes<const N: usize>(tensor: &Tensor, role: &str) -> Result<[usize; N]> {
    axes::<N>(tensor, role)?;
    let shape = tensor.fixed_shape()?;
    match shape.contains(&0) {
        true => Err(unusable(format!("{role} has no elements"))),
        false => Ok(std::array::from_fn(|axis| shape[axis])),
    }
}

/// The value of a size that may be negative. For an open one, this error has the model
/// recorded again once its sizes are known.
pub fn number(size: &Dim) -> Result<i128> {
    size.number().map_or_else(
        || size.require_fixed("this operator").map(|size| size as i128),
        Ok,
    )
}
