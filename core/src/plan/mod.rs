//! Compiled programs: plain-data steps, the proof that they are safe, and their executor.
#![allow(unsafe_code)]

mod job;
mod model;
mod parts;
mod records;
mod run;
mod validate;

pub use job::Job;
pub use model::{Model, Port, Program, Quantization};
pub use parts::{Borrowed, Plan, PlanParts, Storage};
pub use records::{MAX_LOOP_DEPTH, Opcode, Place, Region, Step};
pub use run::{Base, Run, Source};
