//! The convolution of 16-bit activations by 8-bit weights.

use super::sweep::{AxisSweep, Sweep, is_sound_product};
use crate::descriptor::{Descriptor, Quantized};
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use crate::{DType, Result};
use bytemuck::{Pod, Zeroable};
use core::{array, ops::Range};

/// So many products of an i16 and an i8 always fit an i32, which is quicker to sum in.
const RUN_LENGTH: usize = 256;

/// The filters that share each load of an activation.
const BLOCK: usize = 4;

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
    filter_length: usize,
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
            filter_length: conv.filter_length(),
        }
    }
}

/// Out of line, so that the loop has every register.
///
/// # Safety
///
/// There must be `count` inputs, and as many weights in each of `N` rows that are `pitch` apart.
#[inline(never)]
unsafe fn dot_products<const N: usize>(
    inputs: *const i16,
    weights: *const i8,
    pitch: usize,
    count: usize,
) -> [i32; N] {
    let mut sums = [0i32; N];
    for index in 0..count {
        for (row, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            let (input, weight) =
                unsafe { (*inputs.add(index), *weights.add(row * pitch + index)) };
            *sum = sum.wrapping_add(i32::from(input) * i32::from(weight));
        }
    }
    sums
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

    /// The sums of `N` filters from `weights` on, over one window. `image` points at their
    /// group's first channel.
    ///
    /// # Safety
    ///
    /// The pointers must lie that way in accepted operands, and the window within the image.
    #[inline(always)]
    unsafe fn correlate<const N: usize>(
        &self,
        image: *const i16,
        weights: *const i8,
        patch: &Patch,
    ) -> [i64; N] {
        let mut sums = [0; N];
        for row in 0..patch.rows {
            for segment in 0..patch.segments {
                let [input, tap] = [0, 1].map(|side| {
                    patch.starts[side]
                        + row * patch.row_steps[side]
                        + segment * patch.segment_steps[side]
                });
                for start in (0..patch.length).step_by(RUN_LENGTH) {
                    let count = RUN_LENGTH.min(patch.length - start);
                    // SAFETY: the run lies within a segment of the window.
                    let partial: [i32; N] = unsafe {
                        dot_products(
                            image.add(input + start),
                            weights.add(tap + start),
                            patch.filter_length,
                            count,
                        )
                    };
                    sums = array::from_fn(|filter| sums[filter] + i64::from(partial[filter]));
                }
            }
        }
        sums
    }

    /// # Safety
    ///
    /// The call must have been accepted, and have this filter.
    #[inline(always)]
    unsafe fn requantize(&self, call: &Call<'_>, filter: usize, sum: i64) -> i16 {
        // SAFETY: there is a bias for each filter, and at least one multiplier.
        let scaled = unsafe {
            let last = self.multipliers as usize - 1;
            let multiplier = *call.operand::<Multiplier>(3).add(filter.min(last));
            if self.has_long_sums != 0 {
                multiplier.apply_wide(sum.wrapping_add(*call.operand::<i64>(2).add(filter)))
            } else {
                let sum = (sum as i32).wrapping_add(*call.operand::<i32>(2).add(filter));
                multiplier.apply(sum).into()
            }
        };
        let [least, greatest] = self.bounds.map(i64::from);
        scaled.max(least).min(greatest) as i16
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
        for pixel in range.start * width..range.end * width {
            let (row, x) = (pixel / width, pixel % width);
            let (image, patch) = (
                row / sweep.rows.output(),
                Patch::new(self, row % sweep.rows.output(), x),
            );
            let image_start = image * sweep.rows.input() * sweep.row_elements();
            for group in 0..self.groups as usize {
                let (mut filter, end) = (group * group_filters, (group + 1) * group_filters);
                while filter < end {
                    // SAFETY: the operands have this image, these filters, and this pixel.
                    unsafe {
                        let channels = call
                            .operand::<i16>(0)
                            .add(image_start + group * self.depth());
                        let weights = call.operand::<i8>(1).add(filter * patch.filter_length);
                        let sums: &[i64] = match end - filter {
                            BLOCK.. => &self.correlate::<BLOCK>(channels, weights, &patch),
                            _ => &self.correlate::<1>(channels, weights, &patch),
                        };
                        for &sum in sums {
                            *call.operand::<i16>(4).add(pixel * filters + filter) =
                                self.requantize(call, filter, sum);
                            filter += 1;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
