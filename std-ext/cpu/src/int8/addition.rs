//! The sum of two runs of elements, for the add and for a convolution's residual.

use super::requantize::{Rescale, clamp, rescale};
use super::runs::Runs;
use crate::arch::Int8Isa;
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use tensorplan_core::descriptor::QuantizedAdd;
use tensorplan_core::fixed_point::Multiplier;

/// Fitting a [`Plane`] tries every pair of bytes, which shorter tensors would not repay.
const LEAST_TO_FIT: usize = 2048;

/// The bits in each half of a [`Plane`]'s slope.
const HALF: u32 = 15;

/// An add, with the quickest form that gives its every result.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Addition {
    definition: QuantizedAdd,
    plane: Plane,
    stages: Stages,
    is_plane: u32,
    has_stages: u32,
}

/// The result as one linear function of two bytes, rounded down. Each field has a high half,
/// and a low one with [`HALF`] more bits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Plane {
    /// For the left byte and the right one.
    slopes: [[i16; 2]; 2],
    offsets: [i32; 2],
    shift: u32,
}

/// The definition's three rescales, each with what is added to its input.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stages {
    rescales: [Rescale; 3],
    addends: [i32; 3],
}

impl Plane {
    /// The definition's roundings seldom move a result, so nearly always some offset fits all.
    fn fit(add: &QuantizedAdd) -> Option<Self> {
        let real =
            |Multiplier { mantissa, exponent }| f64::from(mantissa) * 2f64.powi(exponent - 31);
        let unit = real(add.multiplier) * f64::from(1 << QuantizedAdd::FRACTION_BITS);
        let slopes = add.summands.map(|summand| real(summand.multiplier) * unit);
        let scaled =
            |bits: u32| slopes.map(|slope| (slope * 2f64.powi(bits as i32)).round() as i64);
        let fits = |&shift: &u32| {
            scaled(shift + HALF)
                .iter()
                .all(|slope| (0..1 << (2 * HALF)).contains(slope))
        };
        let shift = (0..=20).rev().find(fits)?;
        let ([left, right], bits) = (scaled(shift + HALF), shift + HALF);
        let terms = add.summands.map(|summand| -> [i32; 256] {
            std::array::from_fn(|byte| summand.apply((byte as u8 ^ 0x80) as i8))
        });
        let (mut least, mut greatest) = (i64::MIN, i64::MAX);
        for (a, &left_term) in (0..).zip(&terms[0]) {
            for (b, &right_term) in (0..).zip(&terms[1]) {
                let result = add
                    .output
                    .finish(add.multiplier.apply(left_term.wrapping_add(right_term)));
                let needed = (i64::from(result) << bits) - a * left - b * right;
                least = least.max(if result > add.output.min {
                    needed
                } else {
                    i64::MIN
                });
                greatest = greatest.min(if result < add.output.max {
                    needed + (1 << bits) - 1
                } else {
                    i64::MAX
                });
            }
        }
        let offset = if least == i64::MIN { greatest } else { least };
        let high = i32::try_from(offset >> HALF)
            .ok()
            .filter(|high| high.unsigned_abs() < 1 << 30)?;
        let low = |value: i64| (value & ((1 << HALF) - 1)) as i16;
        (least <= greatest).then_some(Self {
            slopes: [
                [left, right].map(|slope| (slope >> HALF) as i16),
                [left, right].map(low),
            ],
            offsets: [high, low(offset).into()],
            shift,
        })
    }

    #[inline(always)]
    fn apply<S: Int8Isa>(&self, simd: S, pairs: S::i32s) -> S::i32s {
        let mut halves = [pairs; 2];
        for ((half, slopes), offset) in halves.iter_mut().zip(self.slopes).zip(self.offsets) {
            let slopes: S::i16s = S::i32s::splat(simd, bytemuck::cast(slopes)).bitcast();
            *half = pairs.bitcast::<S::i16s>().pairwise_dot_product(slopes) + offset;
        }
        (halves[0] + (halves[1] >> HALF)) >> self.shift
    }
}

impl Stages {
    fn new(add: &QuantizedAdd) -> Option<Self> {
        let [left, right] = add.summands.map(|summand| {
            let bound = 1 << (QuantizedAdd::FRACTION_BITS + 8);
            let (rescale, key) = Rescale::new(summand.multiplier, 0, -bound..=bound)?;
            let centre = (128 + summand.zero_point) << QuantizedAdd::FRACTION_BITS;
            Some((rescale, key.wrapping_sub(centre)))
        });
        let total = |element| {
            add.summands
                .iter()
                .map(|summand| i64::from(summand.apply(element)))
                .sum()
        };
        let output = Rescale::new(
            add.multiplier,
            add.output.zero_point,
            total(i8::MIN)..=total(i8::MAX),
        );
        let stages = [left?, right?, output?];
        Some(Self {
            rescales: stages.map(|stage| stage.0),
            addends: stages.map(|stage| stage.1),
        })
    }

    #[inline(always)]
    fn apply<S: Int8Isa>(&self, simd: S, pairs: S::i32s) -> S::i32s {
        let mut total = S::i32s::splat(simd, self.addends[2]);
        for (index, byte) in [pairs & 0xff, pairs >> 16].into_iter().enumerate() {
            let input = (byte << QuantizedAdd::FRACTION_BITS) + self.addends[index];
            total += rescale::<S, true>(simd, &self.rescales[index].splat(simd), input);
        }
        rescale::<S, true>(simd, &self.rescales[2].splat(simd), total)
    }
}

impl Addition {
    /// For tensors of this many elements.
    pub fn new(definition: QuantizedAdd, elements: usize) -> Self {
        let stages = Stages::new(&definition);
        let plane = (elements >= LEAST_TO_FIT)
            .then(|| Plane::fit(&definition))
            .flatten();
        Self {
            definition,
            plane: plane.unwrap_or(Plane::zeroed()),
            stages: stages.unwrap_or(Stages::zeroed()),
            is_plane: plane.is_some().into(),
            has_stages: stages.is_some().into(),
        }
    }

    #[inline(never)]
    pub unsafe fn run<S: Int8Isa>(&self, simd: S, runs: &Runs) {
        // SAFETY: the caller has these runs.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                // Copies, which no store can change, stay in registers.
                let Self {
                    definition,
                    plane,
                    stages,
                    ..
                } = *self;
                if self.is_plane != 0 {
                    self.run_lanes(
                        simd,
                        runs,
                        #[inline(always)]
                        |pairs| plane.apply(simd, pairs),
                    );
                } else if self.has_stages != 0 {
                    self.run_lanes(
                        simd,
                        runs,
                        #[inline(always)]
                        |pairs| stages.apply(simd, pairs),
                    );
                } else {
                    runs.combine(simd, |left, right| {
                        S::i8s::from_fn(simd, |lane| definition.apply(left[lane], right[lane]))
                    });
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn run_lanes<S: Int8Isa>(&self, simd: S, runs: &Runs, add: impl Fn(S::i32s) -> S::i32s) {
        let range = self.definition.output;
        // SAFETY: as in `run`.
        unsafe {
            runs.combine(
                simd,
                #[inline(always)]
                |left, right| {
                    let [a, b, c, d] = simd.unpack(left ^ i8::MIN, right ^ i8::MIN);
                    clamp::<S>(simd.pack([add(a), add(b), add(c), add(d)]), range)
                },
            );
        }
    }
}
