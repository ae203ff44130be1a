//! Gathers and scatters.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::grid::{Grid, output_axes, tile_size};
use super::space::{Axis, AxisList, Tile, merged};
use super::walk::{FurtherAxes, Walk};
use crate::descriptor::{Descriptor, OperandSet, Reduction};
use crate::dispatch::{with_type, with_width};
use crate::expression::ScalarOp;
use crate::kernel::loops::{self, Block, Loops, with_combine};
use crate::kernel::{Needs, Problem, Room};
use crate::number::{Number, Stored};
use crate::{DType, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

const DATA: usize = 0;
const INDICES: usize = 1;
/// A gather's output, or a scatter's updates.
const MOVED: usize = 2;
const SCATTERED: usize = 3;

/// The space is that of the indices. The *table*, which is a gather's data or a scatter's
/// output, stays still in it along the indexed axis. A scatter is one unit of work, so that
/// updates of one element happen in order.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Indexing {
    frame: Frame,
    grid: Grid,
    /// The table's size and stride along the indexed axis.
    axis: [i64; 2],
    /// The elements of a scatter's data, which is dense.
    data_elements: u64,
    is_scatter: bool,
    combines: bool,
    reduction: Reduction,
    padding: [u8; 5],
}

fn stride_of(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
    let is_still = match *problem.descriptor {
        Descriptor::Gather(gather) => operand == DATA && axis == gather.axis,
        Descriptor::Scatter(scatter) => {
            operand == DATA || operand == SCATTERED && axis == scatter.axis
        }
        _ => false,
    };
    if is_still {
        0
    } else {
        problem.layouts[operand].strides()[axis]
    }
}

impl Indexing {
    fn table(&self) -> usize {
        if self.is_scatter { SCATTERED } else { DATA }
    }

    fn tile<L: Loops>(sizes: [usize; 2]) -> [usize; 2] {
        tile_size::<L>(sizes, L::TILE_BYTES / 4)
    }

    /// Calls `transfer` with a run of the table, the run that is moved, and their length.
    /// A row with one index is one run.
    #[inline(always)]
    unsafe fn each_run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
        transfer: impl Fn(Block, Block, usize),
    ) -> Result<()> {
        let [table, indices, moved] =
            [self.table(), INDICES, MOVED].map(|operand| evaluator.block(operand, tile));
        let (bytes, index_bytes, [size, stride]) = (
            self.frame.dtype(DATA).size(),
            self.frame.dtype(INDICES).size(),
            self.axis,
        );
        let length = if indices.strides[0] == 0 {
            tile.size[0]
        } else {
            1
        };
        for row in 0..tile.size[1] {
            for column in (0..tile.size[0]).step_by(length) {
                let address = indices.from([column, row], index_bytes).address;
                // SAFETY: the tile lies in the indices.
                let index = unsafe {
                    if index_bytes == 4 {
                        i64::from(*address.cast::<i32>())
                    } else {
                        *address.cast::<i64>()
                    }
                };
                if !(-size..size).contains(&index) {
                    return Err(ErrorKind::IndexOutOfBounds {
                        index,
                        size: size as usize,
                    }
                    .into());
                }
                let (run, offset) = (
                    table.from([column, row], bytes),
                    (index + if index < 0 { size } else { 0 }) * stride,
                );
                transfer(
                    Block {
                        address: run
                            .address
                            .wrapping_offset(offset as isize * bytes as isize),
                        ..run
                    },
                    moved.from([column, row], bytes),
                    length,
                );
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn replace<L: Loops, T: Copy>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
    ) -> Result<()> {
        // SAFETY: each run lies in its operand, since its index has been checked.
        unsafe {
            self.each_run(
                evaluator,
                tile,
                #[inline(always)]
                |table, moved, length| {
                    let (source, target) = if self.is_scatter {
                        (moved, table)
                    } else {
                        (table, moved)
                    };
                    match length {
                        1 => *target.address.cast::<T>() = *source.address.cast::<T>(),
                        _ if L::LANES > 1 && [source.strides[0], target.strides[0]] == [1, 1] => {
                            loops::copy_run(source.address, target.address, length * size_of::<T>())
                        }
                        _ => loops::copy::<L>(size_of::<T>(), source, target, [length, 1]),
                    }
                },
            )
        }
    }

    unsafe fn combine<L: Loops, T: Stored>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
    ) -> Result<()> {
        // SAFETY: as in `replace`.
        unsafe {
            self.each_run(evaluator, tile, |table, updates, length| {
                with_combine!(self.reduction, T::Computed, combine => for column in 0..length {
                    let [target, update] = [table, updates].map(|run| run.from([column, 0], size_of::<T>()).address.cast::<T>());
                    *target = T::narrow(combine((*target).widen(), (*update).widen()));
                });
            })
        }
    }
}

