//! The state of lowering, and the walk over a graph's nodes.

use super::layout::{Layouts, order_of};
use crate::fuse::{Fused, Unit};
use crate::schedule::{Buffer, BufferId, Home, Schedule, Slot};
use crate::{Error, Result, SharedConstants};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{Custom, Descriptor, Gather, Quantized, Scatter, Sort};
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::{Layout, LayoutBuf, MAX_RANK, Slice};
use tensorplan_graph::Array;
use tensorplan_graph::ir::{Op, TensorType, ValueId, View};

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

    pub fn with_layout(&self, layout: LayoutBuf<MAX_RANK>) -> Self {
        Self {
            buffer: self.buffer,
            layout: layout.into(),
        }
    }
}

pub fn dense(tensor_type: &TensorType) -> Result<LayoutBuf<MAX_RANK>> {
    Ok(LayoutBuf::dense(tensor_type.dtype, &tensor_type.shape)?)
}

pub struct Lowering<'a> {
    pub target: &'a dyn Target,
    pub shared: &'a SharedConstants,
    pub schedule: Schedule,
    /// Whether threads may share a step. It does not depend on how many there are.
    pub is_host: bool,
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
        Ok(self.allocate_as(dense(tensor_type)?, home, reason))
    }

    /// A new buffer, for a layout without gaps.
    pub fn allocate_as(
        &mut self,
        layout: LayoutBuf<MAX_RANK>,
        home: Home,
        reason: &str,
    ) -> Binding {
        let reason = format!("{}: {reason}", self.name);
        self.schedule.buffers.push(Buffer {
            bytes: layout.layout().dense_bytes(),
            home,
            reason,
        });
        Binding {
            buffer: BufferId(self.schedule.buffers.len() - 1),
            layout: layout.into(),
        }
    }

    pub fn constant(&mut self, array: Array) -> Result<Binding> {
        self.allocate(&array.tensor_type(), Home::Constant(array), "a constant")
    }

    /// Adds the tasks of a graph, and returns its outputs.
    pub fn graph(&mut self, fused: &Fused<'_>, inputs: &[Binding]) -> Result<Vec<Binding>> {
        let (graph, outer_name) = (fused.graph, self.name.clone());
        let (mut values, layouts) = (Values(vec![None; graph.types.len()]), Layouts::new(fused));
        values.define(&graph.inputs, inputs.to_vec());
        for unit in &fused.units {
            let (index, named) = match *unit {
                Unit::Node(index) | Unit::Control(index, _) => (index, index),
                Unit::Group(ref group) => (
                    group.root,
                    group
                        .anchor
                        .or_else(|| group.nodes().find(|&node| graph.nodes[node].name.is_some()))
                        .unwrap_or(group.root),
                ),
            };
            let (node, name) = (&graph.nodes[index], graph.nodes[named].label(named));
            self.name.clone_from(&name);
            let types: Vec<&TensorType> =
                node.outputs.iter().map(|&output| &graph[output]).collect();
            let outputs = match (unit, &node.op) {
                (Unit::Group(group), _) => self
                    .group(fused, &layouts, group, &values)
                    .map(|output| vec![output]),
                (Unit::Control(_, bodies), &Op::While { bound, .. }) => {
                    self.repeat(bodies, bound, &values.read(&node.inputs))
                }
                (Unit::Control(_, bodies), _) => {
                    self.branch(bodies, &values.read(&node.inputs), &types)
                }
                (Unit::Node(_), op @ (Op::Gather { .. } | Op::Paste { .. })) => {
                    let inputs = values.read(&node.inputs);
                    let data = if let Op::Paste { .. } = op {
                        &inputs[..]
                    } else {
                        &inputs[..1]
                    };
                    let output = layouts.choose(
                        node.outputs[0],
                        index,
                        order_of(data.iter().map(Binding::layout)),
                        |_| true,
                    )?;
                    self.rearrange(op, &inputs, output)
                }
                (Unit::Node(_), op) => self.node(op, &values.read(&node.inputs), &types),
            };
            values.define(
                &node.outputs,
                outputs.map_err(|cause| Error::InNode {
                    node: name,
                    cause: cause.into(),
                })?,
            );
        }
        self.name = outer_name;
        Ok(values.read(&graph.outputs))
    }

    /// A node that fuses with nothing.
    fn node(&mut self, op: &Op, inputs: &[Binding], types: &[&TensorType]) -> Result<Vec<Binding>> {
        let output = types[0];
        let descriptor = match *op {
            Op::Scatter { axis, combine } => Descriptor::Scatter(Scatter { axis, combine }),
            Op::Custom {
                ref name,
                ref parameters,
            } => Descriptor::Custom(Custom {
                name,
                parameters,
                inputs: inputs.len(),
                outputs: types.len(),
            }),
            Op::Sort { descending } => Descriptor::Sort(Sort { descending }),
            Op::Quantized(quantized) => Descriptor::Quantized(quantized),
            _ => return Ok(vec![self.without_kernel(op, inputs, output)?]),
        };
        let outputs = types
            .iter()
            .map(|output| dense(output))
            .collect::<Result<Vec<_>>>()?;
        self.compute(
            &descriptor,
            operations(op),
            inputs,
            &outputs,
            "its kernel takes no maps",
        )
    }

    /// A gather or a paste.
    fn rearrange(
        &mut self,
        op: &Op,
        inputs: &[Binding],
        output: LayoutBuf<MAX_RANK>,
    ) -> Result<Vec<Binding>> {
        match *op {
            Op::Gather { axis } => self.compute(
                &Descriptor::Gather(Gather { axis }),
                operations(op),
                inputs,
                &[output],
                "its kernel takes no maps",
            ),
            Op::Paste { ref corners } => Ok(vec![self.paste(inputs, corners, output)?]),
            _ => unreachable!("{} is neither", op.name()),
        }
    }

    fn without_kernel(
        &mut self,
        op: &Op,
        inputs: &[Binding],
        output: &TensorType,
    ) -> Result<Binding> {
        match op {
            Op::Constant(array) => self.constant(array.clone()),
            &Op::Fill(value) => {
                let scalar = self.constant(Array::scalar(value, output.dtype)?)?;
                self.view(&View::Broadcast, &scalar, &output.shape)
            }
            Op::Iota => self.counter(&output.shape),
            Op::View(view) => self.view(view, &inputs[0], &output.shape),

            _ => unreachable!("{} belongs to a group, or has been rewritten", op.name()),
        }
    }

    /// The `i64` positions of a dense tensor of this shape, with no memory.
    pub fn counter(&self, shape: &[usize]) -> Result<Binding> {
        Ok(Binding {
            buffer: Slot::NONE.buffer,
            layout: LayoutBuf::dense(DType::I64, shape)?.into(),
        })
    }

    pub fn view(&mut self, view: &View, input: &Binding, shape: &[usize]) -> Result<Binding> {
        if let Some(layout) = view.apply(&input.layout, shape)? {
            return Ok(input.with_layout(layout));
        }
        let dense = self.stored(input, "no strides express the reshape after it")?;
        self.view(view, &dense, shape)
    }

    fn paste(
        &mut self,
        pieces: &[Binding],
        corners: &[Vec<usize>],
        output: LayoutBuf<MAX_RANK>,
    ) -> Result<Binding> {
        let whole = self.allocate_as(output, Home::Arena, "pieces are copied into it");
        for (piece, corner) in pieces.iter().zip(corners) {
            let mut sides = corner.iter().zip(piece.layout().shape()).enumerate();
            let place = sides.try_fold(*whole.layout, |place, (axis, (&start, &count))| {
                place.slice(
                    axis,
                    Slice {
                        start,
                        count,
                        step: 1,
                    },
                )
            })?;
            self.copy(piece, &whole.with_layout(place))?;
        }
        Ok(whole)
    }
}

/// Where each value of a graph is.
pub struct Values(Vec<Option<Binding>>);

impl Values {
    fn define(&mut self, ids: &[ValueId], bindings: Vec<Binding>) {
        ids.iter()
            .zip(bindings)
            .for_each(|(id, binding)| self.0[id.0] = Some(binding));
    }

    pub fn get(&self, id: ValueId) -> &Binding {
        self.0[id.0]
            .as_ref()
            .expect("values are stored before they are read")
    }

    pub fn read(&self, ids: &[ValueId]) -> Vec<Binding> {
        ids.iter().map(|&id| self.get(id).clone()).collect()
    }
}

/// The stages of a node, for the report.
fn operations(op: &Op) -> Vec<&'static str> {
    let Op::Quantized(Quantized::Conv(conv)) = op else {
        return vec![op.name()];
    };
    let has_activation = !conv.output.is_full() || conv.output.zero_point == i8::MIN;
    let optional = [
        (has_activation, "activation"),
        (conv.residual.is_some(), "add"),
    ];
    let optional = optional
        .into_iter()
        .filter_map(|(present, name)| present.then_some(name));
    ["convolution", "bias", "requantise"]
        .into_iter()
        .chain(optional)
        .collect()
}
