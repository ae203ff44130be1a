//! The tests that run on the host, in one binary so that they link once.

mod conformance;
mod control_flow;
mod damaged_models;
mod int8_kernels;
mod known_faults;
mod layouts;
mod npy_files;
mod plan_validation;
mod protocol;
mod sessions;
