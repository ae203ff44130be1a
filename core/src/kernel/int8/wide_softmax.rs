//! The softmax of 16-bit tensors, by two tables with 512 linear pieces each.

use super::is_sound_product;
use crate::Result;
use crate::descriptor::{Descriptor, Quantized};
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::{ops::Range, slice};

/// A function at the ends of its pieces, in Q0.15.
type Knots = [i16; 513];

/// The softmax. A unit of work is a row. The packed bytes are the knots of `eˣ` from −10 to 0,
/// and of `1 / (1 + x)` from 0 to 1.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WideSoftmax {
    rows: u32,
    depth: u32,
    multiplier: Multiplier,
}

/// Each knot is moved by half of the error in the middle of the piece after it. The
/// roundings of `f32` are part of the definition.
fn fit(knots: &mut [i16], function: fn(f32) -> f32, [least, greatest]: [f32; 2]) {
    let [least, greatest] = [least, greatest].map(|end| end / 65535.0 * 65535.0);
    let (step, unit) = ((greatest - least) / 512.0, 2.0f32 / 65535.0);
    let at = |x: f32| function(x) * (65536.0 / (unit * 32767.0 + unit * 32768.0));
    for (index, knot) in knots.iter_mut().enumerate() {
        let [x, next] = [index, index + 1].map(|index| least + index as f32 * step);
        let chord = libm::roundf((at(next) + libm::roundf(at(x))) / 2.0);
        let error = if index < 512 {
            chord - libm::roundf(at(x + step / 2.0))
        } else {
            0.0
        };
        *knot = (libm::roundf(at(x)) - libm::roundf(error / 2.0)) as i16;
    }
}

/// At a position that counts from 0 to 65,535 across the range, and saturates outside it.
fn interpolate(knots: &Knots, position: i32) -> i32 {
    let position = position.clamp(0, 65535);
    let [first, second] = [0, 1].map(|side| i32::from(knots[(position >> 7) as usize + side]));
    first + (((second - first) * (position & 127) + 64) >> 7)
}

// SAFETY: `accepts` bounds both operands, and each row is written from its own range.
unsafe impl Kernel for WideSoftmax {
    const PATH: &'static str = "tensorplan_core::kernel::int8::WideSoftmax";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::WideSoftmax(softmax)) = problem.descriptor else {
            return None;
        };
        let (elements, depth) = (
            problem.layouts[0].elements(),
            *problem.layouts[0].shape().last()?,
        );
        is_sound_product([elements]).then_some(Self {
            rows: (elements / depth).try_into().ok()?,
            depth: depth.try_into().ok()?,
            multiplier: softmax.multiplier,
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            packed_bytes: 2 * size_of::<Knots>(),
            extent: self.rows as usize,
            cost: self.rows as usize * self.depth as usize * 48,
            ..Needs::default()
        }
    }

    fn pack(&mut self, _: &Problem<'_>, _: &[&[u8]], packed: &mut [u8]) {
        let (exponentials, reciprocals) = packed.split_at_mut(size_of::<Knots>());
        fit(
            bytemuck::cast_slice_mut(exponentials),
            libm::expf,
            [-10.0, 0.0],
        );
        fit(
            bytemuck::cast_slice_mut(reciprocals),
            |x| 1.0 / (1.0 + x),
            [0.0, 1.0],
        );
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (rows, depth) = (self.rows as usize, self.depth as usize);
        (inputs.len(), outputs.len()) == (1, 1)
            && is_sound_product([rows, depth])
            && inputs
                .iter()
                .chain(outputs)
                .all(|room| room.holds::<i16>(rows * depth))
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the packed bytes are the two tables.
        let ([exponentials, reciprocals], depth) = (
            unsafe { &*call.packed.cast::<[Knots; 2]>() },
            self.depth as usize,
        );
        // Beyond this a product would overflow, as it does under an attention mask.
        let farthest = i32::MIN >> self.multiplier.exponent.clamp(0, 31);
        for start in range.map(|row| row * depth) {
            // SAFETY: the row lies within both operands, which do not overlap.
            let (row, shares) = unsafe {
                (
                    slice::from_raw_parts(call.operand::<i16>(0).add(start), depth),
                    slice::from_raw_parts_mut(call.operand::<i16>(1).add(start), depth),
                )
            };
            let (greatest, mut sum) = (row.iter().copied().fold(i16::MIN, i16::max), 0u32);
            for (share, &element) in shares.iter_mut().zip(row) {
                let difference = i32::from(element) - i32::from(greatest);
                let exponent = self.multiplier.apply(difference.max(farthest));
                *share = interpolate(exponentials, exponent.saturating_add(65535)) as i16;
                sum = sum.saturating_add(*share as u32);
            }
            // The sum is 2^power · (1 + fraction).
            let power = sum.max(2).ilog2();
            let fraction = (((u64::from(sum) << 17 >> power) + 1) >> 1) as i32 - (1 << 16);
            let reciprocal = i64::from(interpolate(reciprocals, fraction));
            for share in shares {
                let doubled = (i64::from(*share) * reciprocal) >> (power - 1);
                *share = ((doubled + 1) >> 1).clamp(0, i16::MAX.into()) as i16;
            }
        }
        Ok(())
    }
}
