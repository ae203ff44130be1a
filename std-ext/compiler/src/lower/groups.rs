//! Turns a group into a descriptor.

use super::expression::{self, Code, Leaf};
use super::lowering::{Binding, Lowering, Values};
use crate::Result;
use crate::fuse::{Fused, Group, Stage, Term};
use tensorplan_core::descriptor::{
    Attention, Axes, Conv, Descriptor, Gemm, Normalize, Pool, Reduce, Scan,
};
use tensorplan_core::expression::{Expression, Instruction};
use tensorplan_graph::ir::{Node, Op, TensorType, View};

/// A reduction of at least this many elements is cut into parts if it has few results.
const PART_ELEMENTS: usize = 1 << 16;
const MAX_PARTS: usize = 64;

/// The descriptor of an anchor.
fn describe<'a>(node: &Node, before: Expression<'a>, after: Expression<'a>) -> Descriptor<'a> {
    match node.op {
        Op::Reduce {
            reduction,
            axes,
            in_order,
        } => Descriptor::Reduce(Reduce {
            before,
            reduction,
            axes,
            in_order,
            parts: 1,
            after,
        }),
        Op::Scan { reduction, axis } => Descriptor::Scan(Scan {
            before,
            reduction,
            axis,
            after,
        }),
        Op::Normalize {
            normalization,
            axes,
            epsilon,
        } => Descriptor::Normalize(Normalize {
            before,
            normalization,
            axes,
            epsilon: epsilon.real(),
            after,
        }),
        Op::Attention {
            scale,
            is_causal,
            blind_gives_nan,
        } => Descriptor::Attention(Attention {
            scale: scale.real(),
            has_mask: node.inputs.len() == 4,
            is_causal,
            blind_gives_nan,
            after,
        }),
        Op::Conv(windows) => Descriptor::Conv(Conv { windows, after }),
        Op::Pool { pooling, windows } => Descriptor::Pool(Pool {
            pooling,
            windows,
            after,
        }),
        _ => Descriptor::Gemm(Gemm { after }),
    }
}

/// How many parts each line of a reduction is cut into. It depends on the shape alone, so
/// that results do not depend on the number of threads.
fn parts(shape: &[usize], axes: Axes) -> usize {
    let (elements, length) = (
        shape.iter().product::<usize>(),
        axes.iter()
            .filter_map(|axis| shape.get(axis))
            .product::<usize>(),
    );
    let runs_down = (0..shape.len())
        .rfind(|&axis| shape[axis] > 1)
        .is_some_and(|axis| !axes.contains(axis));
    let has_few_results = elements <= length * if runs_down { 16_384 } else { 15 };
    if has_few_results && shape.len() < tensorplan_core::tensor::MAX_RANK {
        (elements / PART_ELEMENTS)
            .min(length / 64)
            .clamp(1, MAX_PARTS)
    } else {
        1
    }
}

