//! Replaces one of a model's operators by a kernel of this firmware's own.

#[path = "src/winner.rs"]
mod winner;

use tensorplan_build::{CustomOperators, Error, Model};
use tensorplan_core::kernel::CustomKernel;
use tensorplan_graph::Tensor;
use winner::Winner;

fn main() -> Result<(), Error> {
    let operators = CustomOperators::default().with("SOFTMAX", |node| {
        let logits = node.input(0)?.clone();
        let like_logits = logits.tensor_type().clone();
        Tensor::call_kernel(Winner::NAME, &[], &[logits], &[like_logits])
    });
    Model::new("../../models/digits/model.tflite")
        .name("digits")
        .operators(operators)
        .kernel::<Winner>()
        .generate()?;
    Ok(())
}
