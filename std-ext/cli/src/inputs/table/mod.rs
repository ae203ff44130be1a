//! CSV and its relatives: `rows` splits the text, `number` reads a cell, and `data` finds
//! which cells are the data.

mod data;
mod number;
mod read;
mod rows;

pub use read::read;
