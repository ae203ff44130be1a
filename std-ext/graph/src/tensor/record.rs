//! The tensor itself: a handle on the record of how it is made.

use crate::error::During;
use crate::ir::{Op, TensorType};
use crate::{Array, Dim, Error, Result};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};
use tensorplan_core::tensor::{MAX_RANK, Shape, resolve_axis};
use tensorplan_core::{DType, ErrorKind};

/// A value in a tensor program. Operations on it record a graph; clones are cheap.
#[derive(Clone)]
pub struct Tensor {
    pub(super) record: Arc<Record>,
    pub(super) output: usize,
}

/// One operation, or a placeholder for an input.
pub(super) struct Record {
    /// Later records have greater serials, so sorting by them gives program order.
    pub serial: u64,
    pub op: Option<Op<Dim>>,
    pub inputs: Vec<Tensor>,
    pub types: Vec<TensorType<Dim>>,
    pub name: OnceLock<Arc<str>>,
}

/// A number greater than the serial of every record so far.
pub(super) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Drop for Record {
    /// Unlinks a long chain one record at a time, where recursion would overflow the stack.
    fn drop(&mut self) {
        let mut pending = mem::take(&mut self.inputs);
        while let Some(tensor) = pending.pop() {
            if let Some(mut record) = Arc::into_inner(tensor.record) {
                pending.append(&mut record.inputs);
            }
        }
    }
}

impl Tensor {
    /// Data that is fixed when the program is compiled, and so can be packed.
    pub fn constant(array: Array) -> Self {
        let shape = array.shape().iter().map(Dim::from).collect();
        let types = vec![TensorType {
            dtype: array.dtype(),
            shape,
        }];
        Self::unchecked(Some(Op::Constant(array)), Vec::new(), types)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.tensor_type().dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.tensor_type().shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The dtype and the shape.
    pub fn tensor_type(&self) -> &TensorType<Dim> {
        &self.record.types[self.output]
    }

    /// The shape, which must not depend on a named dimension.
    pub fn fixed_shape(&self) -> Result<Vec<usize>> {
        self.shape()
            .iter()
            .map(|size| size.require_fixed("this operation"))
            .collect()
    }

    /// Names the operation that makes this tensor, for errors and reports, unless
    /// it has a name already.
    pub fn named(self, name: &str) -> Self {
        self.record.name.get_or_init(|| name.into());
        self
    }

    pub(crate) fn placeholder(tensor_type: TensorType<Dim>) -> Result<Self> {
        check_shape("input", &tensor_type.shape)?;
        Ok(Self::unchecked(None, Vec::new(), vec![tensor_type]))
    }

    /// Records an operation with one output.
    pub(crate) fn apply(
        op: Op<Dim>,
        inputs: &[&Self],
        dtype: DType,
        shape: Vec<Dim>,
    ) -> Result<Self> {
        check_shape(op.name(), &shape)?;
        let inputs = inputs.iter().copied().cloned().collect();
        Ok(Self::unchecked(
            Some(op),
            inputs,
            vec![TensorType { dtype, shape }],
        ))
    }

    /// Records an operation whose outputs have the types of existing tensors.
    pub(crate) fn apply_many(
        op: Op<Dim>,
        inputs: Vec<Self>,
        types: Vec<TensorType<Dim>>,
    ) -> Vec<Self> {
        let outputs = 0..types.len();
        let first = Self::unchecked(Some(op), inputs, types);
        outputs
            .map(|output| Self {
                output,
                ..first.clone()
            })
            .collect()
    }

    fn unchecked(op: Option<Op<Dim>>, inputs: Vec<Self>, types: Vec<TensorType<Dim>>) -> Self {
        let record = Record {
            serial: next_serial(),
            op,
            inputs,
            types,
            name: OnceLock::new(),
        };
        Self {
            record: record.into(),
            output: 0,
        }
    }

    /// Whether both are handles on one value.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    pub(super) fn identity(&self) -> (u64, usize) {
        (self.record.serial, self.output)
    }

    /// The index of an axis, which counts from the end when it is negative.
    pub(crate) fn axis(&self, operation: &'static str, axis: isize) -> Result<usize> {
        resolve_axis(axis, self.rank()).during(operation)
    }

    pub(crate) fn expect_type(
        &self,
        operation: &'static str,
        expected: &TensorType<Dim>,
    ) -> Result<()> {
        ErrorKind::expect_dtype(expected.dtype, self.dtype()).during(operation)?;
        if self.shape() == expected.shape {
            return Ok(());
        }
        Err(Error::ShapeMismatch {
            operation,
            expected: expected.shape.clone(),
            got: self.shape().to_vec(),
        })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({})", self.tensor_type())
    }
}

/// Checks the rank, and the element count as far as it is known.
fn check_shape(operation: &'static str, shape: &[Dim]) -> Result<()> {
    let known: Vec<usize> = shape.iter().map(|size| size.fixed().unwrap_or(1)).collect();
    Shape::<MAX_RANK>::new(&known).map(drop).during(operation)
}
