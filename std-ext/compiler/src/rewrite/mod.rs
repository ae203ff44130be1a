//! Passes from a graph to a graph with the same meaning.
//!
//! A rule looks at one node, and may give nodes to stand in its place. What it makes
//! unneeded is left for [`simplify`] to drop.

mod attention;
mod matcher;
mod norms;
mod outputs;
mod residual;
mod rules;
mod simplify;
mod softmax;

pub use outputs::materialize_outputs;
pub use rules::recognize;
pub use simplify::simplify;