impl Lowering<'_> {
    pub fn group(&mut self, fused: &Fused<'_>, group: &Group, values: &Values) -> Result<Binding> {
        let graph = fused.graph;
        let (anchor, stored) = (
            group.anchor.map(|anchor| &graph.nodes[anchor]),
            &graph[graph.nodes[group.root].outputs[0]],
        );
        // The maps after an anchor work in the shape of its result.
        let output = TensorType {
            dtype: stored.dtype,
            shape: anchor
                .map_or(stored, |anchor| &graph[anchor.outputs[0]])
                .shape
                .clone(),
        };
        let [before, after] = &group.members;
        let mut code = |members, result, stage| {
            let anchor = anchor.filter(|_| stage == Stage::After);
            expression::write(graph, members, result, anchor.is_some(), |term| {
                self.leaf(fused, values, term, anchor)
            })
        };
        let before = group
            .feed
            .map(|feed| code(before, feed, Stage::Before))
            .transpose()?;
        let after = after
            .last()
            .map(|last| code(after, last.result, Stage::After))
            .transpose()?
            .unwrap_or_default();

        let operations: Vec<_> = group
            .nodes()
            .map(|node| graph.nodes[node].op.name())
            .collect();
        let result = match (anchor, before) {
            (None, _) => self.compute(
                &Descriptor::Map(after.expression()),
                operations,
                &after.inputs,
                &[&output],
                group.reason,
            )?,
            (Some(anchor), None) => {
                let inputs = [values.read(&anchor.inputs), after.inputs.clone()].concat();
                self.compute(
                    &describe(anchor, Expression::IDENTITY, after.expression()),
                    operations,
                    &inputs,
                    &[&output],
                    group.reason,
                )?
            }
            (Some(anchor), Some(before)) => self.along_lines(
                anchor,
                &graph[anchor.inputs[0]],
                [before, after],
                operations,
                &output,
                group.reason,
            )?,
        };
        self.view(&View::Reshape, &result[0], &stored.shape)
    }

    /// A term at the edge of a group, with its views applied.
    fn leaf(
        &mut self,
        fused: &Fused<'_>,
        values: &Values,
        term: Term,
        anchor: Option<&Node>,
    ) -> Result<Leaf> {
        if anchor.is_some_and(|anchor| anchor.outputs[0] == term.value) {
            return Ok(Leaf::Result);
        }
        let mut binding = values.get(term.value).clone();
        if let Some(value) = self.literal(&binding) {
            return Ok(Leaf::Literal(value));
        }
        for (view, shape) in fused.paths.views(fused.graph, term.path) {
            binding = self.view(view, &binding, shape)?;
        }
        if let Some(anchor) = anchor {
            binding = self.view(
                &View::Reshape,
                &binding,
                &fused.graph[anchor.outputs[0]].shape,
            )?;
            if !describe(anchor, Expression::IDENTITY, Expression::IDENTITY)
                .takes(anchor.inputs.len(), binding.layout())
            {
                binding = self.stored(&binding, "the next kernel needs it dense")?;
            }
        }
        Ok(if self.is_counter(&binding) {
            Leaf::Counter(binding)
        } else {
            Leaf::Stored(binding)
        })
    }

    /// A reduction, a scan or a normalisation of `lines`.
    fn along_lines(
        &mut self,
        anchor: &Node,
        lines: &TensorType,
        [mut before, after]: [Code; 2],
        operations: Vec<&'static str>,
        output: &TensorType,
        reason: &str,
    ) -> Result<Vec<Binding>> {
        if before.inputs.is_empty() {
            // All is literal, so one input has to give the shape. Its value is overwritten.
            before.instructions.insert(0, Instruction::position(0, 0));
            before.inputs.push(self.counter(&lines.shape)?);
        }
        let descriptor = describe(anchor, before.expression(), after.expression());
        let divisible = match descriptor {
            Descriptor::Reduce(reduce)
                if self.is_host && !reduce.in_order && !reduce.reduction.gives_index() =>
            {
                Some(Reduce {
                    parts: parts(&lines.shape, reduce.axes),
                    ..reduce
                })
            }
            _ => None,
        };
        let Some(reduce) = divisible.filter(|reduce| reduce.parts > 1) else {
            return self.compute(
                &descriptor,
                operations,
                &[&before.inputs[..], &after.inputs].concat(),
                &[output],
                reason,
            );
        };

        let with_parts = |parts, dtype| TensorType {
            dtype,
            shape: [&[parts], &output.shape[..]].concat(),
        };
        let first = Descriptor::Reduce(Reduce {
            after: Expression::IDENTITY,
            ..reduce
        });
        let partial = with_parts(reduce.parts, lines.dtype.computed());
        let mut inputs = self.compute(
            &first,
            operations,
            &before.inputs,
            &[&partial],
            "a second pass combines the parts of a long reduction",
        )?;
        let combined = with_parts(1, output.dtype);
        for input in &after.inputs {
            inputs.push(self.view(&View::Reshape, input, &combined.shape)?);
        }
        let second = Descriptor::Reduce(Reduce {
            after: after.expression(),
            ..Reduce::new(reduce.reduction, Axes::of([0]))
        });
        self.compute(
            &second,
            vec!["combining pass"],
            &inputs,
            &[&combined],
            reason,
        )
    }
}
