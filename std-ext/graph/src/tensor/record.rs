//! The tensor itself: a handle on the record of how it is made.

use super::known::Known;
use crate::error::During;
use crate::ir::{Op, TensorType};
use crate::{Array, Dim, Error, Evaluator, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fmt, mem};
use tensorplan_core::tensor::{MAX_RANK, Shape, resolve_axis};
use tensorplan_core::{DType, ErrorKind};

/// A chain of this many operations on known data is evaluated without being read, so that a
/// loop which never reads does not grow without bound. It has many divisors, so that a loop is
/// mostly cut between two of its steps, and every batch has the same plan.
const MAX_PENDING_DEPTH: usize = 840;

/// A value in a tensor program. Clones are cheap.
///
/// Operations only record what they would do. Reading a tensor compiles that history,
/// fused, and runs it on the tensor's device. Inside a [`FunctionBuilder`](crate::FunctionBuilder)
/// the same code makes a program.
#[derive(Clone)]
pub struct Tensor {
    pub(super) record: Arc<Record>,
    pub(super) output: usize,
}

/// One operation, or a tensor's data.
pub(super) struct Record {
    /// Later records have greater serials, so sorting by them gives program order.
    pub serial: u64,
    pub types: Vec<TensorType<Dim>>,
    /// `None` for constants and what is made of them, which go with any device.
    pub device: Option<Arc<dyn Evaluator>>,
    /// Whether it depends on a program's inputs.
    pub is_symbolic: bool,
    pub name: OnceLock<Arc<str>>,
    pub must_fuse: AtomicBool,
    /// Its elements, once shape arithmetic has looked at them.
    pub known: OnceLock<Option<Arc<[Known]>>>,
    source: Mutex<Source>,
}

#[derive(Clone)]
pub(super) enum Source {
    Placeholder,
    Op {
        op: Op<Dim>,
        inputs: Vec<Tensor>,
        /// The longest chain of pending operations that ends here.
        depth: usize,
        /// Whether it has been computed once already, on the way to another tensor.
        was_computed: bool,
    },
    Data(Vec<Array>),
}

/// A number greater than the serial of every record so far.
pub(super) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Record {
    pub fn source(&self) -> MutexGuard<'_, Source> {
        self.source.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_inputs(&mut self) -> Vec<Tensor> {
        match self.source.get_mut() {
            Ok(Source::Op { inputs, .. }) => mem::take(inputs),
            _ => Vec::new(),
        }
    }
}

impl Drop for Record {
    /// Unlinks a long chain one record at a time, where recursion would overflow the stack.
    fn drop(&mut self) {
        let mut pending = self.take_inputs();
        while let Some(tensor) = pending.pop() {
            if let Some(mut record) = Arc::into_inner(tensor.record) {
                pending.append(&mut record.take_inputs());
            }
        }
    }
}

impl Tensor {
    /// Data that belongs to no device. In a program it is fixed at compile time, and so can be packed.
    pub fn constant(array: Array) -> Self {
        let types = vec![type_of(&array)];
        Self::from_source(
            Source::Op {
                op: Op::Constant(array),
                inputs: Vec::new(),
                depth: 0,
                was_computed: false,
            },
            types,
            None,
            false,
        )
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.tensor_type().dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.tensor_type().shape
    }

