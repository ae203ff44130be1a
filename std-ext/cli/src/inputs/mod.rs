//! Turns the files that people have into the arrays that a model takes.
//!
//! `case` pairs files with inputs, `file` picks each one's reader, and every reader ends
//! in `shape` and `values`. What can be read in one way only is converted, and what can
//! be read in two is refused with the option that settles it.

mod case;
mod file;
mod image;
mod options;
mod random;
mod shape;
mod sound;
mod table;
mod values;

pub use case::{Case, InputArguments};
