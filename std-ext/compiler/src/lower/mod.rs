//! From a graph to tasks: views become layouts, constants are folded, kernels are
//! chosen, and their images are packed.

mod control;
mod expression;
mod fold;
mod groups;
mod interface;
mod kernels;
mod layout;
mod lowering;

pub use interface::lower;
pub use layout::SEARCHED_RANK;
