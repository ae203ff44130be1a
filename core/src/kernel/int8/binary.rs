//! Products, differences and the like of two quantised tensors, with broadcasting.

use super::elements::{BLOCK, Block, Width, filled};
use super::is_sound_product;
use crate::Result;
use crate::descriptor::{Combination, Descriptor, OperandSet, Quantized, QuantizedBinary};
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{mem::MaybeUninit, ops::Range};

/// The most axes, once neighbours that broadcast alike are merged.
const RANK: usize = 6;

/// The elements of a unit of work.
const UNIT: usize = 256;

/// The function of two tensors. A unit of work is 256 elements of the output.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Binary {
    definition: QuantizedBinary,
    /// From the innermost axis on.
    sizes: [u32; RANK],
    /// For each input, a bit for each axis that it is repeated along.
    repeats: [u32; 2],
    inputs: Width,
    output: Width,
}

impl Binary {
    /// The elements of an operand that is repeated along these axes.
    fn elements(&self, repeats: u32) -> usize {
        let own = (0..RANK).filter(|axis| repeats >> axis & 1 == 0);
        own.map(|axis| self.sizes[axis] as usize).product()
    }

    /// Where an element of the output comes from in each input.
    #[inline(always)]
    fn sources(&self, mut position: usize) -> [usize; 2] {
        let (mut sources, mut strides) = ([0; 2], [1; 2]);
        for (axis, size) in self.sizes.iter().map(|&size| size as usize).enumerate() {
            if position == 0 {
                break;
            }
            for input in (0..2).filter(|&input| self.repeats[input] >> axis & 1 == 0) {
                sources[input] += position % size * strides[input];
                strides[input] *= size;
            }
            position /= size;
        }
        sources
    }

    /// Elements of one input along the innermost axis, less their zero point.
    #[inline(always)]
    unsafe fn load<'a>(
        &self,
        call: &Call<'_>,
        input: usize,
        start: usize,
        block: &'a mut Block,
        count: usize,
    ) -> &'a mut [i32] {
        let zero_point = self.definition.operands[input].zero_point;
        let centre = |slot: &mut MaybeUninit<i32>, element: i32| {
            *slot = MaybeUninit::new(element.wrapping_sub(zero_point))
        };
        let is_repeated = self.repeats[input] & 1 == 1;
        // SAFETY: the caller passes elements that the input has, and `zip` writes every slot.
        unsafe {
            let slots = &mut block[..if is_repeated { 1 } else { count }];
            self.inputs.zip(call.operand(input), start, slots, centre);
            match is_repeated {
                true => {
                    let only = block[0].assume_init();
                    filled(block, count, only)
                }
                false => block[..count].assume_init_mut(),
            }
        }
    }

    /// Brings one input's elements to the scale of a sum.
    #[inline(always)]
    fn scale(&self, input: usize, values: &mut [i32]) {
        let (multiplier, bits) = (
            self.definition.operands[input].multiplier,
            self.definition.fraction_bits % 32,
        );
        if multiplier == Multiplier::HALF && bits > 0 {
            values.iter_mut().for_each(|value| *value <<= bits - 1);
        } else {
            values
                .iter_mut()
                .for_each(|value| *value = multiplier.apply(*value << bits));
        }
    }

    #[inline(always)]
    fn combine(&self, lefts: &mut [i32], rights: &mut [i32]) {
        let combination = self.definition.combination;
        if !matches!(combination, Combination::Product | Combination::Slope) {
            self.scale(0, lefts);
            self.scale(1, rights);
        }
        let [first, second] = self.definition.operands.map(|operand| operand.multiplier);
        let pairs = lefts.iter_mut().zip(&*rights);
        match combination {
            Combination::Product => {
                pairs.for_each(|(left, right)| *left = left.wrapping_mul(*right))
            }
            Combination::Slope => pairs.for_each(|(left, right)| {
                *left = if *left < 0 {
                    second.apply(left.wrapping_mul(*right))
                } else {
                    first.apply(*left)
                };
            }),
            Combination::Sum => pairs.for_each(|(left, right)| *left = left.wrapping_add(*right)),
            Combination::Difference => {
                pairs.for_each(|(left, right)| *left = left.wrapping_sub(*right))
            }
            Combination::SquaredDifference => {
                pairs.for_each(|(left, right)| *left = left.wrapping_sub(*right).wrapping_pow(2))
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
        let (mut position, end) = (range.start * UNIT, self.elements(0).min(range.end * UNIT));
        let ([lefts, rights], line) = (
            &mut [[MaybeUninit::uninit(); BLOCK]; 2],
            self.sizes[0] as usize,
        );
        while position < end {
            let count = (line - position % line).min(end - position).min(BLOCK);
            let [left, right] = self.sources(position);
            // SAFETY: the block lies within one line of each operand. It is read whole before
            // it is written, so the output may replace an input.
            unsafe {
                let results = self.load(call, 0, left, lefts, count);
                self.combine(results, self.load(call, 1, right, rights, count));
                self.output
                    .finish(call.operand(2), position, results, self.definition.output);
            }
            position += count;
        }
    }
}

// SAFETY: `accepts` bounds all three operands, and units share no elements of the output.
unsafe impl Kernel for Binary {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Binary";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let (&Descriptor::Quantized(Quantized::Binary(definition)), [left, right, output]) =
            (problem.descriptor, problem.layouts)
        else {
            return None;
        };
        let (mut sizes, mut repeats, mut rank, mut last) = ([1u32; RANK], [0; 2], 0, None);
        for (axis, &size) in output
            .shape()
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, size)| **size > 1)
        {
            let pattern = [left, right].map(|input| u32::from(input.shape()[axis] == 1));
            if last.replace(pattern) != Some(pattern) {
                repeats = [0, 1].map(|input| repeats[input] | pattern[input] << rank);
                rank += 1;
            }
            let merged = sizes.get_mut(rank - 1)?;
            *merged = merged.checked_mul(size.try_into().ok()?)?;
        }
        is_sound_product([output.elements()]).then_some(Self {
            definition,
            sizes,
            repeats,
            inputs: Width::of(left),
            output: Width::of(output),
        })
    }

    fn needs(&self) -> Needs {
        let is_alike = |&input: &usize| self.repeats[input] == 0 && self.inputs == self.output;
        Needs {
            extent: self.elements(0).div_ceil(UNIT),
            cost: self.elements(0).saturating_mul(32),
            in_place: (0..2)
                .filter(is_alike)
                .fold(OperandSet::NONE, OperandSet::with),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([left, right], [output]) = (inputs, outputs) else {
            return false;
        };
        is_sound_product(self.sizes.map(|size| size as usize))
            && self.inputs.fits(left, self.elements(self.repeats[0]))
            && self.inputs.fits(right, self.elements(self.repeats[1]))
            && self.output.fits(output, self.elements(0))
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.run_inline(call, range) };
        Ok(())
    }
}
