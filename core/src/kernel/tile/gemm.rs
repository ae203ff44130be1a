//! Matrix products.

use super::blocked::{Blocked, Panels};
use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::packing::{Constant, pack_panels};
use super::space::{Axis, AxisList, Tile, merged};
use super::walk::{FurtherAxes, Walk};
use crate::Result;
use crate::descriptor::{Descriptor, accumulator};
use crate::kernel::loops::{Block, Loops, MAX_LANES, Prefetch};
use crate::kernel::{Needs, Problem, Repacked};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// With no more rows than this, packing the right factor would cost more than it saves.
const FEW_ROWS: usize = 32;

/// The factors change sides where that gives the result more columns, or adjacent ones.
/// A constant right factor is packed whole beforehand, panel by panel.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Gemm {
    blocked: Blocked,
    /// The right factor's stride along the depth.
    right_stride: i64,
    is_packed: u64,
}

/// A factor stays still along the result's axis that it does not have.
pub fn stride_of(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
    let layout = problem.layouts[operand];
    if operand < 2 && axis + 1 + operand == layout.rank() {
        0
    } else {
        layout.strides().get(axis).copied().unwrap_or(0)
    }
}

impl Gemm {
    fn right(&self) -> usize {
        1 - usize::from(self.blocked.left)
    }

    fn packed_bytes<L: Loops>(&self) -> usize {
        let pitch = self.blocked.panel_pitch::<L>();
        let rows = self
            .blocked
            .columns()
            .div_ceil(pitch)
            .saturating_mul(self.blocked.depth as usize);
        rows.saturating_add(MAX_LANES)
            .saturating_mul(pitch * self.blocked.dtype.size())
    }

    unsafe fn panels<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
        depths: Range<usize>,
    ) -> Panels {
        let (blocked, dtype) = (&self.blocked, self.blocked.frame.dtype(self.right()));
        let (panel, pitch, depth) = (
            L::panel(blocked.dtype),
            blocked.panel_pitch::<L>(),
            blocked.depth as usize,
        );
        if self.is_packed != 0 {
            let start = evaluator.call.operands[self.right()].wrapping_add(
                (tile.corner[0] * depth + depths.start * pitch) * blocked.dtype.size(),
            );
            let bytes = tile.size[0] * depths.len() * blocked.dtype.size();
            let is_cached = self.packed_bytes::<L>() <= L::BLOCK_BYTES / 2;
            let next = Prefetch {
                start: start.wrapping_add(bytes),
                bytes: if is_cached { 0 } else { bytes },
            };
            return Panels {
                start,
                pitch: pitch as isize,
                step: depth * pitch,
                next,
            };
        }
        let source = evaluator.block(self.right(), tile);
        let source = Block {
            strides: [source.strides[0], self.right_stride as isize],
            ..source
        }
        .from([0, depths.start], dtype.size());
        let is_compact = source.strides[1].unsigned_abs() <= 2 * panel.width;
        if dtype == blocked.dtype
            && source.strides[0] == 1
            && tile.size[0].is_multiple_of(panel.lanes)
            && (is_compact || evaluator.space.size(1) <= FEW_ROWS)
        {
            return Panels {
                start: source.address,
                pitch: source.strides[1],
                step: panel.width,
                next: Prefetch::default(),
            };
        }
        let [packed, staging] = blocked.right_buffers(evaluator);
        // SAFETY: the block lies in the right factor, and its buffer holds whole panels.
        unsafe {
            pack_panels::<L>(
                source,
                [dtype, blocked.dtype],
                [tile.size[0], depths.len()],
                packed,
                pitch,
                staging,
            )
        };
        Panels {
            start: packed,
            pitch: pitch as isize,
            step: depths.len() * pitch,
            next: Prefetch::default(),
        }
    }
}

impl Walk for Gemm {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Gemm<Loops>";
    const BLENDS_RESULT: bool = true;

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let Descriptor::Gemm(_) = problem.descriptor else {
            return None;
        };
        let (layouts, output) = (problem.layouts, problem.layouts[problem.layouts.len() - 1]);
        let (rank, lanes) = (
            output.rank(),
            L::panel(accumulator(layouts[0].dtype())).lanes,
        );
        let [rows, columns] =
            [rank - 2, rank - 1].map(|axis| Axis::new(axis, output.shape()[axis]));
        let is_column_major = output.strides()[rank - 2] == 1
            && output.strides()[rank - 1] != 1
            && rows.size >= lanes;
        let is_thin = columns.size < lanes / 2
            && rows.size > 2 * columns.size
            && layouts[0].strides()[rank - 2] == 1;
        let left = usize::from(is_column_major || is_thin);
        let (right, [rows, columns]) = (
            1 - left,
            if left == 0 {
                [rows, columns]
            } else {
                [columns, rows]
            },
        );

        // Batch axes that share the right factor just add rows.
        let stride = |operand, axis| stride_of(problem, operand, axis);
        let batch = (0..rank - 2)
            .rev()
            .map(|axis| Axis::new(axis, output.shape()[axis]));
        let rest = merged([rows].into_iter().chain(batch), layouts.len(), stride);
        let unit = Some(Axis::UNIT).filter(|_| stride(right, rest[0].name.into()) != 0);
        let axes: AxisList = [columns].into_iter().chain(unit).chain(rest).collect();

        let depth_strides = [
            layouts[0].strides()[rank - 1],
            layouts[1].strides()[rank - 2],
        ]
        .map(|stride| stride as i64);
        let is_shared = axes[2..]
            .iter()
            .all(|axis| stride(right, axis.name.into()) == 0);
        let depth = layouts[0].shape()[rank - 1];
        let is_packed =
            L::PACKS_WEIGHTS && problem.frozen.contains(right) && is_shared && depth > 0;
        // A packed block costs nothing to start, and shares the cache with the next one.
        let most_columns = if is_packed {
            (L::BLOCK_BYTES / 16 / depth).min(256)
        } else {
            256
        };
        let blocked = Blocked::plan::<L>(
            problem,
            &axes,
            left,
            [depth as i64, depth_strides[left]],
            most_columns,
        );
        Some((
            Self {
                blocked,
                right_stride: depth_strides[right],
                is_packed: is_packed.into(),
            },
            axes,
        ))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        stride_of(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.blocked.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let repacked = (self.is_packed != 0).then(|| Repacked {
            input: self.right(),
            bytes: self.packed_bytes::<L>(),
            format: self.blocked.panel_pitch::<L>() as u64,
        });
        Needs {
            repacked,
            ..self.blocked.needs::<L>()
        }
    }

    unsafe fn repack<L: Loops>(&self, weights: &Constant<'_>, packed: *mut u8) {
        let (layout, blocked, mut staging) = (weights.layout, &self.blocked, [0u64; 256]);
        let source = weights.block([
            layout.strides()[layout.rank() - 2 + self.right()],
            self.right_stride as isize,
        ]);
        let (dtypes, size) = (
            [layout.dtype(), blocked.dtype],
            [blocked.columns(), blocked.depth as usize],
        );
        // SAFETY: `packed` holds whole panels, and the staging row holds a panel's row of any dtype.
        unsafe {
            pack_panels::<L>(
                source,
                dtypes,
                size,
                packed,
                blocked.panel_pitch::<L>(),
                staging.as_mut_ptr().cast(),
            )
        };
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        self.blocked.is_sound::<L>(contents)
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        let stride = if operand == self.right() {
            self.right_stride
        } else {
            self.blocked.left_stride
        };
        Some(
            (operand < 2)
                .then_some([self.blocked.depth as i64, stride])
                .into_iter()
                .collect(),
        )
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
