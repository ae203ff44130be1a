//! The bilinear resize of quantised images.

use super::elements::Width;
use super::is_sound_product;
use crate::Result;
use crate::descriptor::{Descriptor, Quantized, QuantizedResize};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

const BITS: u32 = QuantizedResize::FRACTION_BITS;

/// The resize. A unit of work is an output row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Resize {
    definition: QuantizedResize,
    /// Of the image, and of the output.
    shapes: [[u32; 4]; 2],
    width: Width,
}

impl Resize {
    fn shapes(&self) -> [[usize; 4]; 2] {
        self.shapes.map(|shape| shape.map(|size| size as usize))
    }

    /// The pixels on either side of a result along the height or the width, and the weight
    /// of the second.
    #[inline(always)]
    fn neighbours(&self, axis: usize, index: usize) -> ([usize; 2], i32) {
        let QuantizedResize { starts, steps } = self.definition;
        let position = (i64::from(starts[axis]) + i64::from(steps[axis]) * index as i64).max(0);
        let last = i64::from(self.shapes[0][axis + 1]) - 1;
        let pixel = |side: i64| ((position >> BITS) + side).min(last) as usize;
        ([pixel(0), pixel(1)], position as i32 & ((1 << BITS) - 1))
    }

    /// `blend` gives an element from an upper and a lower value, and the lower one's weight.
    #[inline(always)]
    unsafe fn rows<T: Copy + Into<i32>>(
        &self,
        call: &Call<'_>,
        range: Range<usize>,
        blend: impl Fn(i32, i32, i32) -> T,
    ) {
        let [
            [_, image_height, image_width, channels],
            [_, height, width, _],
        ] = self.shapes();
        for row in range {
            let (lines, lower_weight) = self.neighbours(0, row % height);
            let lines = lines.map(|line| (row / height * image_height + line) * image_width);
            for x in 0..width {
                let (columns, right_weight) = self.neighbours(1, x);
                // SAFETY: the neighbours lie within the image, and the pixel within the output.
                unsafe {
                    let [upper, lower] = lines.map(|line| {
                        columns.map(|column| call.operand::<T>(0).add((line + column) * channels))
                    });
                    let pixel = call.operand::<T>(1).add((row * width + x) * channels);
                    for channel in 0..channels {
                        let across = |[left, right]: [*mut T; 2]| {
                            let (left, right): (i32, i32) =
                                ((*left.add(channel)).into(), (*right.add(channel)).into());
                            (left << BITS) + (right - left) * right_weight
                        };
                        *pixel.add(channel) = blend(across(upper), across(lower), lower_weight);
                    }
                }
            }
        }
    }

    /// [`Kernel::run`], for a backend to compile with its own vector instructions.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::run`].
    #[inline(always)]
    pub unsafe fn run_inline(&self, call: &Call<'_>, range: Range<usize>) {
        const HALF: i32 = 1 << (2 * BITS - 1);
        // Ties go away from zero.
        // SAFETY: the operands have elements of this width.
        unsafe {
            if self.width.is_wide() {
                self.rows(call, range, |upper, lower, weight| {
                    let sum =
                        (i64::from(upper) << BITS) + i64::from(lower - upper) * i64::from(weight);
                    ((sum + i64::from(HALF) + (sum >> 63)) >> (2 * BITS)) as i16
                });
            } else {
                self.rows(call, range, |upper, lower, weight| {
                    let sum = (upper << BITS) + (lower - upper) * weight;
                    ((sum + HALF + (sum >> 31)) >> (2 * BITS)) as i8
                });
            }
        }
    }
}

// SAFETY: `accepts` bounds both operands, and each output row is written from its own range.
unsafe impl Kernel for Resize {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Resize";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Resize(definition)) = *problem.descriptor else {
            return None;
        };
        let shapes = [0, 1]
            .map(|operand| core::array::from_fn(|axis| problem.layouts[operand].shape()[axis]));
        let fit = |shape: &[usize; 4]| {
            is_sound_product(*shape) && shape.iter().all(|&size| u32::try_from(size).is_ok())
        };
        shapes.iter().all(fit).then(|| Self {
            definition,
            shapes: shapes.map(|shape| shape.map(|size| size as u32)),
            width: Width::of(&problem.layouts[0]),
        })
    }

    fn needs(&self) -> Needs {
        let [_, output] = self.shapes();
        Needs {
            extent: output[0] * output[1],
            cost: output.iter().product::<usize>().saturating_mul(16),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (([input], [output]), shapes) = ((inputs, outputs), self.shapes()) else {
            return false;
        };
        let fits = |(room, shape): (&Room, [usize; 4])| {
            is_sound_product(shape) && self.width.fits(room, shape.iter().product())
        };
        [0, 3]
            .iter()
            .all(|&axis| shapes[0][axis] == shapes[1][axis])
            && [input, output].into_iter().zip(shapes).all(fits)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.run_inline(call, range) };
        Ok(())
    }
}
