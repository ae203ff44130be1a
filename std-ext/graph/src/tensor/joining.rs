//! Tensors that are put together from pieces.

use super::Tensor;
use crate::error::During;
use crate::ir::Op;
use crate::{Dim, Result};
use tensorplan_core::{ErrorKind, Scalar};

/// What [`Tensor::pad`] puts around `a b c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PadMode {
    /// `v v a b c v v`
    Constant(Scalar),
    /// `a a a b c c c`
    Edge,
    /// `c b a b c b a`
    Reflect,
    /// `b c a b c a b`
    Wrap,
}

impl Tensor {
    /// The tensors end to end along an axis. They must agree along the others.
    pub fn concat<'a>(pieces: impl IntoIterator<Item = &'a Self>, axis: isize) -> Result<Self> {
        let pieces: Vec<&Self> = pieces.into_iter().collect();
        let first = pieces
            .first()
            .ok_or(ErrorKind::InvalidProblem("there is nothing to join").into())
            .during("concat")?;
        let (axis, mut shape, mut corners) = (
            first.axis("concat", axis)?,
            first.shape().to_vec(),
            Vec::new(),
        );
        shape[axis] = 0.into();
        for piece in &pieces {
            first.expect_same_dtype("concat", piece)?;
            if piece.rank() != first.rank()
                || (0..first.rank())
                    .any(|other| other != axis && piece.shape()[other] != shape[other])
            {
                return Err(first.incompatible("concat", piece.shape()));
            }
            corners.push(
                (0..shape.len())
                    .map(|other| {
                        if other == axis {
                            shape[axis].clone()
                        } else {
                            0.into()
                        }
                    })
                    .collect(),
            );
            shape[axis] = shape[axis].clone() + &piece.shape()[axis];
        }
        if pieces.len() == 1 {
            Ok(Self::clone(first))
        } else {
            Self::apply(Op::Paste { corners }, &pieces, first.dtype(), shape)
        }
    }

    /// The tensors side by side along a new axis.
    pub fn stack<'a>(pieces: impl IntoIterator<Item = &'a Self>, axis: isize) -> Result<Self> {
        Self::concat(
            &pieces
                .into_iter()
                .map(|piece| piece.unsqueeze(axis))
                .collect::<Result<Vec<_>>>()?,
            axis,
        )
    }

    /// Adds elements before and after each of the last few axes.
    pub fn pad(&self, amounts: &[[usize; 2]], mode: PadMode) -> Result<Self> {
        let axes = (-(amounts.len() as isize)..0)
            .zip(amounts.iter().copied())
            .filter(|(_, amounts)| *amounts != [0, 0]);
        let PadMode::Constant(value) = mode else {
            return axes
                .into_iter()
                .try_fold(self.clone(), |padded, (axis, amounts)| {
                    padded.extend(axis, amounts, mode)
                });
        };

        // Each axis in turn adds a slab at each end of all that there is so far.
        let (mut shape, mut pieces) = (
            self.shape().to_vec(),
            vec![(self.clone(), vec![Dim::from(0); self.rank()])],
        );
        for (axis, [before, after]) in axes {
            let axis = self.axis("pad", axis)?;
            pieces
                .iter_mut()
                .for_each(|(_, corner)| corner[axis] = corner[axis].clone() + before);
            let end = shape[axis].clone() + before;
            for (start, thickness) in [(0.into(), before), (end.clone(), after)] {
                let mut corner = vec![Dim::from(0); self.rank()];
                (corner[axis], shape[axis]) = (start, thickness.into());
                pieces.push((Self::full(value, self.dtype(), &shape)?, corner));
            }
            shape[axis] = end + after;
        }
        let (pieces, corners): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
        if pieces.len() == 1 {
            Ok(self.clone())
        } else {
            Self::apply(
                Op::Paste { corners },
                &Vec::from_iter(&pieces),
                self.dtype(),
                shape,
            )
        }
    }

    /// Pads one axis with its own elements.
    fn extend(&self, axis: isize, [before, after]: [usize; 2], mode: PadMode) -> Result<Self> {
        let size = self.size(axis)?;
        ErrorKind::InvalidProblem("an empty axis has no elements to pad with")
            .unless(size != 0)
            .during("pad")?;
        let (length, indices) = (
            Self::from_size(&size, tensorplan_core::DType::I64)?,
            Self::iota(size.clone() + before + after)?.sub(before as i64)?,
        );
        let last = length.sub(1)?;
        let sources = match mode {
            PadMode::Wrap => indices.modulo(length)?,
            PadMode::Reflect => last.sub(
                indices
                    .modulo(last.mul(2)?.maximum(1)?)?
                    .sub(&last)?
                    .abs()?,
            )?,
            _ => indices.clamp(0, last)?,
        };
        self.take(&sources, axis)
    }

    /// The whole tensor, repeated along each of the last few axes.
    pub fn tile(&self, counts: &[usize]) -> Result<Self> {
        let added = counts.len().saturating_sub(self.rank());
        let raised = self.reshape(vec![Dim::from(1); added].iter().chain(self.shape()))?;
        (-(counts.len() as isize)..0)
            .zip(counts)
            .try_fold(raised, |tiled, (axis, &count)| tiled.spread(axis, count, 0))
    }

    /// Each element, repeated along one axis.
    pub fn repeat(&self, axis: isize, count: usize) -> Result<Self> {
        self.spread(axis, count, 1)
    }

    /// Broadcasts a new axis just before or just after one, and merges the two.
    fn spread(&self, axis: isize, count: usize, side: usize) -> Result<Self> {
        let (axis, mut shape) = (self.axis("repeat", axis)?, self.shape().to_vec());
        let mut wide = shape.clone();
        wide.insert(axis + side, count.into());
        shape[axis] = shape[axis].clone() * count;
        self.unsqueeze((axis + side) as isize)?
            .broadcast_to(wide)?
            .reshape(shape)
    }

    /// Moves the elements `shift` places along an axis, and round from the end to the start.
    pub fn roll(&self, axis: isize, shift: isize) -> Result<Self> {
        let size = self.size(axis)?.require_fixed("roll")? as isize;
        let cut = size - shift.rem_euclid(size.max(1));
        Self::concat([&self.slice(axis, cut..)?, &self.slice(axis, ..cut)?], axis)
    }
}
