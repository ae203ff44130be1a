//! Operations on each element. Operands broadcast, and must have one dtype.
#![allow(clippy::should_implement_trait)]

use super::{Operand, Tensor};
use crate::Result;
use crate::error::During;
use crate::ir::Op;
use std::f64::consts;
use tensorplan_core::DType;
use tensorplan_core::expression::ScalarOp;

macro_rules! from_the_table {
    (unary $($method:ident $op:ident),*) => {$(
        #[doc = concat!("[`ScalarOp::", stringify!($op), "`] of each element.")]
        pub fn $method(&self) -> Result<Self> {
            Self::map(ScalarOp::$op, &[self])
        }
    )*};
    (binary $($method:ident $op:ident),*) => {$(
        #[doc = concat!("[`ScalarOp::", stringify!($op), "`] of each pair of elements.")]
        pub fn $method(&self, other: impl Operand) -> Result<Self> {
            self.binary(ScalarOp::$op, &other.beside(self)?)
        }
    )*};
}

impl Tensor {
    from_the_table!(unary
        neg Neg, abs Abs, sign Sign, floor Floor, ceil Ceil, round Round, trunc Trunc, sqrt Sqrt,
        exp Exp, expm1 Expm1, log Log, log1p Log1p, sin Sin, cos Cos, tan Tan, asin Asin, acos Acos,
        atan Atan, sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh, erf Erf,
        sigmoid Sigmoid, gelu Gelu, silu Silu, not Not, conj Conj, real Real, imag Imag
    );
    from_the_table!(binary
        add Add, sub Sub, mul Mul, div Div, rem Rem, pow Pow, maximum Max, minimum Min, atan2 Atan2,
        and And, or Or, xor Xor, shift_left Shl, shift_right Shr,
        equal Eq, not_equal Ne, less Lt, less_equal Le, complex Complex
    );

    /// On operands of one shape.
    fn map(op: ScalarOp, operands: &[&Self]) -> Result<Self> {
        let dtypes: Vec<DType> = operands.iter().map(|operand| operand.dtype()).collect();
        Self::apply(
            Op::Map(op),
            operands,
            op.result(&dtypes, dtypes[0]).during(op.name())?,
            operands[0].shape().to_vec(),
        )
    }

    fn binary(&self, op: ScalarOp, other: &Self) -> Result<Self> {
        self.expect_same_dtype(op.name(), other)?;
        let [left, right] = self.broadcast_with(op.name(), other)?;
        Self::map(op, &[&left, &right])
    }

