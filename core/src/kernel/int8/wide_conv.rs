//! The convolution of 16-bit activations by 8-bit weights.

use super::sweep::{AxisSweep, Sweep, is_sound_product};
use crate::descriptor::{Descriptor, Quantized};
use crate::fixed_point::Multiplier;
use crate::kernel::mcu::loops;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use crate::{DType, Result};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// So many products of an i16 and an i8 always fit an i32, which is quicker to sum in.
const RUN_LENGTH: usize = 256;

/// The filters whose sums are kept at once.
const BLOCK: usize = 32;

/// The convolution. It packs nothing. A unit of work is an output row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WideConv {
    sweep: Sweep,
    filters: u32,
    groups: u32,
    /// One, or one for each filter.
    multipliers: u32,
    has_long_sums: u32,
    bounds: [i16; 2],
}

/// The part of one window that is not padding, as rows of segments of adjacent elements.
/// Pairs are for the image and for a filter.
struct Patch {
    rows: usize,
    segments: usize,
    length: usize,
    starts: [usize; 2],
    row_steps: [usize; 2],
    segment_steps: [usize; 2],
}

impl Patch {
    fn new(conv: &WideConv, y: usize, x: usize) -> Self {
        let (sweep, depth) = (&conv.sweep, conv.depth());
        let Sweep { rows, columns, .. } = sweep;
        let first_tap = |axis: &AxisSweep, position| {
            (0..axis.size())
                .find(|&tap| axis.source(position, tap).is_some())
                .unwrap_or(0)
        };
        let ((top, height), (left, width)) = (rows.clipped(y), columns.clipped(x));
        let is_adjacent = conv.groups == 1 && columns.dilation() == 1;
        Self {
            rows: height,
            segments: if is_adjacent { 1 } else { width },
            length: if is_adjacent { width * depth } else { depth },
            starts: [
                top * sweep.row_elements() + left * sweep.channels(),
                (first_tap(rows, y) * columns.size() + first_tap(columns, x)) * depth,
            ],
            row_steps: [
                rows.dilation() * sweep.row_elements(),
                columns.size() * depth,
            ],
            segment_steps: [columns.dilation() * sweep.channels(), depth],
        }
    }

    /// Calls `visit` with where each run starts, and with its length.
    #[inline(always)]
    fn for_each_run(&self, mut visit: impl FnMut([usize; 2], usize)) {
        for row in 0..self.rows {
            for segment in 0..self.segments {
                for start in (0..self.length).step_by(RUN_LENGTH) {
                    let at = |side: usize| {
                        self.starts[side]
                            + row * self.row_steps[side]
                            + segment * self.segment_steps[side]
                            + start
                    };
                    visit([at(0), at(1)], RUN_LENGTH.min(self.length - start));
                }
            }
        }
    }
}

/// Adds `count` products to the sum of each filter. From one filter to the next, the inputs
/// and the weights move on by their `pitches`. It is out of line to have every register.
///
/// # Safety
///
/// Each filter must have those inputs and weights.
#[inline(never)]
unsafe fn accumulate(
    sums: &mut [i64],
    mut inputs: *const i16,
    mut weights: *const i8,
    pitches: [usize; 2],
    count: usize,
) {
    let shared = if pitches[0] == 0 {
        sums.len() - sums.len() % 4
    } else {
        0
    };
    let (shared, single) = sums.split_at_mut(shared);
    // SAFETY: the caller's promise.
    unsafe {
        for quad in shared.as_chunks_mut::<4>().0 {
            let partial: [i32; 4] = loops::wide_sums(inputs, weights, pitches[1], count);
            quad.iter_mut()
                .zip(partial)
                .for_each(|(sum, partial)| *sum += i64::from(partial));
            weights = weights.wrapping_add(4 * pitches[1]);
        }
        for sum in single {
            let [partial] = match count {
                1 => [i32::from(*inputs) * i32::from(*weights)],
                _ => loops::plain_wide_sums(inputs, weights, 0, count),
            };
            *sum += i64::from(partial);
            (inputs, weights) = (
                inputs.wrapping_add(pitches[0]),
                weights.wrapping_add(pitches[1]),
            );
        }
    }
}

impl WideConv {
    fn depth(&self) -> usize {
        self.sweep.channels() / self.groups as usize
    }

    fn filter_length(&self) -> usize {
        self.sweep.taps() * self.depth()
    }

    fn output_elements(&self) -> usize {
        self.sweep.output_pixels() * self.filters as usize
    }

