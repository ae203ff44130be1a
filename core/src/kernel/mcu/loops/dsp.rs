//! The calls into `dsp.s`. Each frame below lists its words as that file loads them.

use super::{QUAD_WORDS, Strip, TILE_PIXELS, Tile};
use crate::kernel::int8::{ProvedAdd, Rescale, Tier};
use core::mem::MaybeUninit;

core::arch::global_asm!(include_str!("dsp.s"), options(raw));

/// How often the loops over quads and over pairs of taps are unrolled. A loop is
/// entered part-way, so that its first pass does the remainder.
const QUAD_UNROLL: usize = 8;
const PAIR_UNROLL: usize = 4;

#[repr(C)]
struct TileFrame {
    output: *mut i8,
    pitch: usize,
    rescales: *const Rescale,
    rescale_rewind: usize,
    input: *const u8,
    first_pass: usize,
    input_end: *const u8,
    weights_end: *const u32,
}

#[repr(C)]
struct StripFrame {
    taps: *const *const i8,
    first_pass: usize,
    pairs_end: *const *const i8,
    has_odd_tap: usize,
    weights: *const u32,
    rescales: *const Rescale,
    weights_end: *const u32,
    skip: usize,
    output_end: *mut i8,
}

unsafe extern "C" {
    fn tensorplan_widen_one(frame: &WidenFrame, target: *mut u32);
    fn tensorplan_widen_three(frame: &WidenFrame, target: *mut u32);
    fn tensorplan_conv_sums(frame: &TileFrame, weights: *const u32);
    fn tensorplan_conv_signed(frame: &TileFrame, weights: *const u32);
    fn tensorplan_conv_rectified(frame: &TileFrame, weights: *const u32);
    fn tensorplan_dense_sums(frame: &TileFrame, weights: *const u32);
    fn tensorplan_dense_signed(frame: &TileFrame, weights: *const u32);
    fn tensorplan_dense_rectified(frame: &TileFrame, weights: *const u32);
    fn tensorplan_depthwise_sums(frame: &StripFrame, offset: usize, output: *mut i8);
    fn tensorplan_depthwise_signed(frame: &StripFrame, offset: usize, output: *mut i8);
    fn tensorplan_depthwise_rectified(frame: &StripFrame, offset: usize, output: *mut i8);
    fn tensorplan_add(coarse: *const i8, fine: *const i8, output: *mut i8, frame: &AddFrame);
    fn tensorplan_wide_sums(
        inputs: *const i16,
        weights: *const i8,
        pitch: usize,
        frame: &mut WideFrame,
    );
}

#[repr(C)]
struct WideFrame {
    sums: [i32; 4],
    input_end: *const i16,
}

#[repr(C)]
struct WidenFrame {
    segments: *const *const i8,
    segments_end: *const *const i8,
    offset: usize,
    step: usize,
    bytes: usize,
}

#[repr(C)]
struct AddFrame {
    add: *const ProvedAdd,
    output_end: *mut i8,
}

impl TileFrame {
    /// For blocks of `filters`, and an input with `quad_bytes` for each quad.
    #[inline(always)]
    fn new(tile: &Tile, filters: usize, quad_bytes: usize) -> Self {
        Self {
            output: tile.output,
            pitch: tile.pitch,
            rescales: tile.rescales,
            rescale_rewind: (filters - tile.rescale_step) * size_of::<Rescale>(),
            input: tile.input,
            first_pass: (tile.quads - 1) % QUAD_UNROLL + 1,
            input_end: tile.input.wrapping_add(tile.quads * quad_bytes),
            weights_end: tile
                .weights
                .wrapping_add(tile.blocks * filters * (tile.quads + 1)),
        }
    }
}

impl StripFrame {
    #[inline(always)]
    fn new(strip: &Strip<'_>) -> Self {
        let (taps, pairs) = (strip.taps.len(), strip.taps.len() / 2);
        Self {
            taps: strip.taps.as_ptr(),
            first_pass: pairs
                .checked_sub(1)
                .map_or(0, |rest| rest % PAIR_UNROLL + 1),
            pairs_end: strip.taps.as_ptr().wrapping_add(2 * pairs),
            has_odd_tap: taps % 2,
            weights: strip.weights,
            rescales: strip.rescales,
            weights_end: strip.weights.wrapping_add(strip.blocks * (4 + 2 * taps)),
            skip: strip.step.wrapping_sub(4 * strip.blocks),
            output_end: strip.output.wrapping_add(4 * strip.blocks * strip.pixels),
        }
    }
}

/// One block, for a loop that stores its sums where it would store results.
#[inline(always)]
fn one_block<T>(
    input: *const u8,
    quads: usize,
    weights: *const u32,
    sums: &mut MaybeUninit<T>,
) -> Tile {
    let (output, rescales) = (sums.as_mut_ptr().cast(), core::ptr::null());
    Tile {
        input,
        quads,
        weights,
        blocks: 1,
        rescales,
        rescale_step: 0,
        output,
        pitch: 0,
    }
}

