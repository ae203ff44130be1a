//! The list of descriptor families, and what is common to them.

use super::operands::{dtypes, expect_axis, expect_same_shapes};
use super::*;
use crate::expression::{Expression, Family, ScalarOp, Usage};
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result, Scalar};

/// One operation.
///
/// Many families have an expression `before` or `after` their own work. The inputs are
/// then the family's own or those of `before`, followed by those of `after`, whose input 0
/// is the family's result and takes no operand.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Descriptor<'a> {
    /// An expression on operands of one shape.
    Map(Expression<'a>),
    /// One scalar operation. A cast goes to the output's dtype.
    Pointwise(ScalarOp),
    /// From `i32` or `bool` to the output's dtype.
    PointwiseCast {
        input_dtype: DType,
    },
    /// The second input where the first, an `i32` or `bool`, is not zero; else the third.
    Where {
        cond_dtype: DType,
    },
    /// Each element's index along an axis.
    Iota {
        axis: usize,
    },
    /// The same value everywhere.
    Constant(Scalar),
    Reduce(Reduce<'a>),
    Scan(Scan<'a>),
    Normalize(Normalize<'a>),
    Gemm(Gemm<'a>),
    GroupedGemm(GroupedGemm<'a>),
    Attention(Attention<'a>),
    Conv(Conv<'a>),
    Pool(Pool<'a>),
    Gather(Gather),
    Scatter(Scatter),
    Sort(Sort),
    Quantized(Quantized),
    Custom(Custom<'a>),
}

impl<'a> Descriptor<'a> {
    /// Copies its input to an output of the same dtype and shape.
    pub const COPY: Self = Self::Map(Expression::IDENTITY);

    /// The expression that takes the first inputs to the family's own work.
    pub fn before(&self) -> Option<Expression<'a>> {
        match *self {
            Self::Reduce(Reduce { before, .. })
            | Self::Scan(Scan { before, .. })
            | Self::Normalize(Normalize { before, .. }) => Some(before),
            _ => None,
        }
    }

    /// The expression that takes the family's result to the outputs.
    pub fn after(&self) -> Option<Expression<'a>> {
        match *self {
            Self::Reduce(Reduce { after, .. })
            | Self::Scan(Scan { after, .. })
            | Self::Normalize(Normalize { after, .. })
            | Self::Gemm(Gemm { after })
            | Self::GroupedGemm(GroupedGemm { after, .. })
            | Self::Attention(Attention { after, .. })
            | Self::Conv(Conv { after, .. })
            | Self::Pool(Pool { after, .. }) => Some(after),
            _ => None,
        }
    }

    /// The number of inputs that come before those of [`Self::after`].
    pub fn own_inputs(&self) -> usize {
        match self {
            Self::Map(expression) => expression.inputs(),
            Self::Pointwise(op) => op.arity(),
            Self::Iota { .. } | Self::Constant(_) => 0,
            Self::PointwiseCast { .. } | Self::Pool(_) | Self::Sort(_) => 1,
            Self::Gemm(_) | Self::GroupedGemm(_) | Self::Conv(_) | Self::Gather(_) => 2,
            Self::Where { .. } | Self::Scatter(_) => 3,
            Self::Reduce(_) | Self::Scan(_) | Self::Normalize(_) => {
                self.before().map_or(0, Expression::inputs)
            }
            Self::Attention(attention) => 3 + usize::from(attention.has_mask),
            Self::Quantized(quantized) => quantized.inputs(),
            Self::Custom(custom) => custom.inputs,
        }
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.own_inputs()
            + self
                .after()
                .map_or(0, |after| after.inputs().saturating_sub(1))
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Map(expression) => expression.outputs(),
            Self::Sort(_) => 2,
            Self::Custom(custom) => custom.outputs.max(1),
            _ => self.after().map_or(1, Expression::outputs),
        }
    }

    /// Whether an input's memory is read. Of the others, only positions are used.
    pub fn reads(&self, input: usize) -> bool {
        let first = if let Self::Map(expression) = *self {
            Some(expression)
        } else {
            self.before()
        };
        match input.checked_sub(self.own_inputs()) {
            None => first.is_none_or(|first| first.loaded().contains(input)),
            Some(later) => self
                .after()
                .is_none_or(|after| after.loaded().contains(later + 1)),
        }
    }

    /// Whether kernels take this layout for an operand. If not, they get a dense copy.
    pub fn takes(&self, operand: usize, layout: Layout<'_>) -> bool {
        match self {
            Self::Quantized(_) | Self::Sort(_) | Self::Custom(_) => layout.is_dense(),
            Self::Scatter(_) => layout.is_dense() || matches!(operand, 1 | 2),
            Self::Conv(_) if operand == 1 => layout.merges_from(1),
            Self::Conv(_) | Self::Pool(_) => operand == 0 || layout.merges_from(2),
            _ => true,
        }
    }

    /// Whether kernels apply `alpha` and `beta` themselves.
    pub fn blends(&self) -> bool {
        !matches!(
            self,
            Self::Gather(_)
                | Self::Scatter(_)
                | Self::Sort(_)
                | Self::Quantized(_)
                | Self::Custom(_)
        )
    }

    /// The inputs that kernels must be able to repack before they run.
    pub fn parameters(&self) -> OperandSet {
        match self {
            Self::Quantized(Quantized::Conv(_)) => QuantizedConv::PARAMETERS,
            _ => OperandSet::NONE,
        }
    }

    /// Checks the descriptor's own fields.
    pub fn check_fields(&self) -> Result<()> {
        let mut expressions = self.before().into_iter().chain(self.after());
        expressions.try_for_each(|expression| expression.check(None))?;
        let single = self
            .before()
            .is_none_or(|before| before.outputs() == 1 && before.inputs() > 0);
        ErrorKind::InvalidProblem("the expression before a kernel needs an input and one output")
            .unless(single)?;
        let loads = self.after().is_none_or(|after| after.loaded().contains(0));
        ErrorKind::InvalidProblem("the expression after a kernel must load its result")
            .unless(loads)?;
        ErrorKind::Unsupported("more than 16 operands")
            .unless(self.inputs() + self.outputs() <= MAX_OPERANDS)?;
        match *self {
            Self::Map(expression) => expression.check(None),
            Self::PointwiseCast { input_dtype: dtype } | Self::Where { cond_dtype: dtype } => {
                ErrorKind::UnsupportedDType {
                    dtype,
                    operation: "metadata",
                }
                .unless(matches!(dtype, DType::I32 | DType::Bool))
            }
            Self::Iota { axis }
            | Self::Scan(Scan { axis, .. })
            | Self::Gather(Gather { axis })
            | Self::Scatter(Scatter { axis, .. }) => {
                expect_axis(axis, crate::tensor::MAX_RANK)?;
                let combines = match *self {
                    Self::Scan(scan) => Some(scan.reduction),
                    Self::Scatter(scatter) => scatter.combine,
                    _ => None,
                };
                ErrorKind::InvalidProblem("only a reduction can give an index")
                    .unless(!combines.is_some_and(Reduction::gives_index))
            }
            Self::Reduce(reduce) => reduce.check_fields(),
            Self::Conv(Conv { windows, .. }) | Self::Pool(Pool { windows, .. }) => {
                windows.check_fields()
            }
            Self::Quantized(quantized) => quantized.check_fields(),
            _ => Ok(()),
        }
    }

    /// Checks the fields, and that `layouts` are operands for this operation.
    pub fn check(&self, layouts: &[Layout<'_>]) -> Result<()> {
        self.check_fields()?;
        ErrorKind::expect_size(
            "number of operands",
            self.inputs() + self.outputs(),
            layouts.len(),
        )?;
        let (inputs, outputs) = layouts.split_at(self.inputs());
        ErrorKind::InvalidLayout("elements of an output share a position")
            .unless(outputs.iter().all(Layout::is_writable))?;
        let (own, rest) = layouts.split_at(self.own_inputs());
        let output = outputs[0].dtype();
        match *self {
            Self::Map(expression) => expression.check(Some((&dtypes(inputs), &dtypes(outputs))))?,
            Self::Pointwise(op) => {
                ErrorKind::expect_dtype(op.result(&dtypes(inputs), output)?, output)?
            }
            Self::PointwiseCast { input_dtype: dtype } | Self::Where { cond_dtype: dtype } => {
                ErrorKind::expect_dtype(dtype, inputs[0].dtype())?;
                inputs[1..]
                    .iter()
                    .try_for_each(|input| ErrorKind::expect_dtype(output, input.dtype()))?;
            }
            Self::Iota { axis } => expect_axis(axis, outputs[0].rank())?,
            Self::Constant(_) => {}
            Self::Reduce(reduce) => return reduce.check(own, rest),
            Self::Scan(scan) => scan.check(own, rest)?,
            Self::Normalize(normalize) => normalize.check(own, rest)?,
            Self::Gemm(gemm) => return gemm.check(own, rest),
            Self::GroupedGemm(grouped) => return grouped.check(layouts),
            Self::Attention(attention) => return attention.check(own, rest),
            Self::Conv(conv) => return conv.check(own, rest),
            Self::Pool(pool) => return pool.check(own[0], rest),
            Self::Gather(gather) => return gather.check(layouts),
            Self::Scatter(scatter) => return scatter.check(layouts),
            Self::Sort(_) => return Sort::check(layouts),
            Self::Custom(_) => return Ok(()),
            Self::Quantized(quantized) => return quantized.check(inputs, outputs[0]),
        }
        expect_same_shapes(layouts)
    }

    /// The family of its kernel.
    pub fn family(&self) -> Family {
        match self {
            Self::Reduce(_) | Self::Scan(_) => Family::Reduce,
            Self::Normalize(_) => Family::Normalize,
            Self::Gemm(_) | Self::GroupedGemm(_) => Family::Gemm,
            Self::Conv(_) => Family::Conv,
            Self::Pool(_) => Family::Pool,
            Self::Attention(_) => Family::Attention,
            Self::Gather(_) | Self::Scatter(_) => Family::Indexing,
            Self::Sort(_) => Family::Sort,
            Self::Quantized(_) => Family::Quantized,
            Self::Custom(_) => Family::Custom,
            _ => Family::Map,
        }
    }

    /// The scalar operations and dtypes that its kernel needs, on checked layouts.
    pub fn usage(&self, layouts: &[Layout<'_>]) -> Usage {
        let own = match *self {
            Self::Map(expression) => expression.usage(),
            Self::Reduce(Reduce { reduction, .. }) => Usage::NONE.with_op(reduction.op()),
            Self::Pool(pool) => Usage::NONE.with_op(pool.pooling.reduction().op()),
            Self::Gemm(_) | Self::GroupedGemm(_) | Self::Conv(_) | Self::Attention(_) => {
                let sums = layouts.first().map(|left| accumulator(left.dtype()));
                let casts = layouts
                    .iter()
                    .take(self.own_inputs())
                    .any(|own| Some(own.dtype().computed()) != sums);
                let usage = sums.map_or(Usage::NONE, |sums| Usage::NONE.with_dtype(sums));
                if casts {
                    usage.with_op(ScalarOp::Cast)
                } else {
                    usage
                }
            }
            Self::Quantized(_) | Self::Custom(_) => return Usage::NONE.with_family(self.family()),
            _ => Usage::NONE,
        };
        let expressions = self.before().into_iter().chain(self.after());
        let usage = expressions.fold(own.with_family(self.family()), |usage, expression| {
            usage.with(expression.usage())
        });
        layouts
            .iter()
            .fold(usage, |usage, layout| usage.with_dtype(layout.dtype()))
    }

    /// The multiply-accumulates that the operation stands for, on checked layouts.
    pub fn macs(&self, layouts: &[Layout<'_>]) -> u64 {
        let last = |layout: &Layout<'_>| layout.shape()[layout.rank() - 1];
        let (results, each) = match (self, layouts) {
            (
                Self::Conv(_) | Self::Quantized(Quantized::Conv(_) | Quantized::WideConv(_)),
                [_, weights, .., output],
            ) => (output.elements(), weights.shape()[1..].iter().product()),
            (Self::Gemm(_), [left, .., output]) => (output.elements(), last(left)),
            (Self::Attention(_), [queries, keys, .., output]) => (
                output.elements() + queries.elements(),
                keys.shape()[keys.rank() - 2],
            ),
            _ => (0, 0),
        };
        (results as u64).saturating_mul(each as u64)
    }
}
