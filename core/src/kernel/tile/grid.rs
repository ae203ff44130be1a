//! Cuts a space into tiles.

use super::frame::Frame;
use super::space::{Axis, AxisList, Space, Tile, merged};
use crate::kernel::Problem;
use crate::kernel::loops::Loops;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// How the first two axes of a space are cut into tiles. A unit of work is a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    /// The tiles along the columns, along the rows, and along all other axes.
    counts: [u64; 3],
}

impl Grid {
    pub fn new(sizes: impl Iterator<Item = usize>, tile: [usize; 2]) -> Self {
        let mut counts = [1; 3];
        sizes.enumerate().for_each(|(axis, size)| {
            counts[axis.min(2)] *= size.div_ceil(*tile.get(axis).unwrap_or(&1)) as u64
        });
        Self { counts }
    }

    pub fn matches(&self, space: &Space<'_>, tile: [usize; 2]) -> bool {
        *self == Self::new((0..space.rank).map(|axis| space.size(axis)), tile)
    }

    pub fn extent(&self) -> usize {
        self.counts.iter().product::<u64>() as usize
    }

    #[inline(always)]
    pub fn tiles<'a>(
        &self,
        space: &'a Space<'_>,
        most: [usize; 2],
        range: Range<usize>,
    ) -> impl Iterator<Item = Tile> + 'a {
        let [across, down, _] = self.counts.map(|count| count as usize);
        let start = range.start;
        let mut next = if start == 0 {
            [0; 3]
        } else {
            [start % across, start / across % down, start / across / down]
        };
        range.map(move |_| {
            let ([column, row, outer], mut corner, mut size) = (next, [0; 2], [0; 2]);
            next = if column + 1 < across {
                [column + 1, row, outer]
            } else if row + 1 < down {
                [0, row + 1, outer]
            } else {
                [0, 0, outer + 1]
            };
            for (axis, index) in [column, row].into_iter().enumerate() {
                corner[axis] = index * most[axis];
                size[axis] = most[axis].min(space.size(axis) - corner[axis]);
            }
            Tile {
                outer,
                corner,
                size,
            }
        })
    }
}

/// A tile of about `elements`, within the first two axes. It is as wide as it can be, and
/// otherwise a whole number of chunks if it can be.
pub fn tile_size<L: Loops>([columns, rows]: [usize; 2], elements: usize) -> [usize; 2] {
    let columns = columns.clamp(1, elements);
    let (fitting, multiple) = (
        elements / columns,
        L::LANES >> columns.trailing_zeros().min(L::LANES.ilog2()),
    );
    [
        columns,
        rows.clamp(
            1,
            if fitting >= multiple {
                fitting - fitting % multiple
            } else {
                fitting
            },
        ),
    ]
}

/// The tile in which sums of this size go through the expression after. It has whole rows.
pub fn result_tile<L: Loops>(problem: &Problem<'_>, size: [usize; 2]) -> [usize; 2] {
    tile_size::<L>(
        size,
        size[0].max(2 * L::TILE_BYTES / super::frame::widest(problem)),
    )
}

/// A rough count of the instructions that take `elements` through a frame's expressions.
pub fn expression_cost<L: Loops>(frame: &Frame, elements: usize) -> usize {
    elements
        .div_ceil(L::LANES)
        .saturating_mul(3 * frame.instructions())
}

/// The axes of the last layout, from the one with the least stride up, merged.
pub fn output_axes(problem: &Problem<'_>, stride: impl Fn(usize, usize) -> isize) -> AxisList {
    let output = problem.layouts[problem.layouts.len() - 1];
    let mut axes: AxisList = output
        .shape()
        .iter()
        .enumerate()
        .map(|(axis, &size)| Axis::new(axis, size))
        .collect();
    axes.sort_unstable_by_key(|axis| {
        (
            output.strides()[usize::from(axis.name)].unsigned_abs(),
            axis.name,
        )
    });
    merged(axes.into_iter(), problem.layouts.len(), stride)
}
