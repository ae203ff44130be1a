//! Gives every buffer and every step's scratch an offset in the arena.

mod arena;
mod lifetimes;
mod placement;

pub use arena::{Arena, plan_arena};