#[inline(always)]
pub unsafe fn widen<const PIXELS: usize>(
    segments: &[*const i8],
    offset: usize,
    step: usize,
    quads: usize,
    target: *mut u32,
) {
    let core::ops::Range {
        start: segments,
        end: segments_end,
    } = segments.as_ptr_range();
    let frame = WidenFrame {
        segments,
        segments_end,
        offset,
        step,
        bytes: 4 * quads,
    };
    let widen = if PIXELS == 1 {
        tensorplan_widen_one
    } else {
        tensorplan_widen_three
    };
    // SAFETY: the loop touches what its twin in `scalar.rs` does.
    unsafe { widen(&frame, target) }
}

#[inline(always)]
pub unsafe fn conv_sums(
    input: *const u8,
    quads: usize,
    weights: *const u32,
) -> [[i32; TILE_PIXELS]; 2] {
    let mut sums = MaybeUninit::uninit();
    let frame = TileFrame::new(
        &one_block(input, quads, weights, &mut sums),
        2,
        4 * QUAD_WORDS,
    );
    // SAFETY: the loop reads what its twin does, and stores all six sums.
    unsafe {
        tensorplan_conv_sums(&frame, weights);
        sums.assume_init()
    }
}

#[inline(always)]
pub unsafe fn conv(tier: Tier, tile: &Tile) {
    let conv = if tier == Tier::RECTIFIED {
        tensorplan_conv_rectified
    } else {
        tensorplan_conv_signed
    };
    // SAFETY: the loop touches what its twin does.
    unsafe { conv(&TileFrame::new(tile, 2, 4 * QUAD_WORDS), tile.weights) }
}

#[inline(always)]
pub unsafe fn dense_sums(input: *const u8, quads: usize, weights: *const u32) -> [i32; 4] {
    let mut sums = MaybeUninit::uninit();
    let frame = TileFrame::new(&one_block(input, quads, weights, &mut sums), 4, 4);
    // SAFETY: the loop reads what its twin does, and stores all four sums.
    unsafe {
        tensorplan_dense_sums(&frame, weights);
        sums.assume_init()
    }
}

#[inline(always)]
pub unsafe fn dense(tier: Tier, tile: &Tile) {
    let dense = if tier == Tier::RECTIFIED {
        tensorplan_dense_rectified
    } else {
        tensorplan_dense_signed
    };
    // SAFETY: the loop touches what its twin does.
    unsafe { dense(&TileFrame::new(tile, 4, 4), tile.weights) }
}

#[inline(always)]
pub unsafe fn depthwise_sums(taps: &[*const i8], offset: usize, weights: *const u32) -> [i32; 4] {
    let mut sums = MaybeUninit::uninit();
    let (output, rescales) = (sums.as_mut_ptr() as *mut i8, core::ptr::null());
    let strip = Strip {
        taps,
        offset,
        step: 0,
        pixels: 1,
        weights,
        blocks: 1,
        rescales,
        output,
    };
    // SAFETY: the loop reads what its twin does, and stores all four sums.
    unsafe {
        tensorplan_depthwise_sums(&StripFrame::new(&strip), offset, output);
        sums.assume_init()
    }
}

#[inline(always)]
pub unsafe fn depthwise(tier: Tier, strip: &Strip<'_>) {
    let depthwise = if tier == Tier::RECTIFIED {
        tensorplan_depthwise_rectified
    } else {
        tensorplan_depthwise_signed
    };
    // SAFETY: the loop touches what its twin does.
    unsafe { depthwise(&StripFrame::new(strip), strip.offset, strip.output) }
}

#[inline(always)]
pub unsafe fn add(add: &ProvedAdd, [coarse, fine]: [*const i8; 2], output: *mut i8, count: usize) {
    let frame = AddFrame {
        add,
        output_end: output.wrapping_add(count),
    };
    // SAFETY: the loop touches what its twin does.
    unsafe { tensorplan_add(coarse, fine, output, &frame) }
}

/// The sums of `count` inputs times each of four rows of weights, which are `pitch` apart.
#[inline(always)]
pub unsafe fn wide_sums(
    inputs: *const i16,
    weights: *const i8,
    pitch: usize,
    count: usize,
) -> [i32; 4] {
    let whole = count - count % 4;
    // SAFETY: the caller's operands have `count` elements, and the loop takes whole quads.
    unsafe {
        let sums = super::plain_wide_sums(inputs.add(whole), weights.add(whole), pitch, count % 4);
        let mut frame = WideFrame {
            sums,
            input_end: inputs.add(whole),
        };
        if whole > 0 {
            tensorplan_wide_sums(inputs, weights, pitch, &mut frame);
        }
        frame.sums
    }
}
