//! 3×3 convolution by Winograd's method, with up to four times fewer multiplications.
//!
//! Squares of the input and the filters are evaluated, as polynomials, at a few points. At each
//! point one matrix product sums over the channels, and the results are interpolated from those.

use super::bands::Bands;
use super::direct::Direct;
use super::units::Unit;
use crate::kernel::loops::{Block, ImageLoops, Loops, MAX_LANES, Prefetch, Product, Squares};
use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::frame::{Contents, Frame};
use crate::kernel::tile::packing::Constant;
use crate::kernel::tile::space::AxisList;
use crate::kernel::tile::walk::{FurtherAxes, Walk};
use crate::kernel::{Needs, Problem, Repacked};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// The bands' granule is the side of a square, and a block is one panel. The method would spread an
/// infinity over its whole square, so a unit that meets one is done again directly. The evaluated
/// filters, by panel, point and channel, therefore follow those that are packed for that.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(transparent)]
pub struct Winograd(Direct);

fn is_plain_3x3(bands: &Bands) -> bool {
    !bands.has_bytes()
        && bands
            .axes()
            .iter()
            .all(|axis| [axis.size, axis.stride, axis.dilation, axis.spacing] == [3, 1, 1, 1])
}

/// The side of the squares that takes the fewest cycles for one image, unless none beats the direct
/// way. Evaluated filters are larger, so a small image may spend its time waiting for them.
fn best_side<L: Loops>(bands: &Bands, filters: usize) -> Option<usize> {
    let (channels, lanes) = (bands.channels(), L::panel(DType::F32).lanes);
    let cycles = |side: usize| {
        let (points, squares) = (
            (side + 2).pow(2),
            bands
                .output()
                .map(|size| size.div_ceil(side))
                .iter()
                .product::<usize>(),
        );
        let products = (squares.max(4) * channels).saturating_mul(filters.div_ceil(lanes)) / 2;
        let loads = if points * channels * filters > L::BLOCK_BYTES / 2 {
            channels * filters / 2
        } else {
            0
        };
        let transforms = 3 * squares * (channels.div_ceil(lanes) + filters.div_ceil(lanes)) + 100;
        (products.max(loads) + if side > 1 { transforms } else { 0 }).saturating_mul(points)
    };
    [1, 2, 4]
        .into_iter()
        .min_by_key(|&side| cycles(side))
        .filter(|&side| side > 1)
}

/// What each of a filter's three taps counts for at one point.
fn filter_factors(side: usize, point: usize) -> [f64; 3] {
    let points = Squares::points(side);
    let Some(own) = points.get(point).map(|&own| f64::from(own)) else {
        return [0.0, 0.0, 1.0];
    };
    let divisor: f64 = points
        .iter()
        .map(|&other| own - f64::from(other))
        .filter(|&gap| gap != 0.0)
        .product();
    [1.0, own, own * own].map(|power| power / divisor)
}

impl Winograd {
    fn points(&self) -> usize {
        (self.0.bands.granule() + 2).pow(2)
    }

    /// The elements of one panel at one point.
    fn matrix_elements<L: Loops>(&self) -> usize {
        self.0.bands.channels() * self.0.panels::<L>()[0]
    }

    fn evaluated_elements<L: Loops>(&self) -> usize {
        (self.matrix_elements::<L>() * self.points()).saturating_mul(self.0.panels::<L>()[1])
    }

    /// The squares along a row, and down `rows` of the output.
    fn squares(&self, rows: usize) -> [usize; 2] {
        [self.0.bands.output()[0], rows].map(|size| size.div_ceil(self.0.bands.granule()))
    }

    /// The steps of a band's values, and of their products. An extra chunk keeps the points from
    /// falling on the same cache sets.
    fn steps<L: Loops>(&self) -> [[usize; 2]; 2] {
        let [across, down] = self.squares(self.0.bands.band_positions() / self.0.bands.output()[0]);
        let pitches = [self.0.bands.channels(), self.0.panels::<L>()[0]]
            .map(|size| size.next_multiple_of(MAX_LANES));
        pitches.map(|pitch| [pitch, (across * down * pitch) | MAX_LANES])
    }

