//! The convolution of 16-bit activations by frozen 8-bit weights, in one group.

use crate::arch::{Int8Isa, On, load};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::{ops::Range, slice};
use tensorplan_core::descriptor::{Descriptor, OperandSet, Quantized};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_core::kernel::int8::{AxisSweep, Sweep, is_sound_product};
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room};
use tensorplan_core::{DType, Result};

/// The weights, the bias and the multipliers.
const PARAMETERS: OperandSet = OperandSet::NONE.with(1).with(2).with(3);

/// So many products of an `i16` and an `i8` always fit an `i32`.
const RUN_LENGTH: usize = 256;

/// A unit of work is an output row.
///
/// The packed bytes are a column for each vector of filters: its biases as `i64`, its
/// multipliers, and for each tap a vector of `i16` for each two input channels.
pub type WideConv<S> = On<S, Header>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    sweep: Sweep,
    filters: u32,
    has_long_sums: u32,
    bounds: [i16; 2],
}

/// The taps of a window that are not padding, and the input index under the first.
fn overlap(axis: &AxisSweep, position: usize) -> (Range<usize>, usize) {
    let mut taps = (0..axis.size()).filter_map(|tap| Some((tap, axis.source(position, tap)?)));
    let (first, input) = taps.next().unwrap_or((axis.size(), 0));
    let end = taps.next_back().map_or(first, |(last, _)| last) + 1;
    (first..end.min(axis.size()), input)
}

/// Adds the products of adjacent inputs and a vector of weights for each two of them.
#[inline(always)]
unsafe fn accumulate<S: Int8Isa>(
    simd: S,
    sums: &mut (S::i64s, S::i64s),
    inputs: &[i16],
    mut weights: *const i16,
) {
    for run in inputs.chunks(RUN_LENGTH) {
        let (pairs, odd) = run.as_chunks();
        let mut partial = S::i32s::splat(simd, 0);
        let mut add = |pair: [i16; 2]| {
            let pairs: S::i16s = S::i32s::splat(simd, bytemuck::cast(pair)).bitcast();
            // SAFETY: the caller has the weights.
            partial += pairs.pairwise_dot_product(unsafe { load::<S, S::i16s>(simd, weights) });
            weights = weights.wrapping_add(S::i16s::LEN);
        };
        for &pair in pairs {
            add(pair);
        }
        if let &[last] = odd {
            add([last, 0]);
        }
        let (low, high) = partial.widen();
        *sums = (sums.0 + low, sums.1 + high);
    }
}

impl Header {
    fn is_sound(&self) -> bool {
        let filters = self.filters as usize;
        self.sweep.is_sound(filters)
            && is_sound_product([filters, self.sweep.taps(), self.sweep.channels()])
    }

    /// The packed elements of one tap of a column.
    fn tap_elements<S: Int8Isa>(&self) -> usize {
        self.sweep.channels().div_ceil(2) * S::i16s::LEN
    }

    fn column_bytes<S: Int8Isa>(&self) -> usize {
        16 * S::i32s::LEN + 2 * self.sweep.taps() * self.tap_elements::<S>()
    }

    /// Computes every filter of one pixel.
    #[inline(always)]
    unsafe fn convolve<S: Int8Isa>(
        &self,
        simd: S,
        packed: *const u8,
        image: &[i16],
        window: [(Range<usize>, usize); 2],
        output: &mut [i16],
    ) {
        let ([(rows, top), (columns, left)], sweep) = (window, &self.sweep);
        let (lanes, channels) = (S::i32s::LEN, sweep.channels());
        // Taps that are adjacent, in the image and in the weights, are taken together.
        let together = if channels.is_multiple_of(2) && sweep.columns.dilation() == 1 {
            columns.len().max(1)
        } else {
            1
        };
        for (column, output) in output.chunks_mut(lanes).enumerate() {
            // SAFETY: the packed bytes have this column.
            unsafe {
                let biases = packed.add(column * self.column_bytes::<S>()).cast::<i64>();
                let multipliers =
                    slice::from_raw_parts(biases.add(lanes).cast::<Multiplier>(), lanes);
                let mut sums = (load(simd, biases), load(simd, biases.add(lanes / 2)));
                for row in rows.clone() {
                    let y = top + (row - rows.start) * sweep.rows.dilation();
                    let mut tap = columns.start;
                    while tap < columns.end {
                        let x = left + (tap - columns.start) * sweep.columns.dilation();
                        let inputs = &image[y * sweep.row_elements() + x * channels..]
                            [..together * channels];
                        let first = (row * sweep.columns.size() + tap) * self.tap_elements::<S>();
                        accumulate(
                            simd,
                            &mut sums,
                            inputs,
                            biases.add(2 * lanes).cast::<i16>().add(first),
                        );
                        tap += together;
                    }
                }
                let [least, greatest] = self.bounds.map(i64::from);
                let sums = [sums.0, sums.1];
                let sums = slice::from_raw_parts(sums.as_ptr().cast::<i64>(), lanes);
                let mut results = S::i16s::splat(simd, 0);
                for ((result, &sum), multiplier) in
                    results.as_mut_slice().iter_mut().zip(sums).zip(multipliers)
                {
                    let scaled = match self.has_long_sums {
                        0 => multiplier.apply(sum as i32).into(),
                        _ => multiplier.apply_wide(sum),
                    };
                    *result = scaled.max(least).min(greatest) as i16;
                }
                simd.store_first(
                    results.bitcast(),
                    output.as_mut_ptr().cast(),
                    2 * output.len(),
                );
            }
        }
    }
}

