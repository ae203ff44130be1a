//! Operators that cut tensors, join them and pad them.

use super::creation::steps_across;
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("CenterCropPad", crop_or_pad),
    one("Concat", |node| {
        let (inputs, axis) = (
            node.inputs()?,
            node.integer("axis")
                .ok_or_else(|| missing_attribute("axis"))?,
        );
        Tensor::concat(&inputs, axis as isize)
    }),
    one("Pad", pad),
    one("Slice", slice),
    many("Split", split),
    one("Trilu", triangle),
];

/// A bound of this size or more is taken to mean the end of an open axis.
const FAR: usize = 1 << 16;

fn slice(node: &Node) -> Result<Tensor> {
    let starts = node.list("starts", 1)?.ok_or_else(|| missing_input(1))?;
    let ends = node.list("ends", 2)?.ok_or_else(|| missing_input(2))?;
    let axes = node
        .fixed_list("axes", 3)?
        .unwrap_or_else(|| (0..starts.len() as isize).collect());
    let steps = node
        .fixed_list("steps", 4)?
        .unwrap_or_else(|| vec![1; starts.len()]);
    require(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "the starts, ends, axes and steps differ in length",
    )?;
    require(!steps.contains(&0), "a step is zero")?;

    let (mut sliced, at_most) = (node.input(0)?, |size: &Dim, limit: &Dim| {
        node.reader().assume_at_most(size, limit)
    });
    for (position, (axis, step)) in axes.into_iter().zip(steps).enumerate() {
        let size = sliced.size(axis)?;
        let last = size.clone() - usize::from(step < 0);
        let resolve = |bound: &Dim, first: Dim| {
            let is_far = bound
                .number()
                .is_some_and(|bound| bound.unsigned_abs() >= FAR as u128);
            let bound = if at_most(&0.into(), bound) {
                bound.clone()
            } else {
                bound.clone() + &size
            };
            let is_before = if is_far {
                at_most(&bound, &first)
            } else {
                !at_most(&first, &bound)
            };
            let bound = if is_before { first } else { bound };
            let is_after = if is_far && !is_before {
                at_most(&last, &bound)
            } else {
                !at_most(&bound, &last)
            };
            if is_after { last.clone() } else { bound }
        };
        let (start, end) = (
            resolve(&starts[position], 0.into()),
            resolve(&ends[position], Dim::signed(-i8::from(step < 0))),
        );
        let count = steps_across(
            node,
            if step > 0 {
                end - &start
            } else {
                start.clone() - end
            },
            step.unsigned_abs(),
        );
        sliced = match count.fixed() {
            Some(0) => sliced.strided_slice(axis, 0, 0, 1),
            Some(1) => sliced.strided_slice(axis, start, 1, 1),
            _ => sliced.strided_slice(axis, start, count, step),
        }?;
    }
    Ok(sliced)
}

fn split(node: &Node) -> Result<Vec<Tensor>> {
    let (input, axis) = (node.input(0)?, node.axis(0));
    if let Some(sizes) = node.list("split", 1)?.filter(|sizes| !sizes.is_empty()) {
        return split_into(&input, axis, sizes);
    }
    let (size, count) = (input.size(axis)?, node.outputs.len().max(1));
    require(
        node.count("num_outputs", Some(count))? == count,
        "num_outputs is not the number of outputs",
    )?;
    let piece = (size.clone() + (count - 1)) / count;
    let mut sizes = vec![piece.clone(); count - 1];
    sizes.push(size - piece * (count - 1));
    split_into(&input, axis, sizes)
}

pub fn split_into(input: &Tensor, axis: isize, sizes: Vec<Dim>) -> Result<Vec<Tensor>> {
    require(
        sizes
            .iter()
            .all(|size| size.number().is_none_or(|size| size >= 0)),
        "a piece has a negative size",
    )?;
    input.split(axis, sizes)
}

fn triangle(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let height = plus(
        input.indices(-1)?.sub(input.indices(-2)?)?,
        node.scalar(1)?.map(|diagonal| diagonal.neg()).transpose()?,
    )?;
    let is_kept = if node.flag("upper", true) {
        height.greater_equal(0)
    } else {
        height.less_equal(0)
    };
    is_kept?.where_(&input, 0)
}

