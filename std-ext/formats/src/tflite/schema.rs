//! The parts of TensorFlow Lite's schema that the importer reads. The numbers are
//! field indices in `schema.fbs`, version 3.

use super::flatbuffer::{Table, bytes_at};
use super::tensor_info::TensorInfo;
use crate::Fault;
use std::collections::{BTreeMap, btree_map::Entry};

/// The names of the builtin operators, one a line, in the order of their codes.
const BUILTIN_OPERATORS: &str = include_str!("builtin_operators.txt");

/// A model. Subgraph 0 is the main one.
pub struct Model<'a> {
    file: &'a [u8],
    kinds: Vec<Table<'a>>,
    subgraphs: Vec<Table<'a>>,
    buffers: Vec<Table<'a>>,
}

/// By index.
pub type Subgraphs<'a> = BTreeMap<i32, Subgraph<'a>>;

pub struct Subgraph<'a> {
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub operators: Vec<Operator<'a>>,
    tensors: Vec<Table<'a>>,
    model: &'a Model<'a>,
}

pub struct Operator<'a> {
    /// Such as `CONV_2D`, or a custom operator's own name.
    pub kind: String,
    pub is_custom: bool,
    /// Tensor indices, with −1 for an optional input that is absent.
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub options: Table<'a>,
    pub custom_options: &'a [u8],
}

impl<'a> Model<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Fault> {
        if file.get(4..8) != Some(b"TFL3") {
            return Err(Fault::Foreign {
                expected: "a TensorFlow Lite model: it lacks the identifier TFL3",
            });
        }
        let root = Table::behind(file, 0)?;
        Ok(Self {
            file,
            kinds: root.tables(1)?,
            subgraphs: root.tables(2)?,
            buffers: root.tables(4)?,
        })
    }

    /// The main subgraph and all that it runs.
    pub fn subgraphs(&'a self) -> Result<Subgraphs<'a>, Fault> {
        let (mut subgraphs, mut pending) = (Subgraphs::new(), vec![0]);
        while let Some(index) = pending.pop() {
            if let Entry::Vacant(entry) = subgraphs.entry(index) {
                for operator in &entry.insert(self.subgraph(index)?).operators {
                    pending.extend(operator.callees()?);
                }
            }
        }
        Ok(subgraphs)
    }

    fn subgraph(&'a self, index: i32) -> Result<Subgraph<'a>, Fault> {
        let table = item(&self.subgraphs, index.into(), "subgraph")?;
        let operators = table.tables(3)?.into_iter();
        Ok(Subgraph {
            inputs: table.scalars(1)?,
            outputs: table.scalars(2)?,
            operators: operators
                .map(|table| self.operator(table))
                .collect::<Result<_, Fault>>()?,
            tensors: table.tables(0)?,
            model: self,
        })
    }

    fn operator(&self, table: Table<'a>) -> Result<Operator<'a>, Fault> {
        let code = item(&self.kinds, table.scalar(0, 0u32)?.into(), "operator code")?;
        // Codes outgrew their first field, which now saturates at 127.
        let number = code.scalar(3, 0i32)?.max(code.scalar(0, 0i8)?.into());
        let name = usize::try_from(number)
            .ok()
            .and_then(|line| BUILTIN_OPERATORS.lines().nth(line));
        Ok(Operator {
            kind: match name {
                Some("CUSTOM") => code.text(1)?,
                Some(name) => name.to_owned(),
                None => format!("builtin operator {number}"),
            },
            is_custom: name == Some("CUSTOM"),
            inputs: table.scalars(1)?,
            outputs: table.scalars(2)?,
            // The kinds of options outgrew their first field too.
            options: table.table(if table.has(12) { 12 } else { 4 })?,
            custom_options: table.bytes(5)?,
        })
    }
}

impl<'a> Subgraph<'a> {
    pub fn tensors(&self, indices: &[i32]) -> Result<Vec<TensorInfo<'a>>, Fault> {
        indices.iter().map(|&index| self.tensor(index)).collect()
    }

    pub fn tensor(&self, index: i32) -> Result<TensorInfo<'a>, Fault> {
        let table = item(&self.tensors, index.into(), "tensor")?;
        let buffer = item(&self.model.buffers, table.scalar(2, 0u32)?.into(), "buffer")?;
        // Models of over 2 GB keep their data after the tables.
        let data = match [buffer.scalar(1, 0u64)?, buffer.scalar(2, 0u64)?] {
            [offset @ (2..), size] => bytes_at(self.model.file, offset as usize, size as usize)?,
            _ => buffer.bytes(0)?,
        };
        TensorInfo::read(table, data)
    }
}

impl Operator<'_> {
    /// The subgraphs that it runs, in the order of its options.
    pub fn callees(&self) -> Result<Vec<i32>, Fault> {
        let fields: &[usize] = match &self.kind[..] {
            _ if self.is_custom => &[],
            "IF" | "WHILE" => &[0, 1],
            "CALL_ONCE" => &[0],
            "STABLEHLO_COMPOSITE" => &[1],
            _ => &[],
        };
        fields
            .iter()
            .map(|&field| self.options.scalar(field, 0))
            .collect()
    }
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