    /// The size of one axis.
    pub fn size(&self, axis: isize) -> Result<Dim> {
        Ok(self.shape()[self.axis("size", axis)?].clone())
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

    /// The device that it is on, if any.
    pub fn device(&self) -> Option<&Arc<dyn Evaluator>> {
        self.record.device.as_ref()
    }

    /// Names the operation that makes this tensor, for errors and reports, unless
    /// it has a name already.
    pub fn named(self, name: &str) -> Self {
        self.record.name.get_or_init(|| name.into());
        self
    }

    /// The same for every operation that leads to this tensor, back to those that have names.
    pub fn named_throughout(self, name: &str) -> Self {
        let (name, mut pending) = (Arc::<str>::from(name), vec![self.clone()]);
        while let Some(Self { record, .. }) = pending.pop() {
            if record.name.set(name.clone()).is_ok()
                && let Source::Op { op, inputs, .. } = &mut *record.source()
            {
                name_inside(op, &name);
                pending.extend(inputs.iter().cloned());
            }
        }
        self
    }

    pub(crate) fn placeholder(tensor_type: TensorType<Dim>) -> Result<Self> {
        check_shape("input", &tensor_type.shape)?;
        Ok(Self::from_source(
            Source::Placeholder,
            vec![tensor_type],
            None,
            true,
        ))
    }

    pub(super) fn data(array: Array, device: Arc<dyn Evaluator>) -> Self {
        let types = vec![type_of(&array)];
        Self::from_source(Source::Data(vec![array]), types, Some(device), false)
    }

    /// Records an operation with one output.
    pub(crate) fn apply(
        op: Op<Dim>,
        inputs: &[&Self],
        dtype: DType,
        shape: Vec<Dim>,
    ) -> Result<Self> {
        Self::record(
            op,
            inputs.iter().copied().cloned().collect(),
            vec![TensorType { dtype, shape }],
        )
    }

    /// Records an operation with any number of outputs.
    pub(crate) fn apply_many(
        op: Op<Dim>,
        inputs: Vec<Self>,
        types: Vec<TensorType<Dim>>,
    ) -> Result<Vec<Self>> {
        let outputs = 0..types.len();
        let first = Self::record(op, inputs, types)?;
        Ok(outputs
            .map(|output| Self {
                output,
                ..first.clone()
            })
            .collect())
    }

    fn record(op: Op<Dim>, inputs: Vec<Self>, types: Vec<TensorType<Dim>>) -> Result<Self> {
        let operation = op.name();
        types
            .iter()
            .try_for_each(|output| check_shape(operation, &output.shape))?;
        let mut devices = inputs.iter().filter_map(Self::device);
        let device = devices.next().cloned();
        if let Some((left, right)) = device.as_ref().and_then(|left| {
            Some((
                left,
                devices.find(|right| right.engine().id != left.engine().id)?,
            ))
        }) {
            return Err(Error::DeviceConflict {
                operation,
                left: left.to_string(),
                right: right.to_string(),
            });
        }
        let is_open = matches!(&op, Op::Size(size) if size.fixed().is_none())
            || types
                .iter()
                .flat_map(|output| &output.shape)
                .any(|size| size.fixed().is_none());
        let is_symbolic = is_open || inputs.iter().any(|input| input.record.is_symbolic);
        let depth_of = |input: &Self| {
            if let Source::Op { depth, .. } = *input.record.source() {
                depth
            } else {
                0
            }
        };
        let depth = 1 + inputs.iter().map(depth_of).max().unwrap_or(0);
        let is_due = depth >= MAX_PENDING_DEPTH
            && device.is_some()
            && !is_symbolic
            && !matches!(op, Op::View(_));
        let tensor = Self::from_source(
            Source::Op {
                op,
                inputs,
                depth,
                was_computed: false,
            },
            types,
            device,
            is_symbolic,
        );
        if is_due {
            Self::evaluate_all(&[&tensor])?;
        }
        Ok(tensor)
    }

    pub(super) fn from_source(
        source: Source,
        types: Vec<TensorType<Dim>>,
        device: Option<Arc<dyn Evaluator>>,
        is_symbolic: bool,
    ) -> Self {
        let record = Record {
            serial: next_serial(),
            types,
            device,
            is_symbolic,
            name: OnceLock::new(),
            must_fuse: false.into(),
            known: OnceLock::new(),
            source: source.into(),
        };
        Self {
            record: record.into(),
            output: 0,
        }
    }

    /// Whether both are handles on one value.
    pub fn is(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    pub(super) fn identity(&self) -> (u64, usize) {
        (self.record.serial, self.output)
    }

    /// The index of an axis, which counts from the end when it is negative.
    pub fn axis(&self, operation: &'static str, axis: isize) -> Result<usize> {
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

    /// Fails unless the operation is defined for this tensor's dtype.
    pub(super) fn expect_dtype(
        &self,
        operation: &'static str,
        is_defined: impl FnOnce(DType) -> bool,
    ) -> Result<()> {
        ErrorKind::UnsupportedDType {
            dtype: self.dtype(),
            operation,
        }
        .unless(is_defined(self.dtype()))
        .during(operation)
    }

    pub(super) fn expect_same_dtype(&self, operation: &'static str, other: &Self) -> Result<()> {
        if self.dtype() == other.dtype() {
            Ok(())
        } else {
            Err(Error::DTypeConflict {
                operation,
                left: self.dtype(),
                right: other.dtype(),
            })
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({})", self.tensor_type())
    }
}

/// Names the nodes of a branch or a loop that have no name.
fn name_inside(op: &mut Op<Dim>, name: &Arc<str>) {
    let (Op::If {
        then: first,
        otherwise: second,
    }
    | Op::While {
        condition: first,
        body: second,
        ..
    }) = op
    else {
        return;
    };
    let nodes = [first, second]
        .into_iter()
        .flat_map(|graph| &mut Arc::make_mut(graph).nodes);
    for node in nodes.filter(|node| node.name.is_none()) {
        node.name = Some(name.clone());
        name_inside(&mut node.op, name);
    }
}

fn type_of(array: &Array) -> TensorType<Dim> {
    TensorType {
        dtype: array.dtype(),
        shape: array.shape().iter().map(Dim::from).collect(),
    }
}

/// Checks the rank, and the element count as far as it is known.
fn check_shape(operation: &'static str, shape: &[Dim]) -> Result<()> {
    let known: Vec<usize> = shape.iter().map(|size| size.fixed().unwrap_or(1)).collect();
    Shape::<MAX_RANK>::new(&known).map(drop).during(operation)
}