// SAFETY: `accepts` bounds both operands and proves the instruction set, and each output row is
// written from its own range.
unsafe impl<S: Int8Isa> Kernel for WideConv<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::WideConv";
    const PACKED_ALIGNMENT: usize = 64;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::WideConv(conv)) = problem.descriptor else {
            return None;
        };
        let [image, weights] = [0, 1].map(|at| problem.layouts[at].shape());
        let header = Header {
            sweep: Sweep::new(&conv.window, image)?,
            filters: weights[0].try_into().ok()?,
            has_long_sums: (problem.layouts[2].dtype() == DType::I64).into(),
            bounds: conv.bounds,
        };
        let applies = image[3] == weights[3] && problem.frozen.includes(PARAMETERS);
        (applies && header.is_sound()).then(|| Self::new(header))
    }

    fn needs(&self) -> Needs {
        let (sweep, columns) = (
            &self.0.sweep,
            (self.0.filters as usize).div_ceil(S::i32s::LEN),
        );
        Needs {
            packed_bytes: columns * self.0.column_bytes::<S>(),
            extent: sweep.output_rows(),
            cost: (sweep.output_pixels() * columns)
                .saturating_mul(2 * sweep.taps() * sweep.channels() + 64),
            absorbed: PARAMETERS,
            ..Needs::default()
        }
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let (header, lanes, channels) = (&self.0, S::i32s::LEN, self.0.sweep.channels());
        let multipliers: &[Multiplier] = bytemuck::cast_slice(values[3]);
        for (filter, weights) in values[1]
            .chunks_exact(header.sweep.taps() * channels)
            .enumerate()
        {
            let (column, lane) = (filter / lanes * header.column_bytes::<S>(), filter % lanes);
            let (constants, rows) = packed[column..].split_at_mut(16 * lanes);
            let constants: &mut [i64] = bytemuck::cast_slice_mut(constants);
            constants[lane] = match header.has_long_sums {
                0 => bytemuck::cast_slice::<_, i32>(values[2])[filter].into(),
                _ => bytemuck::cast_slice::<_, i64>(values[2])[filter],
            };
            constants[lanes + lane] = bytemuck::cast(multipliers[filter % multipliers.len()]);
            let rows: &mut [i16] = bytemuck::cast_slice_mut(rows);
            for (index, &weight) in weights.iter().enumerate() {
                let (tap, channel) = (index / channels, index % channels);
                let pair = tap * header.tap_elements::<S>() + channel / 2 * S::i16s::LEN + 2 * lane;
                rows[pair + channel % 2] = (weight as i8).into();
            }
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([image, _, _, _], [output], sweep) = (inputs, outputs, &self.0.sweep) else {
            return false;
        };
        S::detect().is_some()
            && self.0.is_sound()
            && image.holds::<i16>(sweep.input_elements())
            && output.holds::<i16>(sweep.output_pixels() * self.0.filters as usize)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let (header, Sweep { rows, columns, .. }, filters) =
            (&self.0, &self.0.sweep, self.0.filters as usize);
        let (image_elements, row_elements) = (
            rows.input() * header.sweep.row_elements(),
            columns.output() * filters,
        );
        // SAFETY: the header was accepted on this processor, and the output overlaps no input.
        unsafe {
            let simd = S::assume();
            simd.vectorize(
                #[inline(always)]
                || {
                    for row in range {
                        let image = call
                            .operand::<i16>(0)
                            .add(row / rows.output() * image_elements);
                        let image = slice::from_raw_parts(image, image_elements);
                        let output = slice::from_raw_parts_mut(
                            call.operand::<i16>(4).add(row * row_elements),
                            row_elements,
                        );
                        let taps = overlap(rows, row % rows.output());
                        for (x, pixel) in output.chunks_exact_mut(filters).enumerate() {
                            header.convolve(
                                simd,
                                call.packed,
                                image,
                                [taps.clone(), overlap(columns, x)],
                                pixel,
                            );
                        }
                    }
                },
            );
        }
        Ok(())
    }
}
