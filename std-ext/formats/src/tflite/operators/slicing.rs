//! Parts of a tensor.

use super::table::{ANY, Entry, Importer::*};
use crate::tflite::context::Value;
use crate::tflite::node::{Node, number};
use crate::tflite::require;
use tensorplan_core::DType;
use tensorplan_graph::{Dim, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("SLICE", ANY, Values(slice)).note("The start may be computed at run time."),
    Entry::new("SPLIT", ANY, Several(split)).with_data_at(1),
    Entry::new("SPLIT_V", ANY, Several(split_by_sizes)),
    Entry::new("STRIDED_SLICE", ANY, One(strided_slice))
        .note("A single index may be computed at run time."),
    Entry::new("UNPACK", ANY, Several(unpack)),
];

fn slice(node: &Node<'_>) -> Result<Vec<Value>> {
    let (source, begin, size) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let ranks = [begin, size].map(|vector| vector.shape() == [source.rank()]);
    require(
        ranks == [true; 2],
        "the start and the size must have an element for each axis",
    )?;
    let is_fixed = |sizes: Vec<Dim>| {
        begin.known_integers().is_some() || sizes.iter().all(|size| size.number() != Some(-1))
    };
    if node.context.is_nested() && !size.known_integers().is_some_and(is_fixed) {
        let [source, begin, size] = [source, begin, size].map(Tensor::clone);
        return Ok(vec![Value::Piece {
            source,
            begin,
            size,
        }]);
    }
    let mut part = source.clone();
    for (axis, count) in (0..).zip(node.sizes(2)?) {
        let (start, runs_to_end) = (begin.select(0, axis)?, count.number() == Some(-1));
        require(
            runs_to_end || count.number().is_none_or(|count| count >= 0),
            "a size is negative",
        )?;
        part = if runs_to_end || start.known_integers().is_some() {
            let start = node.context.sizes(&start)?.remove(0);
            let count = if runs_to_end {
                part.size(axis)? - &start
            } else {
                count
            };
            part.strided_slice(axis, start, count, 1)?
        } else {
            part.take(&Tensor::iota(count)?.add(start.cast(DType::I64)?)?, axis)?
        };
    }
    Ok(vec![Value::Tensor(part)])
}

/// One element of the operator's vectors, with its bit of each mask.
struct Subscript<'a> {
    node: &'a Node<'a>,
    position: isize,
}

impl Subscript<'_> {
    const WITHOUT_START: usize = 0;
    const WITHOUT_END: usize = 1;
    const ELLIPSIS: usize = 2;
    const NEW_AXIS: usize = 3;
    const SINGLE_INDEX: usize = 4;

    fn is(&self, mask: usize) -> Result<bool> {
        Ok(self
            .node
            .option(mask, 0u32)?
            .unbounded_shr(self.position as u32)
            & 1
            == 1)
    }

    fn element(&self, input: usize) -> Result<Tensor> {
        self.node.input(input)?.select(0, self.position)
    }

    fn number(&self, input: usize) -> Result<i128> {
        number(&self.node.context.sizes(&self.element(input)?)?[0])
    }

    fn single(&self, source: &Tensor, axis: isize) -> Result<Tensor> {
        match self.element(1)?.known_integers() {
            _ if self.is(Self::WITHOUT_START)? => source.select(axis, 0),
            Some(_) => source.select(axis, self.number(1)? as isize),
            None => source.take(&self.element(1)?, axis),
        }
    }

    /// As Python slices.
    fn range(&self, source: &Tensor, axis: isize) -> Result<Tensor> {
        let step = self.number(3)?;
        require(step != 0, "a stride is zero")?;
        let (has_start, has_end) = (!self.is(Self::WITHOUT_START)?, !self.is(Self::WITHOUT_END)?);
        if !has_end && (!has_start || step > 0 && self.number(1)? == 0) {
            return source.slice_by(axis, .., step as isize);
        }
        let length = number(&source.size(axis)?)?;
        let [first, last] = if step > 0 {
            [0, length]
        } else {
            [length - 1, -1]
        };
        let resolve = |index: i128| {
            (if index < 0 { index + length } else { index }).clamp(first.min(last), first.max(last))
        };
        let start = if has_start {
            resolve(self.number(1)?)
        } else {
            first
        };
        let end = match has_end {
            // With the `offset` option, the end counts from the start.
            true if self.node.flag(5)? => resolve(start + self.number(2)?),
            true => resolve(self.number(2)?),
            false => last,
        };
        match (end - start + step - step.signum()) / step {
            ..=0 => source.strided_slice(axis, 0, 0, 1),
            count => source.strided_slice(axis, start as usize, count as usize, step as isize),
        }
    }
}

fn strided_slice(node: &Node<'_>) -> Result<Tensor> {
    let (mut part, mut axis) = (node.input(0)?.clone(), 0);
    let count = node.input(1)?.size(0)?.require_fixed("a slice")? as isize;
    require(
        node.input(1)?.rank() == 1 && count <= 32,
        "the start must be a vector of up to 32 elements",
    )?;
    let new_axes = node.option(Subscript::NEW_AXIS, 0u32)?;
    for position in 0..count {
        let subscript = Subscript { node, position };
        if subscript.is(Subscript::ELLIPSIS)? {
            let later = (position + 1..count)
                .filter(|later| new_axes >> later & 1 == 0)
                .count();
            axis = axis.max(part.rank() as isize - later as isize);
        } else if subscript.is(Subscript::NEW_AXIS)? {
            (part, axis) = (part.unsqueeze(axis)?, axis + 1);
        } else if subscript.is(Subscript::SINGLE_INDEX)? {
            part = subscript.single(&part, axis)?;
        } else {
            (part, axis) = (subscript.range(&part, axis)?, axis + 1);
        }
    }
    Ok(part)
}

fn split(node: &Node<'_>) -> Result<Vec<Tensor>> {
    node.input(1)?.chunk(node.integer(0)?, node.outputs.len())
}

/// One size may be −1, for what the others leave.
fn split_by_sizes(node: &Node<'_>) -> Result<Vec<Tensor>> {
    let (source, mut sizes, axis) = (node.input(0)?, node.sizes(1)?, node.integer(2)?);
    let missing = sizes
        .iter()
        .fold(source.size(axis)?, |rest, size| rest - size);
    if let Some(rest) = sizes.iter_mut().find(|size| size.number() == Some(-1)) {
        *rest = missing - 1;
    }
    source.split(axis, sizes)
}

fn unpack(node: &Node<'_>) -> Result<Vec<Tensor>> {
    let (source, axis) = (node.input(0)?, node.axis_option(1)?);
    let pieces = source.split(axis, vec![1; node.outputs.len()])?;
    pieces.iter().map(|piece| piece.squeeze(axis)).collect()
}
