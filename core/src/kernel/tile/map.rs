//! Maps, copies and transposes.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, tile_bytes, widest};
use super::grid::{Grid, expression_cost, output_axes, tile_size};
use super::space::{Axis, AxisList, Tile};
use super::walk::Walk;
use crate::Result;
use crate::descriptor::{Descriptor, OperandSet};
use crate::expression::ScalarOp;
use crate::kernel::loops::{self, Loops};
use crate::kernel::{Needs, Problem};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Map {
    frame: Frame,
    grid: Grid,
    cost: u64,
    /// The inputs that the output may replace, a bit each.
    replaceable: u64,
}

impl Walk for Map {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Map<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let &Descriptor::Map(expression) = problem.descriptor else {
            return None;
        };
        let (layouts, output) = (problem.layouts, problem.layouts[problem.layouts.len() - 1]);
        let stride = |operand: usize, axis: usize| {
            layouts[operand].strides().get(axis).copied().unwrap_or(0)
        };
        let mut axes = output_axes(problem, stride);
        if axes.len() == 1 {
            axes.extend([Axis::UNIT]);
        }
        // An input that lies across the output is read in squares. Otherwise a tile takes
        // the next axis for its rows, unless that leaves it tiny.
        let elements = L::TILE_BYTES / widest(problem);
        let distance =
            |operand, axis: usize| stride(operand, axes[axis].name.into()).unsigned_abs();
        let mut strided = (0..expression.inputs())
            .filter(|&input| expression.loaded().contains(input) && distance(input, 0) > 1);
        let across =
            strided.find_map(|input| (1..axes.len()).find(|&axis| distance(input, axis) == 1));
        let longest = (1..axes.len())
            .max_by_key(|&axis| axes[axis].size)
            .filter(|_| axes[0].size * axes[1].size < elements / 16);
        axes.swap(1, across.or(longest).unwrap_or(1));
        let sizes = [axes[0].size, axes[1].size];
        let tile = if across.is_some() {
            let side = 1 << (4 * elements).ilog2().div_ceil(2);
            let rows = sizes[1].min(side.max(4 * elements / sizes[0]));
            [
                sizes[0].min((4 * elements / rows).next_multiple_of(L::LANES)),
                rows,
            ]
        } else {
            tile_size::<L>(sizes, tile_bytes::<L>(problem) / widest(problem))
        };

        let frame = Frame::new::<L>(problem, axes.len(), tile, 1);
        let is_alike = |&input: &usize| {
            let layout = layouts[input];
            expression.outputs() == 1
                && expression.loaded().contains(input)
                && layout.dtype().size() == output.dtype().size()
                && (0..output.rank()).all(|axis| {
                    output.shape()[axis] == 1 || layout.strides()[axis] == output.strides()[axis]
                })
        };
        let functions = expression.0.iter().filter(|instruction| {
            (ScalarOp::Sqrt as u8..=ScalarOp::Silu as u8).contains(&(instruction.op as u8))
        });
        let cost = expression_cost::<L>(&frame, output.elements())
            .saturating_add((output.elements() / L::LANES).saturating_mul(16 * functions.count()));
        let replaceable = (0..expression.inputs())
            .filter(is_alike)
            .fold(0, |set, input| set | 1 << input);
        Some((
            Self {
                frame,
                grid: Grid::new(axes.iter().map(|axis| axis.size), frame.tile()),
                cost: cost as u64,
                replaceable,
            },
            axes,
        ))
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let replaceable =
            (0..self.frame.inputs()).filter(|input| self.replaceable >> input & 1 == 1);
        Needs {
            extent: self.grid.extent(),
            cost: self.cost as usize,
            in_place: replaceable.fold(OperandSet::NONE, OperandSet::with),
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, space) = (&self.frame, &contents.space);
        let output = frame.inputs();
        let is_alike = |input: usize| {
            frame.operands() == output + 1
                && frame.dtype(input).size() == frame.dtype(output).size()
                && space.position(input, &Tile::default())
                    == space.position(output, &Tile::default())
                && (0..space.rank)
                    .all(|axis| space.stride(input, axis) == space.stride(output, axis))
        };
        let may_replace = |input: usize| self.replaceable >> input & 1 == 0 || is_alike(input);
        !frame.has_result()
            && frame.own_inputs() == 0
            && !contents.after.is_empty()
            && self.grid.matches(space, frame.tile())
            && (0..output).all(may_replace)
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        for tile in self.grid.tiles(&evaluator.space, self.frame.tile(), range) {
            // SAFETY: the tile lies in the space. A copy needs no registers, whatever its dtype.
            unsafe {
                match evaluator.plain_output(&tile) {
                    Some(output) => {
                        let input = self.frame.inputs() - 1;
                        loops::copy::<L>(
                            self.frame.dtype(input).size(),
                            evaluator.block(input, &tile),
                            output,
                            tile.size,
                        );
                    }
                    None => evaluator.after(&tile, None)?,
                }
            }
        }
        Ok(())
    }
}
