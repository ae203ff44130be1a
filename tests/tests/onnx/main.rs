//! The ONNX importer, against ONNX's own tests, ONNX Runtime's results and hand-made models.

mod conformance;
mod files;
mod known_faults;
mod models;
mod refusals;
mod shapes;
