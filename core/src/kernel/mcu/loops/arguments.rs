//! What the inner loops are given. Every count is positive.

use crate::kernel::int8::Rescale;

/// The pixels of a convolution tile.
pub const TILE_PIXELS: usize = 3;

/// The words that a quad of each pixel of a tile widens to: elements 0 and 2 of
/// each pixel as two `i16`, and then elements 1 and 3 of each.
pub const QUAD_WORDS: usize = 2 * TILE_PIXELS;

/// A product of one input with consecutive blocks of filters.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Three widened windows for `conv`; one row of `i8` for `dense`.
    pub input: *const u8,
    pub quads: usize,
    pub weights: *const u32,
    pub blocks: usize,
    pub rescales: *const Rescale,
    /// The rescales to move on by for each block: one per filter, or none.
    pub rescale_step: usize,
    pub output: *mut i8,
    /// The distance between the results of two pixels.
    pub pitch: usize,
}

/// Neighbouring pixels of a depthwise convolution, with all their channels.
pub struct Strip<'a> {
    /// Where each tap starts, before `offset` is added.
    pub taps: &'a [*const i8],
    pub offset: usize,
    /// The distance between the windows of two pixels.
    pub step: usize,
    pub pixels: usize,
    pub weights: *const u32,
    pub blocks: usize,
    pub rescales: *const Rescale,
    pub output: *mut i8,
}
