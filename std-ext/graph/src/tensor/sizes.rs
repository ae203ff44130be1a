//! Arithmetic on shapes: what small tensors hold, as far as that is known while tracing.
//!
//! Model files compute their shapes with ordinary operators. Following the primitives that those
//! record, with open sizes as [`Dim`]s, lets one trace serve every size.

use super::Tensor;
use super::known::{Known, apply};
use super::record::{Record, Source};
use super::trace::History;
use crate::ir::{Op, TensorType, View};
use crate::{Array, Dim};
use std::sync::Arc;
use tensorplan_core::DType;
use tensorplan_core::descriptor::Reduction;
use tensorplan_core::expression::ScalarOp;

/// The most elements that are followed. The pads of a tensor of the highest rank just fit.
const MAX_ELEMENTS: usize = 64;

impl Tensor {
    /// The elements of a small integer or boolean tensor, if they follow from constants and
    /// shapes alone. Named dimensions are taken to be at least one.
    pub fn known_integers(&self) -> Option<Vec<Dim>> {
        let whole = |element: &Known| match element {
            Known::Whole(size) => Some(size.clone()),
            _ => None,
        };
        self.known_elements()?.iter().map(whole).collect()
    }

    /// The value of a constant, or of a small tensor that follows from constants and fixed sizes.
    pub fn known_array(&self) -> Option<Array> {
        if let Some(array) = self.known() {
            return Some(array);
        }
        let (elements, dtype) = (self.known_elements()?, self.dtype());
        let mut bytes = Vec::new();
        for element in elements.iter() {
            bytes.extend(&element.scalar()?.to_bytes(dtype)[..dtype.size()]);
        }
        Array::from_bytes(dtype, &self.fixed_shape().ok()?, &bytes).ok()
    }

    /// The same tensor, as a constant if it is small and its elements are known.
    pub fn folded(self) -> Self {
        let is_constant = self.known().is_some();
        let array = (!is_constant).then(|| self.known_array()).flatten();
        array.map_or(self, Self::constant)
    }

    fn known_elements(&self) -> Option<Arc<[Known]>> {
        let is_settled = |record: &Record, _: &Source| {
            record.known.get().is_some() || small_shape(&record.types).is_none()
        };
        for (record, source) in History::of(std::slice::from_ref(self), is_settled).records {
            record
                .known
                .get_or_init(|| follow(&record, &source).map(Arc::from));
        }
        self.record.known.get()?.clone()
    }
}

fn small_shape(types: &[TensorType<Dim>]) -> Option<Vec<usize>> {
    let [only] = types else { return None };
    let shape: Vec<usize> = only.shape.iter().map(Dim::fixed).collect::<Option<_>>()?;
    (shape.iter().product::<usize>() <= MAX_ELEMENTS).then_some(shape)
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |position: usize| {
        let index = |axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        (0..shape.len()).map(index).collect()
    })
}

struct Operand<'a> {
    shape: Vec<usize>,
    elements: &'a [Known],
}

impl Operand<'_> {
    fn at(&self, index: &[usize]) -> Option<Known> {
        let mut axes = index.iter().zip(&self.shape);
        let position = axes.try_fold(0, |position, (index, size)| {
            (index < size).then(|| position * size + index)
        });
        self.elements.get(position?).cloned()
    }
}

/// The elements of a record whose inputs are settled.
fn follow(record: &Record, source: &Source) -> Option<Vec<Known>> {
    let Source::Op { op, inputs, .. } = source else {
        return None;
    };
    if let Op::Constant(array) = op {
        return Some(array.scalars().map(Known::of).collect());
    }
    let operands = inputs.iter().map(|input| {
        // Joining keeps what is known of the other pieces.
        let elements = input
            .record
            .known
            .get()
            .and_then(Option::as_deref)
            .or(matches!(op, Op::Paste { .. }).then_some(&[]));
        Some(Operand {
            elements: elements?,
            shape: input.fixed_shape().ok()?,
        })
    });
    let operands: Vec<_> = operands.collect::<Option<_>>()?;
    let elements = small_shape(&record.types)?;
    let elements = indices(&elements).enumerate().map(|(position, index)| {
        element(op, &operands, position, index)
            .map_or(Known::Unknown, |known| known.cast(record.types[0].dtype))
    });
    let elements: Vec<_> = elements.collect();
    let is_blank = elements
        .iter()
        .all(|element| matches!(element, Known::Unknown));
    (elements.is_empty() || !is_blank).then_some(elements)
}

fn element(
    op: &Op<Dim>,
    operands: &[Operand<'_>],
    position: usize,
    mut index: Vec<usize>,
) -> Option<Known> {
    match op {
        &Op::Fill(value) => Some(Known::of(value)),
        Op::Size(size) => Some(Known::Whole(size.clone())),
        Op::Iota => Some(Known::Whole(position.into())),
        Op::View(View::Reshape) => operands[0].elements.get(position).cloned(),
        Op::View(View::Broadcast) => {
            let own = index[index.len() - operands[0].shape.len()..]
                .iter()
                .zip(&operands[0].shape);
            operands[0].at(&Vec::from_iter(
                own.map(|(&index, &size)| if size == 1 { 0 } else { index }),
            ))
        }
        Op::View(View::Permute(order)) => {
            let mut source = index.clone();
            order
                .iter()
                .zip(index)
                .for_each(|(&axis, index)| source[axis] = index);
            operands[0].at(&source)
        }
        &Op::View(View::Slice {
            axis,
            ref start,
            step,
        }) => {
            index[axis] = start
                .fixed()?
                .checked_add_signed(step.checked_mul(index[axis] as isize)?)?;
            operands[0].at(&index)
        }
        &Op::Gather { axis } => {
            let Known::Whole(chosen) = &operands[1].elements[position] else {
                return None;
            };
            let chosen = chosen.number()?;
            let from_end = if chosen < 0 {
                operands[0].shape[axis] as i128
            } else {
                0
            };
            index[axis] = (chosen + from_end).try_into().ok()?;
            operands[0].at(&index)
        }
        Op::Paste { corners } => operands.iter().zip(corners).find_map(|(piece, corner)| {
            let inside = index
                .iter()
                .zip(corner)
                .map(|(index, start)| index.checked_sub(start.fixed()?));
            piece.at(&inside.collect::<Option<Vec<_>>>()?)
        }),
        &Op::Reduce {
            reduction, axes, ..
        } => {
            let op = match reduction {
                Reduction::Sum => ScalarOp::Add,
                Reduction::Product => ScalarOp::Mul,
                Reduction::Max => ScalarOp::Max,
                Reduction::Min => ScalarOp::Min,
                _ => return None,
            };
            let is_in_line = |own: &Vec<usize>| {
                (0..own.len()).all(|axis| axes.contains(axis) || own[axis] == index[axis])
            };
            let mut line = indices(&operands[0].shape)
                .filter(is_in_line)
                .filter_map(|own| operands[0].at(&own));
            // A sum of floats depends on its order, which is the kernel's to choose.
            let first = line
                .next()
                .filter(|first| matches!(first, Known::Whole(_)))?;
            line.try_fold(first, |so_far, next| {
                Some(apply(op, &[&so_far, &next])?.cast(DType::I64))
            })
        }
        &Op::Map(op) => apply(
            op,
            &Vec::from_iter(operands.iter().map(|operand| &operand.elements[position])),
        ),
        _ => None,
    }
}
