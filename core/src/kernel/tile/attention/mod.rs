//! Attention, with a running softmax over blocks of keys.

mod header;
mod queries;

pub use header::Attention;
use header::{KEYS, MASK, QUERIES, VALUES};