    /// Writes a unit's sums, and says whether they were all finite.
    unsafe fn convolve<L: Loops>(
        &self,
        loops: ImageLoops,
        unit: &Unit<'_>,
        weights: *const f32,
        values: *mut f32,
    ) -> bool {
        let (bands, tile, [value_steps, product_steps]) =
            (&self.0.bands, &unit.tile, self.steps::<L>());
        let (side, width, [pitch, _]) = (bands.granule(), bands.output()[0], self.0.panels::<L>());
        let (rows, products) = (
            tile.size[1] / width,
            values.wrapping_add(self.points() * value_steps[1]),
        );
        let ([across, down], [pixel, line]) = (self.squares(rows), bands.steps());
        let size = |row: usize| [width, side.min(rows - row * side)];
        let (matrix, is_cached) = (
            self.matrix_elements::<L>(),
            4 * self.evaluated_elements::<L>() <= L::BLOCK_BYTES,
        );
        // SAFETY: whole squares were staged, and the buffers are as `steps` sizes them.
        unsafe {
            for row in 0..if unit.is_new { down } else { 0 } {
                let pixels = Block {
                    address: unit
                        .pixels
                        .wrapping_offset((row * side) as isize * line)
                        .cast_mut()
                        .cast(),
                    strides: [1, pixel],
                };
                let values = values.add(row * across * value_steps[0]);
                (loops.evaluate)(&Squares {
                    side,
                    size: size(row),
                    channels: bands.channels(),
                    pixels,
                    line,
                    values,
                    steps: value_steps,
                });
            }
            for point in 0..self.points() {
                let right = weights.add((tile.corner[0] / pitch * self.points() + point) * matrix);
                let product = Product {
                    left: values.add(point * value_steps[1]).cast(),
                    left_pitch: value_steps[0] as isize,
                    right: right.cast(),
                    right_pitch: pitch as isize,
                    target: products.add(point * product_steps[1]).cast(),
                    target_pitch: product_steps[0] as isize,
                    rows: across * down,
                    columns: tile.size[0].next_multiple_of(L::panel(DType::F32).lanes),
                    depth: bands.channels(),
                    prefetch: Prefetch {
                        start: right.wrapping_add(matrix).cast(),
                        bytes: if is_cached { 0 } else { 4 * matrix },
                    },
                    ..Product::default()
                };
                L::multiply(DType::F32, &product);
            }
            (0..down).all(|row| {
                let (corner, values) = (
                    [0, row * side * width],
                    products.add(row * across * product_steps[0]),
                );
                let pixels = unit.target.from(corner, 4);
                let squares = Squares {
                    side,
                    size: size(row),
                    channels: tile.size[0],
                    pixels,
                    line: width as isize,
                    values,
                    steps: product_steps,
                };
                (loops.interpolate)(&squares, &unit.ending.finish.from(corner, 4))
            })
        }
    }
}

impl Walk for Winograd {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Winograd<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let (direct, axes) = Direct::plan_with::<L>(problem, |bands, filters| {
            (is_plain_3x3(&bands)
                && filters >= 8
                && bands.channels() >= 8
                && bands.channels() == problem.layouts[0].shape()[1])
                .then_some(())?;
            let side = best_side::<L>(&bands, filters)?;
            // Filters that leave the cache between bands need more squares to pay for their return.
            let (square_bytes, width) =
                (4 * (side + 2).pow(2) * bands.channels(), bands.output()[0]);
            let squares = if filters * square_bytes > 3 * L::BLOCK_BYTES / 2 {
                (L::BLOCK_BYTES / square_bytes).clamp(24, 64)
            } else {
                16
            };
            let rows = (squares / width.div_ceil(side)).max(1) * side;
            Some((bands.cut(rows * width, side)?, L::panel(DType::F32).width))
        })?;
        Some((Self(direct), axes))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        self.0.stride(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.0.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let (direct, side) = (self.0.needs::<L>(), self.0.bands.granule());
        let elements = self
            .0
            .packed_elements::<L>()
            .saturating_add(self.evaluated_elements::<L>());
        Needs {
            scratch_bytes: direct.scratch_bytes
                + 4 * self.points()
                    * self
                        .steps::<L>()
                        .iter()
                        .map(|steps| steps[1])
                        .sum::<usize>(),
            cost: direct.cost / 2,
            repacked: Some(Repacked {
                input: 1,
                bytes: elements.saturating_mul(4),
                format: side as u64,
            }),
            ..direct
        }
    }

    unsafe fn repack<L: Loops>(&self, weights: &Constant<'_>, packed: *mut u8) {
        let (side, matrix, plain) = (
            self.0.bands.granule(),
            self.matrix_elements::<L>(),
            packed.cast::<f32>(),
        );
        // SAFETY: each panel has nine plain matrices, and room for one at each point.
        unsafe {
            self.0.repack::<L>(weights, packed);
            for (panel, point) in (0..self.0.panels::<L>()[1] * self.points())
                .map(|index| (index / self.points(), index % self.points()))
            {
                let [down, across] = [point / (side + 2), point % (side + 2)]
                    .map(|point| filter_factors(side, point));
                let factors: [f64; 9] = core::array::from_fn(|tap| down[tap / 3] * across[tap % 3]);
                let taps = core::slice::from_raw_parts(plain.add(9 * panel * matrix), 9 * matrix);
                let taps: [&[f32]; 9] = core::array::from_fn(|tap| &taps[tap * matrix..][..matrix]);
                let target = plain
                    .add(self.0.packed_elements::<L>() + (panel * self.points() + point) * matrix);
                let target = core::slice::from_raw_parts_mut(target, matrix);
                L::vectorize(
                    #[inline(always)]
                    move || {
                        for (at, value) in target.iter_mut().enumerate() {
                            *value = (0..9)
                                .map(|tap| factors[tap] * f64::from(*taps[tap].get_unchecked(at)))
                                .sum::<f64>() as f32;
                        }
                    },
                );
            }
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        self.0.is_sound::<L>(contents)
            && is_plain_3x3(&self.0.bands)
            && matches!(self.0.bands.granule(), 2 | 4)
            && contents.space.size(2) == 1
            && self.0.frame.tile()[0] <= L::panel(DType::F32).width
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        self.0.further_axes(operand)
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        let Some(loops) = L::IMAGES else {
            return Ok(());
        };
        let values = evaluator
            .own_scratch()
            .wrapping_add(self.0.needs::<L>().scratch_bytes)
            .cast();
        // SAFETY: the header was accepted for this call.
        unsafe {
            let weights = evaluator.call.operand::<f32>(1);
            self.0.each_unit(evaluator, range, |unit| {
                if !self.convolve::<L>(
                    loops,
                    unit,
                    weights.add(self.0.packed_elements::<L>()),
                    values,
                ) {
                    self.0.multiply::<L>(weights, unit);
                }
            })
        }
    }
}
