//! Elements that are known while tracing, and the scalar operations on them.

use crate::Dim;
use tensorplan_core::expression::ScalarOp;
use tensorplan_core::{DType, Scalar};

/// One element.
#[derive(Clone)]
pub enum Known {
    /// An integer or a boolean.
    Whole(Dim),
    Real(f64),
    Unknown,
}

impl Known {
    pub fn of(value: Scalar) -> Self {
        match value {
            Scalar::Signed(value) => Self::Whole(Dim::signed(value)),
            Scalar::Unsigned(value) => Self::Whole(Dim::signed(value)),
            Scalar::Real(value) => Self::Real(value),
            Scalar::Complex(..) => Self::Unknown,
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Whole(size) => size.number().map(|number| {
                u64::try_from(number).map_or(Scalar::Signed(number as i64), Scalar::Unsigned)
            }),
            &Self::Real(value) => Some(value.into()),
            Self::Unknown => None,
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        match (self.scalar(), &self) {
            (Some(value), _) => Self::of(value.cast(dtype)),
            (_, Self::Whole(size))
                if matches!(dtype, DType::I32 | DType::I64) && size.is_simple() =>
            {
                self
            }
            _ => Self::Unknown,
        }
    }
}

/// Only operations that every kernel rounds in the same way are followed.
pub fn apply(op: ScalarOp, operands: &[&Known]) -> Option<Known> {
    use Known::{Real, Whole};
    use ScalarOp::*;
    let truth = |holds: bool| Whole(usize::from(holds).into());
    Some(match (op, operands) {
        (Cast, &[value]) => value.clone(),
        (Where, &[Whole(condition), then, otherwise]) => if condition.number()? != 0 {
            then
        } else {
            otherwise
        }
        .clone(),
        (Neg, [Whole(value)]) => Whole(Dim::from(0) - value),
        (Abs, [Whole(value)]) => Whole(
            value
                .number()
                .map(|number| Dim::signed(number.abs()))
                .or(value
                    .least()
                    .filter(|&least| least >= 0)
                    .map(|_| value.clone()))?,
        ),
        (_, [Whole(left), Whole(right)]) => Whole(whole(op, left, right)?),
        (Neg, [Real(value)]) => Real(-value),
        (Floor, [Real(value)]) => Real(value.floor()),
        (Ceil, [Real(value)]) => Real(value.ceil()),
        (Sqrt, [Real(value)]) => Real(value.sqrt()),
        (Add, [Real(left), Real(right)]) => Real(left + right),
        (Sub, [Real(left), Real(right)]) => Real(left - right),
        (Mul, [Real(left), Real(right)]) => Real(left * right),
        (Div, [Real(left), Real(right)]) => Real(left / right),
        (Eq, [Real(left), Real(right)]) => truth(left == right),
        (Lt, [Real(left), Real(right)]) => truth(left < right),
        (Le, [Real(left), Real(right)]) => truth(left <= right),
        _ => return None,
    })
}

fn whole(op: ScalarOp, left: &Dim, right: &Dim) -> Option<Dim> {
    use ScalarOp::*;
    let truth = |holds: bool| Dim::from(usize::from(holds));
    let is_equal = || match (left.is_at_most(right), right.is_at_most(left)) {
        (Some(true), Some(true)) => Some(true),
        (Some(false), _) | (_, Some(false)) => Some(false),
        _ => None,
    };
    let ordered = || match (left.is_at_most(right), right.is_at_most(left)) {
        (Some(true), _) => Some([left.clone(), right.clone()]),
        (_, Some(true)) => Some([right.clone(), left.clone()]),
        _ => None,
    };
    let numbers = left.number().zip(right.number());
    let quotient = || match numbers {
        Some((left, right)) => left.checked_div(right).map(Dim::signed),
        None => (left.least()? >= 0 && right.least()? > 0).then(|| left.clone() / right),
    };
    Some(match op {
        Add => left.clone() + right,
        Sub => left.clone() - right,
        Mul => numbers.map_or_else(
            || left.clone() * right,
            |(left, right)| Dim::signed(left.wrapping_mul(right)),
        ),
        Div => quotient()?,
        Rem => left.clone() - quotient()? * right,
        Min => ordered()?[0].clone(),
        Max => ordered()?[1].clone(),
        Eq => truth(is_equal()?),
        Ne => truth(!is_equal()?),
        Lt => truth(!right.is_at_most(left)?),
        Le => truth(left.is_at_most(right)?),
        And => numbers.map(|(left, right)| Dim::signed(left & right))?,
        Or => numbers.map(|(left, right)| Dim::signed(left | right))?,
        Xor => numbers.map(|(left, right)| Dim::signed(left ^ right))?,
        _ => return None,
    })
}
