//! What a tensor knows of its device.

use crate::ir::Graph;
use crate::{Array, Result};
use std::fmt;
use tensorplan_core::DType;
use tensorplan_core::transfer::{Engine, Placement, Residency, Resident};

/// A device, as tensors see it. It displays as its name.
pub trait Evaluator: fmt::Display + Send + Sync {
    /// Its engine. Evaluators with the same one are the same device.
    fn engine(&self) -> Engine;

    /// The outputs of `graph` for these inputs.
    fn evaluate(&self, graph: Graph, inputs: &[&Array]) -> Result<Vec<Array>>;
}

/// A tensor's value with its whereabouts, as transfer providers take and give it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Placed {
    pub array: Array,
    pub placement: Placement,
    pub residency: Residency,
}

impl Resident for Placed {
    type Shape = Vec<usize>;

    fn dtype(&self) -> DType {
        self.array.dtype()
    }

    fn shape(&self) -> Vec<usize> {
        self.array.shape().to_vec()
    }

    fn buffer_length(&self) -> usize {
        self.array.scalars().len()
    }

    fn placement(&self) -> Placement {
        self.placement
    }

    fn residency(&self) -> Residency {
        self.residency
    }
}
