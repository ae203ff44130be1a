//! Finds the shape that data has as a port's value. No element ever moves.

use super::file::Target;
use anyhow::{Result, bail, ensure};
use tensorplan::Dim;

pub type Shape = Vec<usize>;

/// Whether an axis can have this size.
pub fn allows(wanted: &Dim, size: usize) -> bool {
    wanted.fixed().is_none_or(|fixed| fixed == size)
}

/// The shape of data that fits in one way only. If it fits in none, `found` describes it.
pub fn only(
    mut shapes: Vec<Shape>,
    target: &Target,
    found: impl FnOnce() -> String,
) -> Result<Shape> {
    ensure!(!shapes.is_empty(), "{target}, but {}", found());
    shapes.sort();
    shapes.dedup();
    match <[_; 1]>::try_from(shapes) {
        Ok([shape]) => Ok(shape),
        Err(shapes) => bail!(
            "{target}, which the data fits as any of {:?}; settle it with --dim NAME=N",
            &shapes[..shapes.len().min(4)]
        ),
    }
}

/// An array's shape, with axes of size one added or dropped.
pub fn fit_array(shape: &[usize], target: &Target) -> Result<Shape> {
    let wanted = target.shape();
    // Axes that are left out are the leading ones, as in NumPy, if they can be.
    let missing = wanted.len().saturating_sub(shape.len());
    let padded = [&vec![1; missing], shape].concat();
    let fits = |shape: &[usize]| {
        shape.len() == wanted.len()
            && wanted
                .iter()
                .zip(shape)
                .all(|(wanted, &size)| allows(wanted, size))
    };
    if fits(&padded) {
        return Ok(padded);
    }
    only(with_axes(shape, wanted), target, || {
        let axes = missing..padded.len();
        let mut moves = axes
            .clone()
            .flat_map(|from| axes.clone().map(move |to| (from, to)));
        let moved = moves.find(|&(from, to)| {
            let mut shape = padded.clone();
            let size = shape.remove(from);
            shape.insert(to, size);
            fits(&shape)
        });
        let hint = moved.map(|(from, to)| {
            let (from, to) = (from - missing, to - missing);
            format!("; if its axes are in another order, save numpy.moveaxis(array, {from}, {to})")
        });
        format!("this has the shape {shape:?}{}", hint.unwrap_or_default())
    })
}

/// Each way in which `wanted` can be `sizes` but for axes of size one.
pub fn with_axes(sizes: &[usize], wanted: &[Dim]) -> Vec<Shape> {
    let sizes = &sizes[sizes.iter().take_while(|&&size| size == 1).count()..];
    let Some((first, rest)) = wanted.split_first() else {
        return Vec::from_iter(sizes.is_empty().then(Vec::new));
    };
    let choices = sizes.split_first().into_iter().chain([(&1, sizes)]);
    choices
        .filter(|&(&size, _)| allows(first, size))
        .flat_map(|(&size, sizes)| {
            with_axes(sizes, rest)
                .into_iter()
                .map(move |shape| [vec![size], shape].concat())
        })
        .collect()
}

/// Ways in which `wanted` can have `count` elements: all of them, or two or more.
pub fn with_elements(count: usize, wanted: &[Dim]) -> Vec<Shape> {
    let least = Vec::from_iter(wanted.iter().map(|size| size.fixed().unwrap_or(1)));
    let fixed = least
        .iter()
        .fold(1usize, |product, &size| product.saturating_mul(size));
    if fixed == count {
        return vec![least];
    }
    let open = (0..wanted.len()).filter(|&axis| wanted[axis].fixed().is_none());
    let stretch = |axis: usize| {
        let mut shape = least.clone();
        shape[axis] = count / fixed;
        shape
    };
    open.filter(|_| count.is_multiple_of(fixed))
        .map(stretch)
        .collect()
}

/// The ways in which a table fits: its rows are the leading axes, and its columns the rest.
pub fn with_table(rows: usize, columns: usize, wanted: &[Dim]) -> Vec<Shape> {
    let split = |axis| {
        let (leading, trailing) = wanted.split_at(axis);
        let trailing = with_elements(columns, trailing);
        let joined =
            |first: Shape| Vec::from_iter(trailing.iter().map(|last| [&first[..], last].concat()));
        Vec::from_iter(with_elements(rows, leading).into_iter().flat_map(joined))
    };
    // A row is the last axis if it can be. A lone column, though, is how a vector is saved.
    let natural = split(wanted.len().saturating_sub(1));
    if columns > 1 && !natural.is_empty() {
        return natural;
    }
    // A row or a column that is too long is not cut into a batch.
    let is_batched = wanted.len() > 1 && wanted[0].fixed().is_none();
    let shapes = (0..=wanted.len()).flat_map(split);
    shapes
        .filter(|shape| !is_batched || [1, rows].contains(&shape[0]))
        .collect()
}