    /// Each element as another dtype. See [`ScalarOp::Cast`].
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            Self::apply(
                Op::Map(ScalarOp::Cast),
                &[self],
                dtype,
                self.shape().to_vec(),
            )
        }
    }

    /// `then` where this boolean tensor is true, and else `otherwise`.
    pub fn where_(&self, then: &Self, otherwise: impl Operand) -> Result<Self> {
        let otherwise = otherwise.beside(then)?;
        then.expect_same_dtype("where", &otherwise)?;
        let [then, otherwise] = then.broadcast_with("where", &otherwise)?;
        let [condition, then] = self.broadcast_with("where", &then)?;
        Self::map(
            ScalarOp::Where,
            &[&condition, &then, &otherwise.broadcast_to(then.shape())?],
        )
    }

    /// `value` where `mask` is true, and else this tensor.
    pub fn masked_fill(&self, mask: &Self, value: impl Operand) -> Result<Self> {
        mask.where_(&value.beside(self)?, self)
    }

    /// Whether each element is greater than the other's.
    pub fn greater(&self, other: impl Operand) -> Result<Self> {
        other.beside(self)?.less(self)
    }

    /// Whether each element is at least the other's.
    pub fn greater_equal(&self, other: impl Operand) -> Result<Self> {
        other.beside(self)?.less_equal(self)
    }

    /// Whether each element is NaN.
    pub fn is_nan(&self) -> Result<Self> {
        self.not_equal(self)
    }

    /// Whether each float is neither infinite nor NaN.
    pub fn is_finite(&self) -> Result<Self> {
        self.sub(self)?.equal(self.literal(0)?)
    }

    /// Whether each float is infinite.
    pub fn is_infinite(&self) -> Result<Self> {
        self.is_finite()?.or(self.is_nan()?)?.not()
    }

    /// Each element, held between two bounds.
    pub fn clamp(&self, least: impl Operand, greatest: impl Operand) -> Result<Self> {
        self.maximum(least)?.minimum(greatest)
    }

    /// `x²`.
    pub fn square(&self) -> Result<Self> {
        self.mul(self)
    }

    /// `1 / x`.
    pub fn recip(&self) -> Result<Self> {
        self.literal(1)?.div(self)
    }

    /// `1 / √x`.
    pub fn rsqrt(&self) -> Result<Self> {
        self.sqrt()?.recip()
    }

    /// The logarithm to base 2.
    pub fn log2(&self) -> Result<Self> {
        self.log()?.mul(self.literal(consts::LOG2_E)?)
    }

    /// The logarithm to base 10.
    pub fn log10(&self) -> Result<Self> {
        self.log()?.mul(self.literal(consts::LOG10_E)?)
    }

    /// The remainder with the sign of the divisor, as NumPy's `%`.
    pub fn modulo(&self, divisor: impl Operand) -> Result<Self> {
        let divisor = divisor.beside(self)?;
        let remainder = self.rem(&divisor)?;
        remainder
            .differs_in_sign(&divisor)?
            .where_(&remainder.add(&divisor)?, &remainder)
    }

    /// The quotient rounded down, as NumPy's `//`.
    pub fn floor_div(&self, divisor: impl Operand) -> Result<Self> {
        let divisor = divisor.beside(self)?;
        let quotient = self.div(&divisor)?;
        if !self.dtype().is_integer() {
            // A rounded quotient can reach an integer that the exact one is just below.
            let exact = self.sub(self.modulo(&divisor)?)?.div(&divisor)?.round()?;
            return exact.is_finite()?.where_(&exact, quotient.floor());
        }
        quotient.sub(
            self.rem(&divisor)?
                .differs_in_sign(&divisor)?
                .cast(self.dtype())?,
        )
    }

    /// Whether each element is not zero, and on the other side of zero from the other's.
    fn differs_in_sign(&self, other: &Self) -> Result<Self> {
        let zero = self.literal(0)?;
        self.less(&zero)?
            .xor(other.less(&zero)?)?
            .and(self.not_equal(&zero)?)
    }

    /// `max(x, 0)`.
    pub fn relu(&self) -> Result<Self> {
        self.maximum(self.literal(0)?)
    }

    /// `x`, or `slope · x` where it is negative.
    pub fn leaky_relu(&self, slope: impl Operand) -> Result<Self> {
        self.less(self.literal(0)?)?.where_(&self.mul(slope)?, self)
    }

    /// `x`, or `alpha · (eˣ − 1)` where it is negative.
    pub fn elu(&self, alpha: impl Operand) -> Result<Self> {
        self.less(self.literal(0)?)?
            .where_(&self.expm1()?.mul(alpha)?, self)
    }

    /// `ln(1 + eˣ)`, without overflow.
    pub fn softplus(&self) -> Result<Self> {
        self.relu()?.add(self.abs()?.neg()?.exp()?.log1p()?)
    }

    /// `x · clamp(x / 6 + ½, 0, 1)`.
    pub fn hard_swish(&self) -> Result<Self> {
        self.mul(self.literal(1.0 / 6.0)?)?
            .add(self.literal(0.5)?)?
            .clamp(self.literal(0)?, self.literal(1)?)?
            .mul(self)
    }

    /// GELU in its tanh form.
    pub fn gelu_tanh(&self) -> Result<Self> {
        // ½·(1 + tanh u) is the sigmoid of 2u.
        let slope = 2.0 * (2.0 / consts::PI).sqrt();
        let factor = self
            .square()?
            .mul(self.literal(0.044715 * slope)?)?
            .add(self.literal(slope)?)?;
        self.mul(factor)?.sigmoid()?.mul(self)
    }
}
