//! The tests that run on the host, in one binary so that they link once.

mod accuracy;
mod conformance;
mod control_flow;
mod custom_kernels;
mod damaged_models;
mod descriptors;
mod errors;
mod fusion;
mod host_int8_kernels;
mod image_layers;
mod int8_kernels;
mod known_faults;
mod layouts;
mod npy_files;
mod plan_validation;
mod precision;
mod programs;
mod protocol;
mod random_graphs;
mod saved_files;
mod sessions;
mod tensor_operations;
mod transfers;