fn pad(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let amounts = node.list("pads", 1)?.ok_or_else(|| missing_input(1))?;
    let axes = node
        .fixed_list("axes", 3)?
        .unwrap_or_else(|| (0..input.rank() as isize).collect());
    require(
        amounts.len() == 2 * axes.len(),
        "there must be two pads for each axis",
    )?;
    let value = match node
        .optional(2)?
        .filter(|value| product(value.shape()) != 0)
    {
        Some(value) => value.reshape([0; 0])?.folded(),
        None => Tensor::full(node.float("value", 0.0), input.dtype(), [0; 0])?,
    };
    let modes = [
        ("constant", None),
        ("edge", Some(PadMode::Edge)),
        ("reflect", Some(PadMode::Reflect)),
        ("wrap", Some(PadMode::Wrap)),
    ];
    let amounts = axes.iter().enumerate().map(|(position, &axis)| {
        (
            axis,
            [position, axes.len() + position].map(|side| amounts[side].clone()),
        )
    });
    padded(node, input, amounts, &value, node.choice("mode", &modes)?)
}

/// Adds amounts before and after some axes, with `value` if there is no mode. A negative amount crops.
pub fn padded(
    node: &Node,
    mut tensor: Tensor,
    amounts: impl Iterator<Item = (isize, [Dim; 2])>,
    value: &Tensor,
    mode: Option<PadMode>,
) -> Result<Tensor> {
    let mut added = vec![[Dim::from(0), Dim::from(0)]; tensor.rank()];
    for (axis, amounts) in amounts {
        let is_size = |amount: &Dim| node.reader().assume_at_most(&0.into(), amount);
        let mut grown = amounts
            .clone()
            .map(|amount| if is_size(&amount) { amount } else { 0.into() });
        let [before, after] = [0, 1].map(|side| grown[side].clone() - &amounts[side]);
        let left = tensor.size(axis)? - &before - after;
        tensor = if is_size(&left) {
            tensor.strided_slice(axis, before, left, 1)?
        } else {
            // Cropping goes on into the padding at the other end.
            grown = [left + &grown[0] + &grown[1], 0.into()];
            require(is_size(&grown[0]), "more is cropped than the axis has")?;
            tensor.slice(axis, ..0)?
        };
        added[tensor.axis("pad", axis)?] = grown;
    }

    let fixed = added
        .iter()
        .map(|[before, after]| Ok([before.require_fixed("pad")?, after.require_fixed("pad")?]));
    let known = value
        .known_array()
        .and_then(|value| value.scalars().next())
        .map(PadMode::Constant);
    match (fixed.collect::<Result<Vec<_>>>(), mode, known) {
        (fixed, Some(mode), _) | (fixed @ Ok(_), None, Some(mode)) => tensor.pad(&fixed?, mode),
        _ => added
            .into_iter()
            .enumerate()
            .filter(|(_, amounts)| *amounts != [0, 0])
            .try_fold(tensor, |tensor, (axis, amounts)| {
                let [before, after] = amounts.map(|amount| {
                    let mut shape = tensor.shape().to_vec();
                    shape[axis] = amount;
                    value.broadcast_to(shape)
                });
                Tensor::concat([&before?, &tensor, &after?], axis as isize)
            }),
    }
}

fn crop_or_pad(node: &Node) -> Result<Tensor> {
    let (input, wanted) = (node.input(0)?, node.shape(1)?);
    let axes = node
        .fixed_list("axes", 2)?
        .unwrap_or_else(|| (0..input.rank() as isize).collect());
    require(
        axes.len() == wanted.len(),
        "there must be one size for each axis",
    )?;
    let amounts = axes.into_iter().zip(wanted).map(|(axis, size)| {
        let change = number(&(size - input.size(axis)?))? as i64;
        Ok((axis, [change / 2, change - change / 2].map(Dim::signed)))
    });
    let (amounts, zero) = (
        amounts.collect::<Result<Vec<_>>>()?,
        Tensor::zeros(input.dtype(), [0; 0])?,
    );
    padded(node, input, amounts.into_iter(), &zero, None)
}
