//! The blocked matrix product, which products and convolutions share.
//!
//! A block of the right factor is packed to stay in the second-level cache, and the rows
//! of the left factor stream past it. The space's columns and rows are the result's.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::grid::result_tile;
use super::packing::convert;
use super::space::{Axis, Space, Tile};
use crate::descriptor::accumulator;
use crate::kernel::loops::{Block, Finish, Loops, Prefetch, Product};
use crate::kernel::{Needs, Problem};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// The sizes of a blocked product. A unit of work is a band of rows of one block of columns.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Blocked {
    pub frame: Frame,
    /// The columns, the rows, and the number of products.
    sizes: [u64; 3],
    pub depth: u64,
    /// The left factor's stride along the depth.
    pub left_stride: i64,
    /// The columns and the depth of a block of the right factor.
    pub block: [u32; 2],
    band_rows: u32,
    /// The rows whose sums are kept while the depth is gone through.
    held_rows: u32,
    /// The dtype of the sums.
    pub dtype: DType,
    /// The operand that is the left factor: 0 or 1.
    pub left: u8,
    padding: [u8; 6],
}

/// A block of the right factor, as [`Product`] takes it.
#[derive(Clone, Copy)]
pub struct Panels {
    pub start: *const u8,
    pub pitch: isize,
    pub step: usize,
    /// The block that follows, if it is worth fetching early.
    pub next: Prefetch,
}

impl Blocked {
    /// `axes` are the result's columns and rows, and then the batch.
    pub fn plan<L: Loops>(
        problem: &Problem<'_>,
        axes: &[Axis],
        left: usize,
        [depth, left_stride]: [i64; 2],
        most_columns: usize,
    ) -> Self {
        let dtype = accumulator(problem.layouts[0].dtype());
        let (panel, [columns, rows]) = (L::panel(dtype), [axes[0].size, axes[1].size]);
        let budget = L::BLOCK_BYTES / dtype.size();
        let in_place = left_stride == 1 && problem.layouts[left].dtype() == dtype;
        // Packing the left factor costs less over a wider block.
        let deepest = (budget / panel.width / if in_place { 1 } else { 2 }).clamp(1, 2048);
        let depth_blocks = (depth as usize).div_ceil(deepest).max(1);
        let block_depth = (depth as usize).div_ceil(depth_blocks).max(1);
        let widest = ((budget / block_depth).min(most_columns) / panel.width).max(1) * panel.width;
        let block_columns =
            columns
                .div_ceil(columns.div_ceil(widest))
                .next_multiple_of(if columns > panel.width {
                    panel.width
                } else {
                    panel.lanes
                });

        let band_rows = rows.min(if L::LANES > 1 { 48 } else { 4 });
        let held_rows = if depth_blocks > 1 {
            rows.next_multiple_of(band_rows).min(16 * band_rows)
        } else {
            band_rows
        };
        let tile = result_tile::<L>(problem, [block_columns.min(columns), band_rows]);
        Self {
            frame: Frame::new::<L>(problem, axes.len(), tile, dtype.size()),
            sizes: [
                columns,
                rows,
                axes[2..].iter().map(|axis| axis.size).product(),
            ]
            .map(|size| size as u64),
            depth: depth as u64,
            left_stride,
            block: [block_columns as u32, block_depth as u32],
            band_rows: band_rows as u32,
            held_rows: held_rows as u32,
            dtype,
            left: left as u8,
            padding: [0; 6],
        }
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.sizes[0] as usize
    }

    /// The elements from one row of a packed panel to the next.
    pub fn panel_pitch<L: Loops>(&self) -> usize {
        L::panel(self.dtype).width.min(self.block[0] as usize)
    }

    /// The bytes of the packed right block, the packed left band, the held sums, and the
    /// staging row, which follow each other in scratch.
    fn buffers<L: Loops>(&self) -> [usize; 4] {
        let [columns, depth] = self.block.map(|size| size as usize + 2 * L::LANES);
        let elements = [
            columns * depth,
            self.band_rows as usize * depth,
            (self.held_rows as usize + 1) * columns,
            columns.max(depth),
        ];
        elements.map(|count| {
            (count * self.dtype.size()).next_multiple_of(if L::LANES > 1 { 64 } else { 8 })
        })
    }

    /// The buffers for the right block and for staging.
    pub fn right_buffers<L: Loops>(&self, evaluator: &Evaluator<'_, L>) -> [*mut u8; 2] {
        [0, self.buffers::<L>()[..3].iter().sum()]
            .map(|offset| evaluator.own_scratch().wrapping_add(offset))
    }

    /// The bands of rows, and the blocks of columns.
    #[inline]
    fn counts(&self) -> [usize; 2] {
        [
            self.sizes[1].div_ceil(self.band_rows.into()) as usize,
            self.sizes[0].div_ceil(self.block[0].into()) as usize,
        ]
    }

    pub fn needs<L: Loops>(&self) -> Needs {
        let ([bands, blocks], [columns, rows, products]) =
            (self.counts(), self.sizes.map(|size| size as usize));
        let vectors = (columns.div_ceil(L::panel(self.dtype).lanes) * products)
            .saturating_mul(self.depth as usize + 4);
        Needs {
            scratch_bytes: self.buffers::<L>().iter().sum(),
            extent: bands * blocks * products,
            cost: vectors.saturating_mul(rows + 3),
            ..Needs::default()
        }
    }

