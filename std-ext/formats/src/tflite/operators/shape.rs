//! Operators that change only the shape.

use crate::Fault;
use crate::tflite::node::Node;
use tensorplan_graph::Tensor;

/// Takes the shape that the file declares for the output, as TensorFlow Lite Micro does.
pub fn reshape(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    Ok(node.input(0)?.reshape(&node.output.shape)?)
}
