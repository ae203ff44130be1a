//! The inner loops in Rust, for cores without the DSP extension and for hosts.

use super::{QUAD_WORDS, Strip, TILE_PIXELS, Tile};
use crate::descriptor::QuantizedAdd;
use crate::kernel::int8::{ProvedAdd, Rescale, Tier};

/// The element of a quad that each of its four half words holds.
const HALF_ORDER: [usize; 4] = [0, 2, 1, 3];

fn saturate(rescale: &Rescale, sum: i32) -> i8 {
    rescale.apply(sum).clamp(i8::MIN.into(), i8::MAX.into()) as i8
}

/// Adds the products of `input` and the two weights in a packed half word.
#[inline(always)]
fn accumulate<const FOLDED: bool>(sums: [&mut i32; 2], half: i16, input: i16) {
    let first = i32::from(half as i8);
    let second = (i32::from(half) - if FOLDED { first } else { 0 }) >> 8;
    for (sum, weight) in sums.into_iter().zip([first, second]) {
        *sum = sum.wrapping_add(weight * i32::from(input));
    }
}

/// Widens `quads` quads of each segment of `PIXELS` windows that are `step` apart.
pub unsafe fn widen<const PIXELS: usize>(
    segments: &[*const i8],
    offset: usize,
    step: usize,
    quads: usize,
    mut target: *mut u32,
) {
    for segment in segments {
        for quad in 0..quads {
            for pixel in 0..PIXELS {
                // SAFETY: the caller's segments have these quads, and its target room for them.
                unsafe {
                    let [a, b, c, d] = *segment
                        .add(offset + pixel * step + 4 * quad)
                        .cast::<[i8; 4]>();
                    *target.add(pixel).cast::<[i16; 2]>() = [a.into(), c.into()];
                    *target.add(TILE_PIXELS + pixel).cast::<[i16; 2]>() = [b.into(), d.into()];
                }
            }
            target = target.wrapping_add(QUAD_WORDS);
        }
    }
}

unsafe fn conv_block<const FOLDED: bool>(
    input: *const u8,
    quads: usize,
    weights: *const u32,
) -> [[i32; TILE_PIXELS]; 2] {
    // SAFETY: a pair of filters has two biases around two words for each quad.
    unsafe {
        let [mut first, mut second] =
            [0, 2 * quads + 1].map(|at| [*weights.add(at) as i32; TILE_PIXELS]);
        for word in 0..2 * quads {
            let halves = *weights.add(1 + word).cast::<[i16; 2]>();
            let inputs = *input.cast::<[[i16; 2]; TILE_PIXELS]>().add(word);
            for ((first, second), inputs) in first.iter_mut().zip(&mut second).zip(inputs) {
                accumulate::<FOLDED>([first, second], halves[0], inputs[0]);
                accumulate::<FOLDED>([first, second], halves[1], inputs[1]);
            }
        }
        [first, second]
    }
}

pub unsafe fn conv_sums(
    input: *const u8,
    quads: usize,
    weights: *const u32,
) -> [[i32; TILE_PIXELS]; 2] {
    // SAFETY: the same contract.
    unsafe { conv_block::<false>(input, quads, weights) }
}

pub unsafe fn conv(_: Tier, tile: &Tile) {
    for block in 0..tile.blocks {
        // SAFETY: the tile's pointers are valid for all its blocks.
        unsafe {
            let weights = tile.weights.add(block * (2 * tile.quads + 2));
            for (lane, sums) in conv_block::<true>(tile.input, tile.quads, weights)
                .iter()
                .enumerate()
            {
                let rescale = &*tile.rescales.add(block * tile.rescale_step + lane);
                for (pixel, &sum) in sums.iter().enumerate() {
                    *tile.output.add(pixel * tile.pitch + 2 * block + lane) =
                        saturate(rescale, sum);
                }
            }
        }
    }
}

unsafe fn dense_block<const FOLDED: bool>(
    input: *const u8,
    quads: usize,
    weights: *const u32,
) -> [i32; 4] {
    // SAFETY: a block has four biases around four words for each quad.
    unsafe {
        let [[mut a, mut c], [mut b, mut d]] =
            [0, 4 * quads + 2].map(|at| *weights.add(at).cast::<[i32; 2]>());
        for quad in 0..quads {
            let inputs = *input.cast::<[i8; 4]>().add(quad);
            let [first, second] = *weights.add(2 + 4 * quad).cast::<[[i16; 4]; 2]>();
            for (half, element) in HALF_ORDER.into_iter().enumerate() {
                accumulate::<FOLDED>([&mut a, &mut b], first[half], inputs[element].into());
                accumulate::<FOLDED>([&mut c, &mut d], second[half], inputs[element].into());
            }
        }
        [a, b, c, d]
    }
}

pub unsafe fn dense_sums(input: *const u8, quads: usize, weights: *const u32) -> [i32; 4] {
    // SAFETY: the same contract.
    unsafe { dense_block::<false>(input, quads, weights) }
}

pub unsafe fn dense(_: Tier, tile: &Tile) {
    for block in 0..tile.blocks {
        // SAFETY: the tile's pointers are valid for all its blocks.
        unsafe {
            let weights = tile.weights.add(block * (4 * tile.quads + 4));
            for (lane, &sum) in dense_block::<true>(tile.input, tile.quads, weights)
                .iter()
                .enumerate()
            {
                let rescale = &*tile.rescales.add(block * tile.rescale_step + lane);
                *tile.output.add(4 * block + lane) = saturate(rescale, sum);
            }
        }
    }
}

pub unsafe fn depthwise_sums(taps: &[*const i8], offset: usize, weights: *const u32) -> [i32; 4] {
    // SAFETY: a block has four biases and four weights per tap, and each tap four inputs.
    unsafe {
        let mut sums = *weights.cast::<[i32; 4]>();
        for (pair, taps) in taps.chunks(2).enumerate() {
            let halves = weights.add(4 + 4 * pair).cast::<i16>();
            for (index, tap) in taps.iter().enumerate() {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    let weight = i32::from(*halves.add(lane * taps.len() + index));
                    *sum = sum.wrapping_add(weight * i32::from(*tap.add(offset + lane)));
                }
            }
        }
        sums
    }
}

pub unsafe fn depthwise(_: Tier, strip: &Strip<'_>) {
    for pixel in 0..strip.pixels {
        for block in 0..strip.blocks {
            // SAFETY: the strip's pointers are valid for all its pixels and blocks.
            unsafe {
                let weights = strip.weights.add(block * (4 + 2 * strip.taps.len()));
                let offset = strip.offset + pixel * strip.step + 4 * block;
                let output = strip.output.add(4 * (pixel * strip.blocks + block));
                for (lane, &sum) in depthwise_sums(strip.taps, offset, weights)
                    .iter()
                    .enumerate()
                {
                    *output.add(lane) = saturate(&*strip.rescales.add(4 * block + lane), sum);
                }
            }
        }
    }
}

pub unsafe fn add(add: &ProvedAdd, inputs: [*const i8; 2], output: *mut i8, count: usize) {
    const BITS: u32 = QuantizedAdd::FRACTION_BITS;
    for index in 0..count {
        // SAFETY: all three have `count` elements.
        unsafe {
            let [coarse, fine] = inputs.map(|input| i32::from(*input.add(index)));
            let coarse = (coarse << (BITS - 1)).wrapping_add(add.coarse_offset);
            let fine = add
                .fine_rescale
                .apply((fine << BITS).wrapping_add(add.fine_offset));
            *output.add(index) = saturate(&add.output, coarse.wrapping_add(fine));
        }
    }
}
