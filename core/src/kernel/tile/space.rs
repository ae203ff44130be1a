//! The iteration space: a few axes, and each operand's strides along them.

use crate::kernel::Room;
use crate::tensor::{MAX_RANK, never_collide};
use crate::{DType, kernel::loops::Block};

/// The most axes of a space: a tensor's, and a few that kernels add.
const MAX_AXES: usize = MAX_RANK + 4;

/// The name of an axis that no operand moves along.
pub const STILL: u8 = u8::MAX;

/// An axis of a space that is being planned. Its `name` means something to the kernel,
/// and is usually the innermost of the tensor axes that were merged into it.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    pub name: u8,
}

impl Axis {
    pub const UNIT: Self = Self {
        size: 1,
        name: STILL,
    };

    pub fn new(name: usize, size: usize) -> Self {
        Self {
            size,
            name: name as u8,
        }
    }
}

/// Axes, innermost first. The first is a tile's columns, and the second its rows.
pub type AxisList = heapless::Vec<Axis, MAX_AXES>;

/// `axes` without those of size one, and with neighbours merged wherever all
/// `operands` step evenly across them. There is always at least one.
pub fn merged(
    axes: impl Iterator<Item = Axis>,
    operands: usize,
    stride: impl Fn(usize, usize) -> isize,
) -> AxisList {
    let mut list = AxisList::new();
    for axis in axes.filter(|axis| axis.size != 1) {
        let continues = |inner: &Axis| {
            (0..operands).all(|operand| {
                stride(operand, inner.name.into()).wrapping_mul(inner.size as isize)
                    == stride(operand, axis.name.into())
            })
        };
        match list.last_mut() {
            Some(inner) if continues(inner) => inner.size *= axis.size,
            _ => list.extend([axis]),
        }
    }
    if list.is_empty() {
        list.extend([Axis::UNIT]);
    }
    list
}

/// A rectangle of a space.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tile {
    /// The index along all axes but the first two, counted as one.
    pub outer: usize,
    /// The first column and row.
    pub corner: [usize; 2],
    /// The number of columns and rows.
    pub size: [usize; 2],
}

impl Tile {
    /// Up to `most` of its rows, from `first` on.
    #[inline]
    pub fn rows(&self, first: usize, most: usize) -> Self {
        Self {
            corner: [self.corner[0], self.corner[1] + first],
            size: [self.size[0], most.min(self.size[1] - first)],
            ..*self
        }
    }

    #[inline]
    pub fn elements(&self) -> usize {
        self.size[0] * self.size[1]
    }
}

/// A space as it is packed: the sizes, and then each operand's offset and strides.
#[derive(Clone, Copy, Debug)]
pub struct Space<'a> {
    pub rank: usize,
    pub words: &'a [i64],
}

impl Space<'_> {
    #[inline]
    pub const fn words(rank: usize, operands: usize) -> usize {
        rank + operands * (1 + rank)
    }

    #[inline(always)]
    pub fn size(&self, axis: usize) -> usize {
        self.words[axis] as usize
    }

    /// The product of the sizes of some axes.
    #[inline(always)]
    pub fn count(&self, axes: core::ops::Range<usize>) -> usize {
        self.words[axes].iter().map(|&size| size as usize).product()
    }

    /// An operand's offset, followed by its strides.
    #[inline(always)]
    fn stream(&self, operand: usize) -> &[i64] {
        &self.words[Self::words(self.rank, operand)..][..1 + self.rank]
    }

    #[inline(always)]
    pub fn stride(&self, operand: usize, axis: usize) -> isize {
        self.stream(operand)[1 + axis] as isize
    }

    /// The position of an operand's element at a tile's corner.
    #[inline(always)]
    pub fn position(&self, operand: usize, tile: &Tile) -> i64 {
        let stream = self.stream(operand);
        let step = |position: i64, index: usize, stride: i64| {
            position.wrapping_add(stride.wrapping_mul(index as i64))
        };
        let mut position = step(
            step(stream[0], tile.corner[0], stream[1]),
            tile.corner[1],
            stream[2],
        );
        let (mut rest, mut axis) = (tile.outer, 2);
        while rest > 0 && axis < self.rank {
            let size = self.size(axis).max(1);
            let (index, carried) = if rest < size {
                (rest, 0)
            } else {
                (rest % size, rest / size)
            };
            (position, rest, axis) = (step(position, index, stream[1 + axis]), carried, axis + 1);
        }
        position
    }

    /// An operand's part of a tile.
    #[inline(always)]
    pub fn block(&self, operand: usize, start: *mut u8, dtype: DType, tile: &Tile) -> Block {
        let address = start.wrapping_offset(
            (self.position(operand, tile) as isize).wrapping_mul(dtype.size() as isize),
        );
        Block {
            address,
            strides: [self.stride(operand, 0), self.stride(operand, 1)],
        }
    }

    /// Whether the sizes can be multiplied together. Only the first two may be zero.
    pub fn is_sound(&self) -> bool {
        let sizes = &self.words[..self.rank];
        let product = sizes.iter().try_fold(1usize, |product, &size| {
            product.checked_mul(usize::try_from(size).ok()?.max(1))
        });
        (2..=MAX_AXES).contains(&self.rank)
            && product.is_some_and(|product| product <= isize::MAX as usize / 4)
            && !sizes[2..].contains(&0)
    }

    /// Whether an operand stays in its room, over the space and some further axes.
    pub fn fits(&self, operand: usize, dtype: DType, room: &Room, further: &[[i64; 2]]) -> bool {
        let stream = self.stream(operand);
        let own = self.words[..self.rank]
            .iter()
            .zip(&stream[1..])
            .map(|(&size, &stride)| [size.max(1), stride]);
        let (mut lowest, mut highest) = (i128::from(stream[0]), i128::from(stream[0]));
        for [size, stride] in own.chain(further.iter().copied()) {
            if size <= 0 {
                return size == 0;
            }
            let span = i128::from(size - 1) * i128::from(stride);
            (lowest, highest) = (
                lowest.saturating_add(span.min(0)),
                highest.saturating_add(span.max(0)),
            );
        }
        room.alignment >= dtype.alignment()
            && lowest >= 0
            && highest < (room.bytes / dtype.size()) as i128
    }

    /// Whether an output that fits has a place of its own for each index of the axes that
    /// are not `reduced`, and does not move along those that are.
    pub fn is_writable(&self, operand: usize, reduced: impl Fn(usize) -> bool + Copy) -> bool {
        let kept = (0..self.rank).filter(move |&axis| !reduced(axis));
        (0..self.rank).all(|axis| !reduced(axis) || self.stride(operand, axis) == 0)
            && never_collide(kept.map(|axis| (self.size(axis), self.stride(operand, axis))))
    }
}