    fn is_sound(&self) -> bool {
        self.sweep.is_sound(self.filters as usize)
            && self.sweep.channels().is_multiple_of(self.groups as usize)
            && self.filters.is_multiple_of(self.groups)
            && is_sound_product([self.filters as usize, self.sweep.taps(), self.depth()])
            && [1, self.filters].contains(&self.multipliers)
    }

    /// Writes the results of the filters from `first` on, given their sums.
    ///
    /// # Safety
    ///
    /// The call must have been accepted, and `pixel` be one of its output's.
    #[inline(never)]
    unsafe fn finish(&self, call: &Call<'_>, pixel: *mut i16, first: usize, sums: &[i64]) {
        let ([least, greatest], step) = (
            self.bounds.map(i32::from),
            usize::from(self.multipliers > 1),
        );
        // SAFETY: there is a bias for each filter, and a multiplier for each or for all.
        unsafe {
            let (biases, multipliers) = (call.operand::<u8>(2), call.operand::<Multiplier>(3));
            let write = |filter: usize, value: i32| {
                *pixel.add(filter) = value.max(least).min(greatest) as i16
            };
            if self.has_long_sums != 0 {
                for (filter, sum) in (first..).zip(sums) {
                    let sum = sum.wrapping_add(*biases.cast::<i64>().add(filter));
                    let scaled = (*multipliers.add(filter * step)).apply_wide(sum);
                    write(
                        filter,
                        scaled
                            .try_into()
                            .unwrap_or((scaled >> 63) as i32 ^ i32::MAX),
                    );
                }
            } else {
                for (filter, &sum) in (first..).zip(sums) {
                    let sum = (sum as i32).wrapping_add(*biases.cast::<i32>().add(filter));
                    write(filter, (*multipliers.add(filter * step)).apply(sum));
                }
            }
        }
    }
}

// SAFETY: `accepts` bounds every operand, and each output row is written from its own range.
unsafe impl Kernel for WideConv {
    const PATH: &'static str = "tensorplan_core::kernel::int8::WideConv";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::WideConv(conv)) = problem.descriptor else {
            return None;
        };
        let [image, weights, _, multipliers] = [0, 1, 2, 3].map(|at| problem.layouts[at].shape());
        Some(Self {
            sweep: Sweep::new(&conv.window, image)?,
            filters: weights[0].try_into().ok()?,
            groups: (image[3] / weights[3]) as u32,
            multipliers: multipliers[0] as u32,
            has_long_sums: (problem.layouts[2].dtype() == DType::I64).into(),
            bounds: conv.bounds,
        })
        .filter(Self::is_sound)
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: self.sweep.output_rows(),
            cost: self.output_elements().saturating_mul(self.filter_length()),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([image, weights, bias, multipliers], [output]) = (inputs, outputs) else {
            return false;
        };
        let filters = self.filters as usize;
        self.is_sound()
            && image.holds::<i16>(self.sweep.input_elements())
            && weights.holds::<i8>(filters * self.filter_length())
            && match self.has_long_sums {
                0 => bias.holds::<i32>(filters),
                _ => bias.holds::<i64>(filters),
            }
            && multipliers.holds::<Multiplier>(self.multipliers as usize)
            && output.holds::<i16>(self.output_elements())
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let (sweep, filters) = (&self.sweep, self.filters as usize);
        let (width, group_filters) = (sweep.columns.output(), filters / self.groups as usize);
        let mut block = [0; BLOCK];
        for pixel in range.start * width..range.end * width {
            let (row, x) = (pixel / width, pixel % width);
            let (image, patch) = (
                row / sweep.rows.output(),
                Patch::new(self, row % sweep.rows.output(), x),
            );
            let image_start = image * sweep.rows.input() * sweep.row_elements();
            let mut first = 0;
            while first < filters {
                // A block stays within a group, unless each filter is a group of its own.
                let (end, input_pitch) = match group_filters {
                    1 => (filters, self.depth()),
                    _ => ((first + 1).next_multiple_of(group_filters), 0),
                };
                let sums = &mut block[..BLOCK.min(end - first)];
                sums.fill(0);
                // SAFETY: the operands have this image, these filters, and this pixel.
                unsafe {
                    let image = call
                        .operand::<i16>(0)
                        .add(image_start + first / group_filters * self.depth());
                    let weights = call.operand::<i8>(1).add(first * self.filter_length());
                    patch.for_each_run(|[input, tap], count| {
                        accumulate(
                            sums,
                            image.add(input),
                            weights.add(tap),
                            [input_pitch, self.filter_length()],
                            count,
                        );
                    });
                    self.finish(
                        call,
                        call.operand::<i16>(4).add(pixel * filters),
                        first,
                        sums,
                    );
                }
                first += sums.len();
            }
        }
        Ok(())
    }
}
