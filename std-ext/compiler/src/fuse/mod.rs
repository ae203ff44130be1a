//! Decides which nodes share a kernel, and checks that decision.

mod check;
mod grouping;
mod paths;
mod traits;
mod units;

pub use check::check;
pub use grouping::fuse;
pub use traits::SMALL_CONSTANT;
pub use units::{Fused, Group, Member, Stage, Term, Unit};
