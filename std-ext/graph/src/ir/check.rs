//! Checks a graph that may have come from a file, or whose sizes have just become known.
//!
//! It covers what the compiler's passes rely on. A kernel's own operands are checked
//! by its descriptor, when it is lowered.

use super::{Graph, Node, Op, TensorType, ValueId, View};
use crate::{Error, Result};
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK, Shape, Slice};
use tensorplan_core::{DType, ErrorKind};

type Check = tensorplan_core::Result<()>;

fn require(condition: bool, otherwise: &'static str) -> Check {
    ErrorKind::InvalidProblem(otherwise).unless(condition)
}

impl Graph {
    /// Checks that each value is defined once before it is read, and has a type that suits its node.
    pub fn check(&self) -> Result<()> {
        let mut defined = vec![false; self.types.len()];
        let define = |defined: &mut [bool], values: &[ValueId]| {
            values.iter().try_for_each(|value| {
                require(
                    defined
                        .get_mut(value.0)
                        .is_some_and(|defined| !std::mem::replace(defined, true)),
                    "a value is defined twice",
                )?;
                Shape::<MAX_RANK>::new(&self[*value].shape).map(drop)
            })
        };
        let read = |defined: &[bool], values: &[ValueId]| {
            require(
                values
                    .iter()
                    .all(|value| defined.get(value.0) == Some(&true)),
                "a value is not defined",
            )
        };
        let malformed = |place: &str, error| Error::Malformed(format!("{place}: {error}"));

        define(&mut defined, &self.inputs).map_err(|error| malformed("the inputs", error))?;
        for (index, node) in self.nodes.iter().enumerate() {
            read(&defined, &node.inputs)
                .and_then(|()| define(&mut defined, &node.outputs))
                .map_err(|error| malformed(&node.label(index), error))?;
            node.op
                .graphs()
                .into_iter()
                .flatten()
                .try_for_each(Graph::check)?;
            self.check_node(node).map_err(|cause| Error::Invalid {
                operation: node.op.name(),
                cause,
            })?;
        }
        read(&defined, &self.outputs).map_err(|error| malformed("the outputs", error))
    }

    fn types_of(&self, values: &[ValueId]) -> Vec<&TensorType> {
        values.iter().map(|&value| &self[value]).collect()
    }

    fn check_node(&self, node: &Node) -> Check {
        let (inputs, outputs) = (self.types_of(&node.inputs), self.types_of(&node.outputs));
        let condition = TensorType {
            dtype: DType::Bool,
            shape: Vec::new(),
        };
        match (&node.op, &inputs[..], &outputs[..]) {
            (Op::Constant(array), [], [output]) => {
                require(array.has_type(output), "the data has another type")
            }
            (Op::Fill(_) | Op::Size(_), [], [_]) => Ok(()),
            (Op::Iota, [], [output]) => require(
                output.dtype == DType::I64 && output.shape.len() == 1,
                "the result must be an i64 vector",
            ),
            (Op::View(view), [input], [output]) => check_view(view, input, output),
            (Op::Map(op), _, [output]) => {
                require(
                    inputs.iter().all(|input| input.shape == output.shape),
                    "the operands differ in shape",
                )?;
                ErrorKind::expect_dtype(
                    op.result(
                        &Vec::from_iter(inputs.iter().map(|input| input.dtype)),
                        output.dtype,
                    )?,
                    output.dtype,
                )
            }
            (Op::Paste { corners }, _, [output]) => {
                let fits = |(piece, corner): (&&TensorType, &Vec<usize>)| {
                    [piece.shape.len(), corner.len()] == [output.shape.len(); 2]
                };
                let covered = inputs
                    .iter()
                    .fold(0usize, |sum, piece| sum.saturating_add(piece.elements()));
                require(
                    corners.len() == inputs.len()
                        && inputs.iter().zip(corners).all(fits)
                        && covered == output.elements(),
                    "the pieces do not cover the result",
                )
            }
            (Op::If { then, otherwise }, ..) => {
                let expected = [
                    vec![&condition],
                    then.types_of(&then.inputs),
                    otherwise.types_of(&otherwise.inputs),
                ]
                .concat();
                require(
                    inputs == expected
                        && [then, otherwise]
                            .iter()
                            .all(|branch| branch.types_of(&branch.outputs) == outputs),
                    "the branches have other types",
                )
            }
            (
                Op::While {
                    condition: test,
                    body,
                    ..
                },
                ..,
            ) => {
                let [test_inputs, body_inputs] =
                    [test, body].map(|graph| graph.types_of(&graph.inputs));
                let captures = test_inputs
                    .strip_prefix(&outputs[..])
                    .zip(body_inputs.strip_prefix(&outputs[..]));
                let takes =
                    captures.is_some_and(|(test, body)| inputs == [&outputs, test, body].concat());
                require(
                    takes
                        && test.types_of(&test.outputs) == [&condition]
                        && body.types_of(&body.outputs) == outputs,
                    "the loop's graphs have other types",
                )
            }
            (Op::Quantized(quantized), _, [_]) => {
                ErrorKind::expect_size("number of inputs", quantized.inputs(), inputs.len())
            }
            (
                Op::Reduce { .. } | Op::Scan { .. } | Op::Normalize { .. } | Op::Pool { .. },
                [_],
                [_],
            )
            | (Op::MatMul | Op::Conv(_) | Op::Gather { .. }, [_, _], [_])
            | (Op::Scatter { .. } | Op::Attention { .. }, [_, _, _], [_])
            | (Op::Attention { .. }, [_, _, _, _], [_])
            | (Op::Custom { .. }, _, [_, ..])
            | (Op::Sort { .. }, [_], [_, _]) => Ok(()),
            _ => require(false, "the node has the wrong number of inputs or outputs"),
        }
    }
}

impl View {
    /// `layout` as seen through this view, which leads to `shape`. `None` means that no
    /// strides express it.
    pub fn apply(
        &self,
        layout: &LayoutBuf<MAX_RANK>,
        shape: &[usize],
    ) -> tensorplan_core::Result<Option<LayoutBuf<MAX_RANK>>> {
        match *self {
            Self::Reshape => layout.reshape(shape),
            Self::Broadcast => layout.broadcast(shape).map(Some),
            Self::Permute(ref order) => layout.permute(order).map(Some),
            Self::Slice { axis, start, step } => layout
                .slice(
                    axis,
                    Slice {
                        start,
                        count: shape.get(axis).copied().unwrap_or(0),
                        step,
                    },
                )
                .map(Some),
        }
    }
}

fn check_view(view: &View, input: &TensorType, output: &TensorType) -> Check {
    ErrorKind::expect_dtype(input.dtype, output.dtype)?;
    let seen = view.apply(&LayoutBuf::dense(input.dtype, &input.shape)?, &output.shape)?;
    require(
        seen.is_some_and(|seen| seen.layout().shape() == output.shape),
        "the view has another shape",
    )
}
