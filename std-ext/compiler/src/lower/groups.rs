//! Turns a group into a descriptor.

use super::expression::{self, Code, Leaf};
use super::layout::{Layouts, Order, channels_last, inverse, order_of};
use super::lowering::{Binding, Lowering, Values, dense};
use crate::Result;
use crate::fuse::{Fused, Group, Stage, Term};
use tensorplan_core::descriptor::{
    Attention, Axes, Conv, Descriptor, Gemm, Normalize, Pool, Reduce, Scan,
};
use tensorplan_core::expression::{Expression, Instruction};
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK};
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
            clears_nan,
        } => Descriptor::Attention(Attention {
            scale: scale.real(),
            has_mask: node.inputs.len() == 4,
            is_causal,
            blind_gives_nan,
            clears_nan,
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

/// Whether the anchor's kernel takes this layout for an output, or for an input of its maps.
fn takes_after(anchor: &Node, layout: tensorplan_core::tensor::Layout<'_>) -> bool {
    describe(anchor, Expression::IDENTITY, Expression::IDENTITY).takes(anchor.inputs.len(), layout)
}

/// A view, with the shapes before and after it.
type Seen<'a> = (&'a View, [&'a [usize]; 2]);

/// The reshapes and permutations from an anchor's result to the value that its group stores.
fn epilogue_views<'a>(fused: &'a Fused<'_>, group: &Group) -> Vec<Seen<'a>> {
    let (result, mut views) = (
        group
            .anchor
            .map(|anchor| fused.graph.nodes[anchor].outputs[0]),
        Vec::<Seen<'_>>::new(),
    );
    let mut terms = group.members[Stage::After as usize]
        .iter()
        .flat_map(|member| &member.operands);
    let Some(term) = terms.find(|term| Some(term.value) == result) else {
        return views;
    };
    for (view, shape) in fused.paths.views(fused.graph, term.path) {
        match views.last_mut() {
            Some((View::Reshape, [_, last])) if *view == View::Reshape => *last = shape,
            last => {
                let before = last.map_or(&fused.graph[term.value].shape[..], |(_, [_, last])| last);
                views.push((view, [before, shape]));
            }
        }
    }
    views
}

impl Lowering<'_> {
    pub fn group(
        &mut self,
        fused: &Fused<'_>,
        layouts: &Layouts<'_>,
        group: &Group,
        values: &Values,
    ) -> Result<Binding> {
        let (graph, anchor) = (
            fused.graph,
            group.anchor.map(|anchor| &fused.graph.nodes[anchor]),
        );
        // The maps after an anchor work in the shape of its result.
        let (value, views) = (
            anchor.unwrap_or(&graph.nodes[group.root]).outputs[0],
            epilogue_views(fused, group),
        );
        let [before, after] = &group.members;
        let mut code = |members, result, stage| {
            let anchor = anchor.filter(|_| stage == Stage::After);
            expression::write(graph, members, result, anchor.is_some(), |term| {
                self.leaf(
                    fused,
                    values,
                    term,
                    anchor.map(|anchor| (anchor, &views[..])),
                )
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
        let liked = self.liked_order(
            anchor,
            &graph[value],
            values,
            before.as_ref().unwrap_or(&after),
        );
        let output = layouts.choose(value, group.root, liked, |layout| match anchor {
            Some(Node {
                op: Op::Reduce { .. },
                ..
            }) => layout.is_dense(),
            Some(anchor) => takes_after(anchor, layout),
            None => true,
        })?;
        let mut result = match (anchor, before) {
            (None, _) => self.compute(
                &Descriptor::Map(after.expression()),
                operations,
                &after.inputs,
                &[output],
                group.reason,
            )?,
            (Some(anchor), None) => {
                let inputs = [values.read(&anchor.inputs), after.inputs.clone()].concat();
                self.compute(
                    &describe(anchor, Expression::IDENTITY, after.expression()),
                    operations,
                    &inputs,
                    &[output],
                    group.reason,
                )?
            }
            (Some(anchor), Some(before)) => self.along_lines(
                anchor,
                &graph[anchor.inputs[0]],
                [before, after],
                operations,
                output,
                group.reason,
            )?,
        };
        views
            .iter()
            .try_fold(result.remove(0), |seen, (view, [_, shape])| {
                self.view(view, &seen, shape)
            })
    }

    /// The order in which a kernel writes best, unless that is row-major. `first` is its first stage.
    fn liked_order(
        &self,
        anchor: Option<&Node>,
        result: &TensorType,
        values: &Values,
        first: &Code,
    ) -> Option<Order> {
        let Some(Node { op, inputs, .. }) =
            anchor.filter(|anchor| !matches!(anchor.op, Op::Normalize { .. } | Op::Scan { .. }))
        else {
            return order_of(
                first
                    .inputs
                    .iter()
                    .filter(|input| !self.is_counter(input))
                    .map(Binding::layout),
            );
        };
        let fills_vectors = || {
            self.is_host && result.shape.get(1) >= Some(&4) && (3..=4).contains(&result.shape.len())
        };
        match op {
            Op::Conv(_)
                if fills_vectors() && self.constant_bytes(values.get(inputs[1])).is_some() =>
            {
                Some(channels_last(result.shape.len()))
            }
            Op::Pool { .. } => order_of([values.get(inputs[0]).layout()]),
            _ => None,
        }
        .filter(|order| order.len() == result.shape.len())
    }

    /// A term at the edge of a group, with its views applied.
    fn leaf(
        &mut self,
        fused: &Fused<'_>,
        values: &Values,
        term: Term,
        anchor: Option<(&Node, &[Seen<'_>])>,
    ) -> Result<Leaf> {
        if anchor.is_some_and(|(anchor, _)| anchor.outputs[0] == term.value) {
            return Ok(Leaf::Result);
        }
        let mut binding = values.get(term.value).clone();
        if let Some(value) = self.literal(&binding) {
            return Ok(Leaf::Literal(value));
        }
        for (view, shape) in fused.paths.views(fused.graph, term.path) {
            binding = self.view(view, &binding, shape)?;
        }
        if let Some((anchor, views)) = anchor {
            for (view, [shape, _]) in views.iter().rev() {
                let undone = if let View::Permute(order) = view {
                    View::Permute(inverse(order))
                } else {
                    View::Reshape
                };
                binding = self.view(&undone, &binding, shape)?;
            }
            if !takes_after(anchor, binding.layout()) {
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
        output: LayoutBuf<MAX_RANK>,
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
            shape: [&[parts], output.layout().shape()].concat(),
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
            &[dense(&partial)?],
            "a second pass combines the parts of a long reduction",
        )?;
        let combined = with_parts(1, output.layout().dtype());
        for input in &after.inputs {
            inputs.push(self.view(&View::Reshape, input, &combined.shape)?);
        }
        let second = Descriptor::Reduce(Reduce {
            after: after.expression(),
            ..Reduce::new(reduce.reduction, Axes::of([0]))
        });
        let results = self.compute(
            &second,
            vec!["combining pass"],
            &inputs,
            &[dense(&combined)?],
            reason,
        )?;
        Ok(vec![self.view(
            &View::Reshape,
            &results[0],
            output.layout().shape(),
        )?])
    }
}
