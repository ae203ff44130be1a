//! Runs the units of work of a [`Direct`].

use super::direct::Direct;
use crate::kernel::loops::{Block, Finish, Loops, Offsets, Prefetch, Product};
use crate::kernel::tile::chains::Ending;
use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::space::Tile;
use crate::{DType, Result};
use core::ops::Range;

/// A unit of work, with the input under it.
pub struct Unit<'a> {
    pub tile: Tile,
    offsets: Offsets<'a>,
    /// The elements of each run.
    run: usize,
    pub pixels: *const f32,
    /// Whether the unit before was of another band.
    pub is_new: bool,
    pub ending: Ending,
    /// Where the finished sums go.
    pub target: Block,
}

impl Direct {
    /// Has `work` write the sums of each unit, and takes them to the output.
    #[inline(always)]
    pub unsafe fn each_unit<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
        work: impl Fn(&Unit<'_>),
    ) -> Result<()> {
        let (scratch, blocks, block) =
            (evaluator.own_scratch(), self.blocks(), self.block as usize);
        let tables = scratch.wrapping_add(self.bands.scratch_bytes());
        let (sums, mut pixels) = (tables.wrapping_add(self.table_bytes()), core::ptr::null());
        // SAFETY: scratch is as `needs` sizes it, and each tile lies in the space.
        unsafe {
            let (offsets, run) = self.bands.offsets(tables.cast());
            for index in range.clone() {
                let first = index % blocks * block;
                let (tile, is_new) = (
                    self.bands
                        .tile(index / blocks, [first, block.min(self.filters() - first)]),
                    first == 0 || index == range.start,
                );
                if is_new {
                    let input = evaluator.block(
                        0,
                        &Tile {
                            outer: tile.outer,
                            ..Tile::default()
                        },
                    );
                    pixels = self.bands.fetch::<L>(scratch, input.address, &tile, 0.0);
                }
                let ending = evaluator.ending(&tile, self.dtype());
                let target = ending.output.unwrap_or(Block::rows(sums, tile.size[0]));
                work(&Unit {
                    tile,
                    offsets,
                    run,
                    pixels,
                    is_new,
                    ending,
                    target,
                });
                evaluator.end(&ending, &tile, target, 4)?;
            }
        }
        Ok(())
    }

    /// Writes a unit's sums: in one product, or in one for each phase of each row.
    pub unsafe fn multiply<L: Loops>(&self, weights: *const f32, unit: &Unit<'_>) {
        let (
            &Unit {
                tile, offsets, run, ..
            },
            [pitch, panels],
            step,
        ) = (unit, self.panels::<L>(), self.panel_elements::<L>());
        let first_panel = tile.outer % self.groups() * panels + tile.corner[0] / pitch;
        let whole = Product {
            left: unit.pixels.cast(),
            offsets: Some(offsets),
            right: weights.wrapping_add(first_panel * step).cast(),
            right_pitch: pitch as isize,
            panel_step: step,
            target: unit.target.address,
            target_pitch: unit.target.strides[1],
            rows: tile.size[1],
            columns: tile.size[0],
            depth: run,
            finish: unit.ending.finish,
            ..Product::default()
        };
        if let Some(loops) = L::IMAGES.filter(|_| self.bands.has_bytes()) {
            let corrections = Block::rows(
                weights
                    .wrapping_add(self.corrections::<L>() + first_panel * pitch)
                    .cast(),
                0,
            );
            let addends = [
                Some(corrections).filter(|_| self.frame.dtype(0) == DType::I8),
                None,
            ];
            // SAFETY: the windows lie in the band's pixels, and the panels in the weights.
            return unsafe {
                (loops.multiply_words)(&Product {
                    finish: Finish {
                        addends,
                        ..Finish::default()
                    },
                    ..whole
                })
            };
        }
        if self.bands.phases() == [1, 1] {
            // SAFETY: the windows lie in the band's pixels, and the panels in the weights.
            return unsafe { self.multiply_in_passes::<L>(&whole, offsets) };
        }
        // A signal is one column, so its phases run down the whole band.
        let (width, steps, strides) = (
            self.bands.output()[0],
            self.bands.steps(),
            self.bands.axes().map(|axis| axis.stride as usize),
        );
        let (length, phases) = if width == 1 {
            (tile.size[1], self.bands.phases()[1])
        } else {
            (width, self.bands.phases()[0])
        };
        for (line, phase) in (0..tile.size[1] / length)
            .flat_map(|line| (0..phases.min(length)).map(move |phase| (line, phase)))
        {
            let (first, spread) = (line * length + phase, |block: Block| Block {
                strides: [1, block.strides[1] * phases as isize],
                ..block
            });
            let ([column, row], finish) = (
                [first % width, first / width],
                whole.finish.from([0, first], 4),
            );
            let (taps, target) = (
                self.bands.taps_at([column, tile.corner[1] / width + row]),
                spread(unit.target.from([0, first], 4)),
            );
            let product = Product {
                left: unit
                    .pixels
                    .wrapping_offset(
                        (column * strides[0]) as isize * steps[0]
                            + (row * strides[1]) as isize * steps[1],
                    )
                    .cast(),
                right: whole.right.wrapping_add(4 * taps.start * run * pitch),
                offsets: Some(Offsets {
                    runs: &offsets.runs[taps],
                    ..offsets
                }),
                target: target.address,
                target_pitch: target.strides[1],
                rows: (length - phase).div_ceil(phases),
                finish: Finish {
                    addends: finish.addends.map(|addend| addend.map(spread)),
                    ..finish
                },
                ..whole
            };
            // SAFETY: those are some of the windows and taps of the whole product.
            unsafe { L::multiply(DType::F32, &product) };
        }
    }

    /// Goes through as many runs at a time as have their weights in the second-level cache.
    unsafe fn multiply_in_passes<L: Loops>(&self, whole: &Product<'_>, offsets: Offsets<'_>) {
        let (run_bytes, panels) = (
            4 * whole.depth * whole.right_pitch as usize,
            whole.columns.div_ceil(whole.right_pitch as usize),
        );
        let (runs, is_cached) = (
            offsets.runs,
            4 * self.packed_elements::<L>() <= L::BLOCK_BYTES,
        );
        let most = if panels > 1 {
            runs.len()
        } else {
            (L::BLOCK_BYTES / 2 / run_bytes).max(1)
        };
        for (pass, part) in runs.chunks(most).enumerate() {
            let (right, bytes) = (
                whole.right.wrapping_add(pass * most * run_bytes),
                panels * part.len() * run_bytes,
            );
            let product = Product {
                offsets: Some(Offsets {
                    runs: part,
                    ..offsets
                }),
                right,
                accumulates: pass > 0,
                finish: if (pass + 1) * most >= runs.len() {
                    whole.finish
                } else {
                    Finish::default()
                },
                prefetch: Prefetch {
                    start: right.wrapping_add(bytes),
                    bytes: if is_cached { 0 } else { bytes },
                },
                ..*whole
            };
            // SAFETY: the caller's promise.
            unsafe { L::multiply(DType::F32, &product) };
        }
    }
}
