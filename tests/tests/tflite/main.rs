//! The TFLite importer, against TensorFlow Lite Micro and LiteRT.

mod operators;