impl Walk for Indexing {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Indexing<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let (layouts, stride) = (problem.layouts, |operand, axis| {
            stride_of(problem, operand, axis)
        });
        let (mut axes, axis, table, combine) = match *problem.descriptor {
            Descriptor::Gather(gather) => (
                output_axes(problem, stride),
                gather.axis,
                layouts[DATA],
                None,
            ),
            Descriptor::Scatter(scatter) => {
                let in_order = layouts[INDICES]
                    .shape()
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(axis, &size)| Axis::new(axis, size));
                let axes = match layouts[INDICES].elements() {
                    0 => [Axis {
                        size: 0,
                        ..Axis::UNIT
                    }]
                    .into_iter()
                    .collect(),
                    _ => merged(in_order, layouts.len(), stride),
                };
                (axes, scatter.axis, layouts[SCATTERED], scatter.combine)
            }
            _ => return None,
        };
        if axes.len() == 1 {
            axes.extend([Axis::UNIT]);
        }
        // No registers are used, so the frame's own tile is one element.
        let header = Self {
            frame: Frame::new::<L>(problem, axes.len(), [1, 1], 1),
            grid: Grid::new(
                axes.iter().map(|axis| axis.size),
                Self::tile::<L>([axes[0].size, axes[1].size]),
            ),
            axis: [table.shape()[axis] as i64, table.strides()[axis] as i64],
            data_elements: layouts[DATA].elements() as u64,
            is_scatter: layouts.len() > SCATTERED,
            combines: combine.is_some(),
            reduction: combine.unwrap_or(Reduction::Sum),
            padding: [0; 5],
        };
        Some((header, axes))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        stride_of(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let in_place = if self.is_scatter {
            OperandSet::NONE.with(DATA)
        } else {
            OperandSet::NONE
        };
        let extent = if self.is_scatter {
            1
        } else {
            self.grid.extent()
        };
        Needs {
            extent,
            cost: self.grid.extent().saturating_mul(L::TILE_BYTES / 2),
            in_place,
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, space) = (&self.frame, &contents.space);
        let inputs = 2 + usize::from(self.is_scatter);
        (frame.own_inputs(), frame.operands(), frame.instructions()) == (inputs, inputs + 1, 0)
            && frame.inputs() == inputs
            && matches!(frame.dtype(INDICES), DType::I32 | DType::I64)
            && [MOVED, self.table()]
                .iter()
                .all(|&operand| frame.dtype(operand) == frame.dtype(DATA))
            && self.axis[0] >= 0
            && (self.is_scatter || !self.combines)
            && (!self.is_scatter
                || self.data_elements <= isize::MAX as u64
                    && space.position(DATA, &Tile::default()) == 0)
            && self
                .grid
                .matches(space, Self::tile::<L>([space.size(0), space.size(1)]))
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        let further = match operand {
            _ if operand == self.table() => Some(self.axis),
            DATA => Some([self.data_elements as i64, 1]),
            _ => None,
        };
        (self.grid.extent() > 0 || operand == DATA).then(|| further.into_iter().collect())
    }

    fn is_serial(&self) -> bool {
        self.is_scatter
    }

    fn suits(&self, outputs: &[Room]) -> bool {
        !self.is_scatter
            || (outputs[0].bytes / self.frame.dtype(DATA).size()) as u64 >= self.data_elements
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        mut range: Range<usize>,
    ) -> Result<()> {
        let (dtype, space) = (self.frame.dtype(DATA), &evaluator.space);
        // SAFETY: the data and the output both have that many elements, and the tiles lie in the space.
        unsafe {
            if self.is_scatter {
                let [data, output] =
                    [DATA, SCATTERED].map(|operand| evaluator.call.operand::<u8>(operand));
                if data != output {
                    output
                        .copy_from_nonoverlapping(data, self.data_elements as usize * dtype.size());
                }
                range = 0..self.grid.extent();
            }
            for tile in self.grid.tiles(
                space,
                Self::tile::<L>([space.size(0), space.size(1)]),
                range,
            ) {
                if self.combines {
                    with_type!(L, [boolean integer narrow real complex] dtype, T => self.combine::<L, T>(evaluator, &tile)?);
                } else {
                    with_width!(L, dtype.size(), W => L::vectorize(#[inline(always)] || self.replace::<L, W>(evaluator, &tile))?);
                }
            }
        }
        Ok(())
    }
}
