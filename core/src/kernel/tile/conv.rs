//! Convolution, as the product of the weights with the input's windows.

use super::blocked::{Blocked, Panels};
use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, Spare};
use super::packing::convert;
use super::space::{Axis, AxisList, Tile};
use super::unfold::{Unfold, position_stride};
use super::walk::{FurtherAxes, Walk};
use crate::Result;
use crate::descriptor::Descriptor;
use crate::kernel::loops::{Block, Loops, Prefetch};
use crate::kernel::{Needs, Problem};
use crate::tensor::Layout;
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// The names of the space's axes.
pub const POSITIONS: usize = 0;
pub const FILTERS: usize = 1;
const GROUPS: usize = 2;
const BATCH: usize = 3;

/// The windows are unfolded a block at a time, straight into the packed right factor.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Conv {
    blocked: Blocked,
    unfold: Unfold,
    /// The input's channels in a group, and their stride.
    channels: [i64; 2],
}

/// The space of a convolution.
pub fn axes(problem: &Problem<'_>, positions: usize) -> AxisList {
    let (input, weights) = (problem.layouts[0].shape(), problem.layouts[1].shape());
    let groups = input[1] / weights[1];
    let sizes = [
        (POSITIONS, positions),
        (FILTERS, weights[0] / groups),
        (GROUPS, groups),
        (BATCH, input[0]),
    ];
    sizes
        .into_iter()
        .map(|(name, size)| Axis::new(name, size))
        .collect()
}

/// An operand's stride along the axis of that space with this name.
pub fn stride(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
    let (layout, weights) = (problem.layouts[operand], problem.layouts[1].shape());
    let (strides, group_filters) = (
        layout.strides(),
        (weights[0] / (problem.layouts[0].shape()[1] / weights[1])) as isize,
    );
    match (operand, axis) {
        (0, GROUPS) => weights[1] as isize * strides[1],
        (1, FILTERS) => strides[0],
        (1, GROUPS) => group_filters * strides[0],
        (0, POSITIONS | FILTERS) | (1, _) => 0,
        (_, POSITIONS) => position_stride(layout),
        (_, FILTERS) => strides[1],
        (_, GROUPS) => group_filters * strides[1],
        _ => strides[0],
    }
}

/// The stride within a filter, whose channels and taps are one run.
pub fn weight_stride(weights: Layout<'_>) -> isize {
    (1..weights.rank())
        .rfind(|&axis| weights.shape()[axis] > 1)
        .map_or(1, |axis| weights.strides()[axis])
}

impl Conv {
    unsafe fn panels<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
        depths: Range<usize>,
    ) -> Panels {
        let (blocked, dtype) = (&self.blocked, self.blocked.frame.dtype(0));
        let (panel, [packed, staging]) =
            (L::panel(blocked.dtype), blocked.right_buffers(evaluator));
        let (columns, bytes) = (tile.size[0], blocked.dtype.size());
        // The extra chunk keeps rows from falling on the same cache sets.
        let pitch = columns.next_multiple_of(panel.lanes) + L::LANES;
        let input = Block {
            strides: [self.channels[1] as isize, 0],
            ..evaluator.block(0, tile)
        };
        let (mut channel, mut tap) = (
            depths.start / self.unfold.taps(),
            depths.start % self.unfold.taps(),
        );
        for row in (0..depths.len()).map(|row| packed.wrapping_add(row * pitch * bytes)) {
            let raw = if dtype == blocked.dtype {
                row
            } else {
                evaluator.spare(Spare::Work)
            };
            // SAFETY: the channel lies in the input, and the buffers hold a row of the block.
            unsafe {
                let source = input.from([channel, 0], dtype.size()).address;
                self.unfold.read::<L>(
                    dtype.size(),
                    source,
                    tap,
                    tile.corner[0]..tile.corner[0] + columns,
                    [0u8; 16].as_ptr(),
                    raw,
                );
                if raw != row {
                    convert::<L>(
                        Block::rows(raw, 0),
                        [dtype, blocked.dtype],
                        [columns, 1],
                        row,
                        0,
                        staging,
                    );
                }
                row.add(columns * bytes)
                    .write_bytes(0, (pitch - L::LANES - columns) * bytes);
            }
            (channel, tap) = if tap + 1 < self.unfold.taps() {
                (channel, tap + 1)
            } else {
                (channel + 1, 0)
            };
        }
        Panels {
            start: packed,
            pitch: pitch as isize,
            step: panel.width,
            next: Prefetch::default(),
        }
    }
}

impl Walk for Conv {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Conv<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let Descriptor::Conv(conv) = problem.descriptor else {
            return None;
        };
        let (input, weights, output) = (
            problem.layouts[0],
            problem.layouts[1],
            problem.layouts[problem.layouts.len() - 1].shape(),
        );
        let (unfold, channels) = (
            Unfold::new(&conv.windows, input, output)?,
            weights.shape()[1],
        );
        let axes = axes(problem, unfold.positions());
        let blocked = Blocked::plan::<L>(
            problem,
            &axes,
            1,
            [
                (channels * unfold.taps()) as i64,
                weight_stride(weights) as i64,
            ],
            512,
        );
        Some((
            Self {
                blocked,
                unfold,
                channels: [channels as i64, input.strides()[1] as i64],
            },
            axes,
        ))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        stride(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.blocked.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        self.blocked.needs::<L>()
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        self.blocked.is_sound::<L>(contents)
            && self.unfold.is_sound()
            && (self.blocked.left, self.unfold.positions()) == (1, self.blocked.columns())
            && (self.channels[0] as u64).checked_mul(self.unfold.taps() as u64)
                == Some(self.blocked.depth)
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        Some(match operand {
            0 => self
                .unfold
                .input_axes()
                .into_iter()
                .chain([self.channels])
                .collect(),
            1 => [[self.blocked.depth as i64, self.blocked.left_stride]]
                .into_iter()
                .collect(),
            _ => FurtherAxes::new(),
        })
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        // SAFETY: the header was accepted for this call.
        unsafe {
            self.blocked.run(evaluator, range, |tile, depths| {
                self.panels(evaluator, tile, depths)
            })
        }
    }
}
