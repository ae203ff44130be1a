//! Reductions and scans.

use super::chains::Sink;
use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, Spare, Stage, tile_bytes};
use super::grid::expression_cost;
use super::lines::{Lines, PARTS, Unit, Wishes, line_dtype};
use super::space::AxisList;
use super::walk::{FurtherAxes, Walk};
use crate::descriptor::{Axes, Descriptor, Reduction};
use crate::dispatch::with_type;

use crate::kernel::loops::{self, Block, Loops, Rows};
use crate::kernel::{Needs, Problem};
use crate::number::Number;
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Reduce {
    lines: Lines,
    reduction: Reduction,
    dtype: DType,
    in_order: bool,
    /// Whether every running total is a result.
    is_scan: bool,
    padding: u32,
}

impl Reduce {
    /// The stride for a reduction, whose results stay still along the line.
    fn stride_of(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        let strides = problem.layouts[operand].strides();
        match problem.descriptor {
            Descriptor::Reduce(reduce) if operand >= problem.descriptor.own_inputs() => {
                match axis {
                    PARTS => strides[0],
                    _ if reduce.axes.contains(axis) => 0,
                    _ => strides[axis + usize::from(reduce.parts > 1)],
                }
            }
            _ => strides.get(axis).copied().unwrap_or(0),
        }
    }

    unsafe fn run_unit<L: Loops, T: Number>(
        &self,
        evaluator: &Evaluator<'_, L>,
        unit: &Unit<'_>,
    ) -> Result<()> {
        let [totals, work] =
            [Spare::Totals, Spare::Work].map(|spare| evaluator.spare(spare).cast::<T>());
        let indices = evaluator.spare(Spare::Others).cast::<i64>();
        // SAFETY: each spare holds a tile of the widest value, and the tiles lie in the space.
        unsafe {
            slice::from_raw_parts_mut(totals, unit.count()).fill(loops::identity(self.reduction));
            let sink = match self.reduction {
                reduction if self.lines.stands() => {
                    Some(Sink::FoldColumns(reduction, totals.cast()))
                }
                Reduction::Sum if !self.in_order && !self.is_scan => {
                    Some(Sink::SumRows(totals.cast()))
                }
                _ => None,
            };
            for (start, tile) in unit.tiles() {
                if sink.is_some_and(|sink| {
                    evaluator
                        .chain(Stage::Before, &tile, None, || sink)
                        .is_some()
                }) {
                    continue;
                }
                let rows =
                    Rows::<T>::dense(evaluator.before(&tile, self.lines.stands())?, tile.size);
                if self.lines.stands() {
                    loops::fold_columns::<L, T>(
                        self.reduction,
                        rows.prefetching(evaluator.ahead(&tile)),
                        totals,
                    );
                } else if self.reduction.gives_index() {
                    self.locate::<L, T>(rows, start, [totals, work], indices);
                } else if self.in_order {
                    loops::scan(self.reduction, rows, totals, work);
                } else {
                    loops::fold::<L, T>(
                        self.reduction,
                        rows.prefetching(evaluator.ahead(&tile)),
                        totals,
                    );
                }
                if self.is_scan {
                    evaluator.after(&tile, Some(Block::rows(work.cast(), rows.length)))?;
                }
            }
            if !self.is_scan {
                let results = if self.reduction.gives_index() {
                    indices.cast()
                } else {
                    totals.cast()
                };
                evaluator.after(&unit.results(), Some(Block::rows(results, 1)))?;
            }
        }
        Ok(())
    }

    /// Finds each row's extreme, and looks for its place only if it beats the line's best so far.
    unsafe fn locate<L: Loops, T: Number>(
        &self,
        rows: Rows<T>,
        start: usize,
        [best, extremes]: [*mut T; 2],
        indices: *mut i64,
    ) {
        // SAFETY: there is a best value, an extreme and an index for each row.
        unsafe {
            extremes.copy_from_nonoverlapping(best, rows.count);
            loops::fold::<L, T>(self.reduction, rows, extremes);
            for row in 0..rows.count {
                let (old, new) = (*best.add(row), *extremes.add(row));
                if start == 0 || new != old && !old.is_nan() {
                    let elements = slice::from_raw_parts(rows.row(row), rows.length);
                    let place = elements
                        .iter()
                        .position(|&element| element == new || element.is_nan());
                    (*best.add(row), *indices.add(row)) =
                        (new, (start + place.unwrap_or(0)) as i64);
                }
            }
        }
    }
}

impl Walk for Reduce {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Reduce<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let (reduction, axes, in_order, parts, is_scan) = match *problem.descriptor {
            Descriptor::Reduce(reduce) => (
                reduce.reduction,
                reduce.axes,
                reduce.in_order,
                reduce.parts,
                false,
            ),
            Descriptor::Scan(scan) => (scan.reduction, Axes::of([scan.axis]), true, 1, true),
            _ => return None,
        };
        let keeps_order = in_order || reduction.gives_index();
        let wishes = Wishes {
            axes,
            in_order: keeps_order,
            may_stand: !keeps_order,
            parts,
            tile_bytes: tile_bytes::<L>(problem),
            least_width: if reduction.gives_index() { 8 } else { 1 },
        };
        let (lines, axes) = Lines::plan::<L>(problem, &wishes, |operand, axis| {
            Self::stride_of(problem, operand, axis)
        })?;
        Some((
            Self {
                lines,
                reduction,
                dtype: line_dtype(problem),
                in_order,
                is_scan,
                padding: 0,
            },
            axes,
        ))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        Self::stride_of(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.lines.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let elements = self.lines.elements as usize;
        let cost = expression_cost::<L>(self.frame(), elements / 2)
            .saturating_add(if self.in_order { elements } else { 0 });
        Needs {
            extent: self.lines.extent as usize,
            cost,
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let is_empty = (0..2).any(|axis| contents.space.size(axis) == 0);
        self.reduction
            .result(self.dtype)
            .is_ok_and(|result| self.lines.is_sound(contents, self.dtype, result))
            && (!self.is_scan || self.lines.is_whole() && !self.reduction.gives_index())
            && !(self.lines.stands() && (self.is_scan || self.reduction.gives_index()))
            && is_empty == (self.lines.elements == 0)
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        (self.lines.elements > 0 || operand >= self.frame().own_inputs()).then(FurtherAxes::new)
    }

    fn heading(&self) -> usize {
        self.lines.stands().into()
    }

    fn reduces(&self, axis: usize) -> bool {
        !self.is_scan && self.lines.is_line_axis(axis)
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        with_type!(L, computed self.dtype.computed(), T => for index in range.clone() {
            // SAFETY: the unit lies in the space.
            unsafe { self.run_unit::<L, T>(evaluator, &self.lines.unit(&evaluator.space, index))? };
        });
        Ok(())
    }
}
