//! The convolution of 16-bit activations by 8-bit weights.

use super::sweep::{AxisSweep, Sweep, is_sound_product};
use crate::descriptor::{Descriptor, Quantized};
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use crate::{DType, Result};
use bytemuck::{Pod, Zeroable};
use core::{array, ops::Range, slice};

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

/// The taps of one window that are not padding, along one axis.
struct Overlap {
    first_tap: usize,
    first_input: usize,
    taps: usize,
}

impl Overlap {
    fn new(axis: &AxisSweep, position: usize) -> Self {
        let (first_input, taps) = axis.clipped(position);
        let first_tap = (0..axis.size()).find(|&tap| axis.source(position, tap).is_some());
        Self {
            first_tap: first_tap.unwrap_or(0),
            first_input,
            taps,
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

    /// The sums of the first `N` filters of `weights` over one window. `image` starts at
    /// their group's first channel.
    #[inline(always)]
    fn correlate<const N: usize>(
        &self,
        image: &[i16],
        weights: &[i8],
        [rows, columns]: &[Overlap; 2],
    ) -> [i64; N] {
        let (sweep, depth, filter_length) = (&self.sweep, self.depth(), self.filter_length());
        // Where the taps of a row are adjacent in the image, they are one segment.
        let (segments, length) = match self.groups == 1 && sweep.columns.dilation() == 1 {
            true => (columns.taps.min(1), columns.taps * depth),
            false => (columns.taps, depth),
        };
        let mut sums = [0; N];
        for row in 0..rows.taps {
            let y = rows.first_input + row * sweep.rows.dilation();
            let first_tap = (rows.first_tap + row) * sweep.columns.size() + columns.first_tap;
            for segment in 0..segments {
                let x = columns.first_input + segment * sweep.columns.dilation();
                let inputs = &image[y * sweep.row_elements() + x * sweep.channels()..][..length];
                let starts = ((first_tap + segment) * depth..).step_by(RUN_LENGTH);
                for (run, start) in inputs.chunks(RUN_LENGTH).zip(starts) {
                    let filters: [&[i8]; N] = array::from_fn(|filter| {
                        &weights[filter * filter_length + start..][..run.len()]
                    });
                    let mut partial = [0i32; N];
                    for (index, &input) in run.iter().enumerate() {
                        for (sum, filter) in partial.iter_mut().zip(filters) {
                            *sum = sum.wrapping_add(i32::from(input) * i32::from(filter[index]));
                        }
                    }
                    for (sum, partial) in sums.iter_mut().zip(partial) {
                        *sum += i64::from(partial);
                    }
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
        // SAFETY: these inputs have the accepted sizes, and the output overlaps neither.
        let (images, weights) = unsafe {
            (
                slice::from_raw_parts(call.operand::<i16>(0), sweep.input_elements()),
                slice::from_raw_parts(call.operand::<i8>(1), filters * self.filter_length()),
            )
        };
        for pixel in range.start * width..range.end * width {
            let (row, x) = (pixel / width, pixel % width);
            let (image, y) = (row / sweep.rows.output(), row % sweep.rows.output());
            let image = &images[image * sweep.rows.input() * sweep.row_elements()..];
            let window = [
                Overlap::new(&sweep.rows, y),
                Overlap::new(&sweep.columns, x),
            ];
            let mut filter = 0;
            while filter < filters {
                let channels = &image[filter / group_filters * self.depth()..];
                let weights = &weights[filter * self.filter_length()..];
                let sums: &[i64] = match group_filters - filter % group_filters {
                    BLOCK.. => &self.correlate::<BLOCK>(channels, weights, &window),
                    _ => &self.correlate::<1>(channels, weights, &window),
                };
                for &sum in sums {
                    // SAFETY: the output has this filter of this pixel.
                    unsafe {
                        *call.operand::<i16>(4).add(pixel * filters + filter) =
                            self.requantize(call, filter, sum);
                    }
                    filter += 1;
                }
            }
        }
        Ok(())
    }
}
