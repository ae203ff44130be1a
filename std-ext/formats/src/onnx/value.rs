//! What flows between nodes, and ONNX's element types.

use super::proto;
use std::rc::Rc;
use tensorplan_core::DType;
use tensorplan_graph::{Error, Result, Tensor};

#[derive(Clone)]
pub enum Value {
    Tensor(Tensor),
    /// A tensor that products can also take as the integers that it was made from.
    Dequantized(Tensor, Quantized),
    /// Four-bit weights, in eight bits each. Only their conversions to other types take them.
    Nibbles(Tensor),
    Sequence(Rc<[Tensor]>),
    /// An input that is left out, or an empty optional.
    Absent,
}

/// Integers that stand for `(values − zero_point) · scale`.
#[derive(Clone)]
pub struct Quantized {
    pub values: Tensor,
    /// A scalar, or a vector along `axis`. So is the zero point.
    pub scale: Tensor,
    pub zero_point: Option<Tensor>,
    pub axis: Option<usize>,
}

impl Value {
    pub fn tensor(&self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) | Self::Dequantized(tensor, _) => Ok(tensor.clone()),
            Self::Nibbles(_) => refuse("four-bit integers can only be dequantised or cast"),
            Self::Sequence(_) => refuse("a sequence is given where a tensor is needed"),
            Self::Absent => refuse("a tensor that is needed is left out"),
        }
    }

    pub fn constant(tensor: &proto::Tensor) -> Self {
        match tensor.array.clone().map(Tensor::constant) {
            Some(values) if nibble_dtype(tensor.fields.element).is_some() => Self::Nibbles(values),
            values => values.map_or(Self::Absent, Self::Tensor),
        }
    }

    pub fn sparse_constant(sparse: &proto::SparseTensor) -> Result<Self> {
        let (values, mut indices) = (
            Self::constant(&sparse.values).tensor()?,
            Self::constant(&sparse.indices).tensor()?,
        );
        let Ok(shape) = sparse
            .shape
            .iter()
            .map(|&size| usize::try_from(size))
            .collect::<Result<Vec<_>, _>>()
        else {
            return refuse(format!("a sparse tensor has the shape {:?}", sparse.shape));
        };
        let zeros = Tensor::zeros(values.dtype(), &shape)?;
        if indices.rank() == 2 {
            let strides = Vec::from_iter(
                (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as i64),
            );
            indices = indices.matmul(&Tensor::new(&strides, &[strides.len()])?)?;
        }
        zeros
            .flatten()?
            .scatter(&indices, values, 0)?
            .reshape(&shape)
            .map(Self::Tensor)
    }
}

pub fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(Value::tensor).collect()
}

pub fn values(tensors: impl IntoIterator<Item = Tensor>) -> Vec<Value> {
    tensors.into_iter().map(Value::Tensor).collect()
}

pub fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

/// Fails with `otherwise` unless the condition holds.
pub fn require(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { refuse(otherwise) }
}

/// `TensorProto.DataType`, by its number.
const ELEMENT_TYPES: [Result<DType, &str>; 27] = {
    use DType::*;
    [
        Err("UNDEFINED"),
        Ok(F32),
        Ok(U8),
        Ok(I8),
        Ok(U16),
        Ok(I16),
        Ok(I32),
        Ok(I64),
        Err("STRING"),
        Ok(Bool),
        Ok(F16),
        Ok(F64),
        Ok(U32),
        Ok(U64),
        Ok(Complex64),
        Ok(Complex128),
        Ok(BF16),
        Ok(F8E4M3),
        Err("FLOAT8E4M3FNUZ"),
        Ok(F8E5M2),
        Err("FLOAT8E5M2FNUZ"),
        Err("UINT4"),
        Err("INT4"),
        Err("FLOAT4E2M1"),
        Err("FLOAT8E8M0"),
        Err("UINT2"),
        Err("INT2"),
    ]
};

pub fn dtype(code: i64) -> Result<DType> {
    match usize::try_from(code)
        .ok()
        .and_then(|code| ELEMENT_TYPES.get(code))
    {
        Some(&Ok(dtype)) => Ok(dtype),
        Some(Err(name)) => refuse(format!("the element type {name} is not supported")),
        None => refuse(format!("the element type {code} is not supported")),
    }
}

/// The dtype that a four-bit type is widened to.
pub fn nibble_dtype(code: i32) -> Option<DType> {
    match code {
        21 => Some(DType::U8),
        22 => Some(DType::I8),
        _ => None,
    }
}
