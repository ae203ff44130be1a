//! The parts of TensorFlow Lite's schema that the importer reads. The numbers are
//! field indices in `schema.fbs`, version 3.

use super::flatbuffer::{Table, bytes_at};
use crate::Fault;
use tensorplan_core::DType;

/// The names of the builtin operators, one a line, in the order of their codes.
const BUILTIN_OPERATORS: &str = include_str!("builtin_operators.txt");

/// A model's main subgraph.
pub struct Model<'a> {
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub operators: Vec<Operator<'a>>,
    file: &'a [u8],
    tensors: Vec<Table<'a>>,
    buffers: Vec<Table<'a>>,
}

pub struct Operator<'a> {
    /// Such as `CONV_2D`.
    pub kind: String,
    /// Tensor indices, with −1 for an optional input that is absent.
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub options: Table<'a>,
}

pub struct TensorInfo<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    /// Empty unless the tensor is a constant.
    pub data: &'a [u8],
    type_code: u8,
    is_sparse: bool,
}

impl<'a> Model<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Fault> {
        if file.get(4..8) != Some(b"TFL3") {
            return Err(Fault::Foreign {
                expected: "a TensorFlow Lite model: it lacks the identifier TFL3",
            });
        }
        let root = Table::behind(file, 0)?;
        let kinds = root
            .tables(1)?
            .iter()
            .map(operator_kind)
            .collect::<Result<Vec<_>, _>>()?;
        let subgraph = *item(&root.tables(2)?, 0, "subgraph")?;
        let operator = |table: &Table<'a>| {
            Ok(Operator {
                kind: item(&kinds, table.scalar(0, 0u32)?.into(), "operator code")?.clone(),
                inputs: table.scalars(1)?,
                outputs: table.scalars(2)?,
                options: table.table(4)?,
            })
        };
        Ok(Self {
            inputs: subgraph.scalars(1)?,
            outputs: subgraph.scalars(2)?,
            operators: subgraph
                .tables(3)?
                .iter()
                .map(operator)
                .collect::<Result<_, Fault>>()?,
            file,
            tensors: subgraph.tables(0)?,
            buffers: root.tables(4)?,
        })
    }

    pub fn tensor(&self, index: i32) -> Result<TensorInfo<'a>, Fault> {
        let table = item(&self.tensors, index.into(), "tensor")?;
        let (name, quantization) = (table.text(3)?, table.table(4)?);
        let shape = table
            .scalars::<i32>(0)?
            .into_iter()
            .map(usize::try_from)
            .collect::<Result<_, _>>();
        let shape =
            shape.map_err(|_| Fault::Damaged(format!("tensor {name:?} has a negative size")))?;
        let buffer = item(&self.buffers, table.scalar(2, 0u32)?.into(), "buffer")?;
        // Models of over 2 GB keep their data after the tables.
        let data = match [buffer.scalar(1, 0u64)?, buffer.scalar(2, 0u64)?] {
            [offset @ (2..), size] => bytes_at(self.file, offset as usize, size as usize)?,
            _ => buffer.bytes(0)?,
        };
        Ok(TensorInfo {
            name,
            shape,
            scales: quantization.scalars(2)?,
            zero_points: quantization.scalars(3)?,
            data,
            type_code: table.scalar(1, 0)?,
            is_sparse: table.has(6),
        })
    }
}

impl TensorInfo<'_> {
    pub fn dtype(&self) -> Result<DType, Fault> {
        let refuse = |what: &str| {
            Err(Fault::Unusable(format!(
                "tensor {:?} {what}, which is not supported",
                self.name
            )))
        };
        Ok(match self.type_code {
            _ if self.is_sparse => return refuse("is sparse"),
            0 => DType::F32,
            1 => DType::F16,
            2 => DType::I32,
            3 => DType::U8,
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
            18 => DType::BF16,
            21 => DType::F8E4M3,
            22 => DType::F8E5M2,
            5 => return refuse("holds strings"),
            17 | 19 | 20 => return refuse("has elements of under 8 bits"),
            code => return refuse(&format!("has the element type {code}")),
        })
    }
}

fn operator_kind(code: &Table<'_>) -> Result<String, Fault> {
    // Codes outgrew their first field, which now saturates at 127.
    let number = code.scalar(3, 0i32)?.max(code.scalar(0, 0i8)?.into());
    Ok(
        match usize::try_from(number)
            .ok()
            .and_then(|line| BUILTIN_OPERATORS.lines().nth(line))
        {
            Some("CUSTOM") => format!("the custom operator {:?}", code.text(1)?),
            Some(name) => name.to_owned(),
            None => format!("builtin operator {number}"),
        },
    )
}

fn item<'a, T>(items: &'a [T], index: i64, what: &str) -> Result<&'a T, Fault> {
    let found = usize::try_from(index)
        .ok()
        .and_then(|index| items.get(index));
    found.ok_or_else(|| {
        Fault::Damaged(format!(
            "it refers to {what} {index}, but has {}",
            items.len()
        ))
    })
}
