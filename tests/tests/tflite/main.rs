//! The TFLite importer, against TensorFlow Lite Micro and LiteRT.

mod damaged_files;
mod known_faults;
mod operators;
mod unusual_models;
