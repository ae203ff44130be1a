//! Passes from a graph to a graph with the same meaning.
//!
//! A rule looks at one node, and may give nodes to stand in its place. What it makes
//! unneeded is left for [`simplify`] to drop.

mod activations;
mod attention;
mod batch_norm;
mod depthwise;
mod matcher;
mod norms;
mod outputs;
mod precision;
mod replacement;
mod residual;
mod rules;
mod simplify;
mod softmax;

pub use outputs::materialize_outputs;
pub use precision::Precision;
pub use rules::{for_hosts, narrow, recognize, reduce_powers};
pub use simplify::simplify;
