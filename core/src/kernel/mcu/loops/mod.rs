//! The inner loops, once in assembly and once in Rust, with the same signatures.
//!
//! `conv`, `dense`, `depthwise` and `add` serve the proved tiers and write saturated
//! results. The `_sums` functions serve the general tier and return one block's sums.

mod arguments;
#[cfg(arm_dsp)]
mod dsp;
#[cfg(not(arm_dsp))]
mod scalar;
mod wide;

pub use arguments::{QUAD_WORDS, Strip, TILE_PIXELS, Tile};
#[cfg(arm_dsp)]
pub use dsp::*;
#[cfg(not(arm_dsp))]
pub use scalar::*;
pub use wide::plain_wide_sums;
#[cfg(not(arm_dsp))]
pub use wide::plain_wide_sums as wide_sums;
