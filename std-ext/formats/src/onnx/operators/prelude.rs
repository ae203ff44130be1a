//! What every family of operators uses.

pub use super::super::node::{Node, missing_attribute, missing_input, number};
pub use super::super::proto::AttributeKind;
pub use super::super::value::{Quantized, Value, refuse, require, tensors, values};
pub use super::table::{Operator, binary, general, many, one, unary};
pub use tensorplan_core::descriptor::Reduction;
pub use tensorplan_core::{DType, Scalar};
pub use tensorplan_graph::{Dim, Keep, PadMode, Result, Tensor, shape};

/// The shape of a tensor that must have this many axes.
pub fn sizes<const RANK: usize>(tensor: &Tensor, role: &str) -> Result<[Dim; RANK]> {
    let shape = <&[Dim; RANK]>::try_from(tensor.shape()).cloned();
    shape.or_else(|_| {
        refuse(format!(
            "{role} must have {RANK} axes, but is {}",
            tensor.tensor_type()
        ))
    })
}

pub fn product(sizes: &[Dim]) -> Dim {
    sizes.iter().product()
}

/// The axes from `first` on.
pub fn axes_from(tensor: &Tensor, first: isize) -> Result<Vec<isize>> {
    Ok((tensor.axis("the first axis", first)? as isize..tensor.rank() as isize).collect())
}

/// A vector, shaped to broadcast along one axis of `like`.
pub fn along(vector: &Tensor, like: &Tensor, axis: isize) -> Result<Tensor> {
    let mut shape = vec![Dim::from(1); like.rank() - like.axis("the axis", axis)?];
    shape[0] = product(vector.shape());
    vector.reshape(shape)
}

/// A size as an `i64` scalar.
pub fn index(size: impl Into<Dim>) -> Result<Tensor> {
    Tensor::from_size(size, DType::I64)
}

pub fn plus(tensor: Tensor, addend: Option<Tensor>) -> Result<Tensor> {
    addend.map_or(Ok(tensor.clone()), |addend| {
        tensor.add(addend.cast(tensor.dtype()))
    })
}

pub fn times(tensor: Tensor, factor: f64) -> Result<Tensor> {
    if factor == 1.0 {
        Ok(tensor)
    } else {
        tensor.mul(factor)
    }
}

/// Applies a formula to narrow floats as `f32` and to integers as `f64`, and casts back.
pub fn in_full_precision(
    input: &Tensor,
    formula: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let wide = if input.dtype().is_integer() {
        DType::F64
    } else {
        input.dtype().computed()
    };
    formula(&input.cast(wide)?)?.cast(input.dtype())
}

/// The values, or the first error.
pub fn all<T, const N: usize>(results: [Result<T>; N]) -> Result<[T; N]> {
    let mut values = results.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    Ok(std::array::from_fn(|_| {
        values.next().expect("there are as many values as results")
    }))
}
