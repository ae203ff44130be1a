//! What a file declares about one tensor.

use super::flatbuffer::Table;
use crate::Fault;
use tensorplan_core::DType;
use tensorplan_core::tensor::{MAX_RANK, Shape};

const UINT8: u8 = 3;
const INT4: u8 = 17;

/// A quantised uint8 tensor is imported as int8 with its elements and zero points 128
/// lower, so that no operator but the model's ends has to know of uint8.
pub struct TensorInfo<'a> {
    pub name: String,
    /// Empty for a scalar, and also where the rank is not stated.
    pub shape: Vec<usize>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    /// The axis that several scales go along.
    pub channel_axis: i32,
    /// Empty unless the tensor is a constant.
    pub data: &'a [u8],
    pub sparsity: Option<Table<'a>>,
    /// Whether a recurrent layer keeps its state in it.
    pub is_variable: bool,
    signature: Vec<i32>,
    type_code: u8,
}

impl<'a> TensorInfo<'a> {
    pub fn read(table: &Table<'a>, data: &'a [u8]) -> Result<Self, Fault> {
        let (name, quantization) = (table.text(3)?, table.table(4)?);
        let sizes = table.scalars::<i32>(0)?.into_iter().map(usize::try_from);
        let shape: Vec<usize> = sizes
            .collect::<Result<_, _>>()
            .map_err(|_| Fault::Damaged(format!("tensor {name:?} has a negative size")))?;
        Shape::<MAX_RANK>::new(&shape)?;
        let mut info = Self {
            name,
            shape,
            scales: quantization.scalars(2)?,
            zero_points: quantization.scalars(3)?,
            channel_axis: quantization.scalar(6, 0)?,
            data,
            sparsity: table.has(6).then(|| table.table(6)).transpose()?,
            is_variable: table.scalar(5, 0u8)? != 0,
            signature: table.scalars(7)?,
            type_code: table.scalar(1, 0)?,
        };
        // Some writers say "not quantised" with a scale of zero.
        if info.scales == [0.0] {
            info.scales.clear();
        }
        let shift = if info.is_unsigned() { 128 } else { 0 };
        info.zero_points.resize(info.scales.len(), 0);
        info.zero_points
            .iter_mut()
            .for_each(|point| *point = point.saturating_sub(shift));
        Ok(info)
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the size of an axis is only a default.
    pub fn is_open(&self, axis: usize) -> bool {
        self.signature.get(axis) == Some(&-1)
    }

    pub fn has_open_axes(&self) -> bool {
        self.signature.contains(&-1)
    }

    /// Whether it is quantised uint8 in the file.
    pub fn is_unsigned(&self) -> bool {
        self.type_code == UINT8 && !self.scales.is_empty()
    }

    /// Whether the file has two elements in each byte.
    pub fn is_four_bit(&self) -> bool {
        self.type_code == INT4
    }

    /// The dtype that it is imported as.
    pub fn dtype(&self) -> Result<DType, Fault> {
        Ok(match self.type_code {
            _ if self.is_unsigned() => DType::I8,
            0 => DType::F32,
            1 => DType::F16,
            2 => DType::I32,
            UINT8 => DType::U8,
            4 => DType::I64,
            6 => DType::Bool,
            7 => DType::I16,
            8 => DType::Complex64,
            9 => DType::I8,
            10 => DType::F64,
            11 => DType::Complex128,
            12 => DType::U64,
            15 => DType::U32,
            16 => DType::U16,
            INT4 if !self.data.is_empty() => DType::I8,
            18 => DType::BF16,
            21 => DType::F8E4M3,
            22 => DType::F8E5M2,
            5 => return Err(self.fault("holds strings, which is not supported")),
            INT4 | 19 | 20 => {
                return Err(self.fault("has elements of under 8 bits, which only int4 weights may"));
            }
            code => {
                return Err(self.fault(&format!(
                    "has the element type {code}, which is not supported"
                )));
            }
        })
    }

    /// The scales, of which there must be some, all positive.
    pub fn checked_scales(&self) -> Result<&[f32], Fault> {
        match self
            .scales
            .iter()
            .find(|scale| !(scale.is_finite() && **scale > 0.0))
        {
            Some(scale) => Err(self.fault(&format!("has the scale {scale}"))),
            None if self.scales.is_empty() => Err(self.fault("has no scale")),
            None => Ok(&self.scales),
        }
    }

    pub fn fault(&self, predicate: &str) -> Fault {
        Fault::Unusable(format!("tensor {:?} {predicate}", self.name))
    }
}