    pub fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, space, panel) = (&self.frame, &contents.space, L::panel(self.dtype));
        let ([columns, depth], tile) = (self.block.map(|size| size as usize), frame.tile());
        let sizes =
            [space.size(0), space.size(1), space.count(2..space.rank)].map(|size| size as u64);
        frame.gives(contents, 2, self.dtype)
            && self.left < 2
            && (0..2).all(|factor| {
                frame.dtype(factor) != DType::Bool && accumulator(frame.dtype(factor)) == self.dtype
            })
            && self.sizes == sizes
            && self.depth <= isize::MAX as u64 / 16
            && [
                columns,
                depth,
                self.band_rows as usize,
                self.held_rows as usize,
            ]
            .iter()
            .all(|size| (1..=2048).contains(size))
            && self.held_rows.is_multiple_of(self.band_rows)
            && columns.is_multiple_of(if columns > panel.width {
                panel.width
            } else {
                panel.lanes
            })
            && (columns >= space.size(0) || columns.is_multiple_of(panel.width))
            && tile[0] >= columns.min(space.size(0))
    }

    /// `right(tile, depths)` gives the block of the right factor for the tile's columns.
    #[inline(always)]
    pub unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        mut range: Range<usize>,
        right: impl Fn(&Tile, Range<usize>) -> Panels,
    ) -> Result<()> {
        let ([bands, blocks], [block_columns, block_depth]) =
            (self.counts(), self.block.map(|size| size as usize));
        let (space, depth, band_rows) = (
            &evaluator.space,
            self.depth as usize,
            self.band_rows as usize,
        );
        while !range.is_empty() {
            let (block, first_band) = if range.start < bands {
                (0, range.start)
            } else {
                (range.start / bands, range.start % bands)
            };
            let mut count = range.len().min(bands - first_band);
            if depth > block_depth {
                count = count.min((self.held_rows / self.band_rows) as usize);
            }
            let (outer, column) = if block < blocks {
                (0, block * block_columns)
            } else {
                (block / blocks, block % blocks * block_columns)
            };
            let rows =
                first_band * band_rows..((first_band + count) * band_rows).min(space.size(1));
            let tile = Tile {
                outer,
                corner: [column, rows.start],
                size: [block_columns.min(space.size(0) - column), rows.len()],
            };
            let mut depths = 0..block_depth.min(depth);
            loop {
                // SAFETY: the tile lies in the space.
                unsafe {
                    self.multiply_block(
                        evaluator,
                        space,
                        &tile,
                        depths.clone(),
                        right(&tile, depths.clone()),
                    )?
                };
                depths = depths.end..(depths.end + block_depth).min(depth);
                if depths.is_empty() {
                    break;
                }
            }
            range.start += count;
        }
        Ok(())
    }

    /// Adds one block's products to the sums of `whole`, and finishes them after the last.
    unsafe fn multiply_block<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        space: &Space<'_>,
        whole: &Tile,
        depths: Range<usize>,
        right: Panels,
    ) -> Result<()> {
        let (left_dtype, bytes) = (self.frame.dtype(self.left.into()), self.dtype.size());
        let [right_bytes, left_bytes, sum_bytes, _] = self.buffers::<L>();
        let [packed, sums, staging] = [
            right_bytes,
            right_bytes + left_bytes,
            right_bytes + left_bytes + sum_bytes,
        ]
        .map(|offset| evaluator.own_scratch().wrapping_add(offset));
        let columns = if L::finishes(self.dtype) {
            whole.size[0]
        } else {
            whole.size[0].next_multiple_of(L::panel(self.dtype).lanes)
        };
        let mut ending = evaluator.ending(whole, self.dtype);
        ending.output = ending.output.filter(|_| columns == whole.size[0]);
        let output = ending.output;
        let left = Block {
            strides: [self.left_stride as isize, space.stride(self.left.into(), 1)],
            ..evaluator.block(self.left.into(), whole)
        };
        let in_place = left_dtype == self.dtype && (self.left_stride == 1 || depths.len() <= 1);
        let (is_split, is_last) = (
            depths.len() < self.depth as usize,
            depths.end == self.depth as usize,
        );

        let band_rows = if in_place && output.is_some() {
            whole.size[1]
        } else {
            self.band_rows as usize
        };
        let mut first = 0;
        while first < whole.size[1] {
            let (rows, mut left) = (
                band_rows.min(whole.size[1] - first),
                left.from([depths.start, first], left_dtype.size()),
            );
            let held =
                Block::rows(sums, columns).from([0, if is_split { first } else { 0 }], bytes);
            let target = output.map_or(held, |output| output.from([0, first], bytes));
            // SAFETY: the band lies in the operands, and the buffers are as `buffers` sizes them.
            unsafe {
                if !in_place {
                    let pitch = depths.len().next_multiple_of(L::LANES) + L::LANES;
                    convert::<L>(
                        left,
                        [left_dtype, self.dtype],
                        [depths.len(), rows],
                        packed,
                        pitch,
                        staging,
                    );
                    left = Block::rows(packed, pitch);
                }
                let product = Product {
                    left: left.address,
                    left_pitch: left.strides[1],
                    right: right.start,
                    right_pitch: right.pitch,
                    panel_step: right.step,
                    target: target.address,
                    target_pitch: target.strides[1],
                    rows,
                    columns,
                    depth: depths.len(),
                    accumulates: depths.start > 0,
                    finish: if is_last {
                        ending.finish.from([0, first], bytes)
                    } else {
                        Finish::default()
                    },
                    prefetch: right.next.part(first..first + rows, whole.size[1]),
                    offsets: None,
                };
                L::multiply(self.dtype, &product);
                if is_last {
                    evaluator.end(&ending, &whole.rows(first, rows), held, bytes)?;
                }
            }
            first += rows;
        }
        Ok(())
    }
}
