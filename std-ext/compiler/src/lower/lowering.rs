//! The state of lowering, and the walk over a graph's nodes.

use crate::schedule::{Buffer, BufferId, Home, Schedule, Slot};
use crate::{Error, Result};
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::{Layout, LayoutBuf, MAX_RANK, Slice};
use tensorplan_graph::Array;
use tensorplan_graph::ir::{Graph, Node, Op, TensorType, View};

/// Where a value's elements are.
#[derive(Clone, Debug)]
pub struct Binding {
    pub buffer: BufferId,
    layout: Box<LayoutBuf<MAX_RANK>>,
}

impl Binding {
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    pub fn slot(&self) -> Slot {
        Slot {
            buffer: self.buffer,
            range: self.layout().byte_reach(),
        }
    }

    pub fn tensor_type(&self) -> TensorType {
        TensorType {
            dtype: self.layout().dtype(),
            shape: self.layout().shape().to_vec(),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.buffer == other.buffer && self.layout() == other.layout()
    }

    fn with_layout(&self, layout: LayoutBuf<MAX_RANK>) -> Self {
        Self {
            buffer: self.buffer,
            layout: layout.into(),
        }
    }
}

pub struct Lowering<'a> {
    pub target: &'a dyn Target,
    pub schedule: Schedule,
    /// How many loops are open.
    pub depth: usize,
    /// The node that is being lowered.
    pub name: String,
}

impl Lowering<'_> {
    /// A new dense buffer.
    pub fn allocate(
        &mut self,
        tensor_type: &TensorType,
        home: Home,
        reason: &str,
    ) -> Result<Binding> {
        let layout = LayoutBuf::dense(tensor_type.dtype, &tensor_type.shape)?;
        let reason = format!("{}: {reason}", self.name);
        self.schedule.buffers.push(Buffer {
            bytes: layout.layout().dense_bytes(),
            home,
            reason,
        });
        Ok(Binding {
            buffer: BufferId(self.schedule.buffers.len() - 1),
            layout: layout.into(),
        })
    }

    pub fn constant(&mut self, array: Array) -> Result<Binding> {
        self.allocate(&array.tensor_type(), Home::Constant(array), "a constant")
    }

    /// Adds the tasks of a graph, and returns its outputs.
    pub fn graph(&mut self, graph: &Graph, inputs: &[Binding]) -> Result<Vec<Binding>> {
        let mut values: Vec<Option<Binding>> = vec![None; graph.types.len()];
        let read =
            |values: &[Option<Binding>], ids: &[tensorplan_graph::ir::ValueId]| -> Vec<Binding> {
                ids.iter()
                    .map(|id| {
                        values[id.0]
                            .clone()
                            .expect("values are defined before they are read")
                    })
                    .collect()
            };
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(id, input)| values[id.0] = Some(input.clone()));
        let outer_name = self.name.clone();
        for (index, node) in graph.nodes.iter().enumerate() {
            self.name = node.name.as_deref().map_or_else(
                || format!("node {index} ({})", node.op.name()),
                str::to_owned,
            );
            let name = self.name.clone();
            let outputs = self.node(graph, node, read(&values, &node.inputs));
            let outputs = outputs.map_err(|cause| Error::InNode {
                node: name,
                cause: cause.into(),
            })?;
            node.outputs
                .iter()
                .zip(outputs)
                .for_each(|(id, output)| values[id.0] = Some(output));
        }
        self.name = outer_name;
        Ok(read(&values, &graph.outputs))
    }

    fn node(&mut self, graph: &Graph, node: &Node, inputs: Vec<Binding>) -> Result<Vec<Binding>> {
        let types: Vec<&TensorType> = node.outputs.iter().map(|&output| &graph[output]).collect();
        match &node.op {
            Op::Constant(array) => Ok(vec![self.constant(array.clone())?]),
            Op::View(view) => Ok(vec![self.view(view, &inputs[0], &types[0].shape)?]),
            Op::Quantized(descriptor) => {
                self.compute(descriptor, &inputs, &types, "the result of a kernel")
            }
            Op::If { then, otherwise } => self.branch([then, otherwise], &inputs, &types),
            Op::While {
                condition,
                body,
                bound,
            } => self.repeat(condition, body, *bound, &inputs),
        }
    }

    fn view(&mut self, view: &View, input: &Binding, shape: &[usize]) -> Result<Binding> {
        Ok(input.with_layout(match view {
            View::Broadcast => input.layout.broadcast(shape)?,
            View::Permute(order) => input.layout.permute(order)?,
            &View::Slice { axis, start, step } => input.layout.slice(
                axis,
                Slice {
                    start,
                    count: shape[axis],
                    step,
                },
            )?,
            View::Reshape => match input.layout.reshape(shape)? {
                Some(layout) => layout,
                None => {
                    let dense = self.dense(input, "no strides express this reshape")?;
                    return self.view(view, &dense, shape);
                }
            },
        }))
    }
}
