//! Which operators can be imported, and by what.

use super::{convolution, elementwise, pool, shape};
use crate::Fault;
use crate::tflite::node::Node;
use tensorplan_core::DType;
use tensorplan_graph::Tensor;

/// Records one node.
pub type Importer = fn(&mut Node<'_, '_>) -> Result<Tensor, Fault>;

/// Each operator, the dtype that its first input must have if any, and its importer.
const OPERATORS: &[(&str, Option<DType>, Importer)] = &[
    ("ADD", Some(DType::I8), elementwise::add),
    ("AVERAGE_POOL_2D", Some(DType::I8), pool::average),
    ("CONV_2D", Some(DType::I8), convolution::conv),
    ("DEPTHWISE_CONV_2D", Some(DType::I8), convolution::depthwise),
    ("EXPAND_DIMS", None, shape::reshape),
    (
        "FULLY_CONNECTED",
        Some(DType::I8),
        convolution::fully_connected,
    ),
    ("MAX_POOL_2D", Some(DType::I8), pool::max),
    ("RESHAPE", None, shape::reshape),
    ("SOFTMAX", Some(DType::I8), elementwise::softmax),
    ("SQUEEZE", None, shape::reshape),
];

/// The importer for an operator whose first input has this dtype, or else a
/// description of what is missing.
pub fn find(kind: &str, dtype: Option<DType>) -> Result<Importer, String> {
    let &(_, required, importer) = OPERATORS
        .iter()
        .find(|(name, ..)| *name == kind)
        .ok_or(kind)?;
    match required.zip(dtype) {
        Some((required, dtype)) if required != dtype => {
            Err(format!("{kind} on {dtype}, which needs {required}"))
        }
        _ => Ok(importer),
    }
}

/// The operators that can be imported.
pub fn operator_names() -> impl Iterator<Item = &'static str> {
    OPERATORS.iter().map(|(name, ..)| *name)
}
