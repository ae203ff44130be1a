//! Sizes that may depend on named dimensions.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, iter, ops};

/// The most terms and factors in a size that [is simple](Dim::is_simple).
const MAX_SIMPLE_LENGTH: usize = 256;

/// The sizes of named dimensions.
pub type Bindings = BTreeMap<String, usize>;

/// The size of an axis: a number, or an expression in named dimensions.
///
/// Expressions are kept as polynomials, so equal sizes compare equal.
///
/// ```
/// use tensorplan_graph::Dim;
///
/// let batch = Dim::from("batch");
/// assert_eq!((batch.clone() * 6 + 6) / 3, (batch + 1) * 2);
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Serialized", into = "Serialized")]
pub struct Dim(Form);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Fixed(usize),
    Open(Arc<Polynomial>),
}

/// Non-zero coefficients, by the sorted factors that they multiply.
type Polynomial = BTreeMap<Vec<Factor>, i128>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum Factor {
    Name(Arc<str>),
    /// Rounded down.
    Quotient(Dim, Dim),
}

#[derive(Serialize, Deserialize)]
enum Serialized {
    Fixed(usize),
    Terms(Vec<(Vec<Factor>, i128)>),
}

impl From<Dim> for Serialized {
    fn from(size: Dim) -> Self {
        size.fixed()
            .map_or_else(|| Self::Terms(size.terms()), Self::Fixed)
    }
}

impl From<Serialized> for Dim {
    fn from(size: Serialized) -> Self {
        match size {
            Serialized::Fixed(size) => size.into(),
            Serialized::Terms(terms) => Self::from_terms(terms),
        }
    }
}

/// A shape whose sizes may be numbers, names and [`Dim`]s, mixed.
///
/// ```
/// assert_eq!(tensorplan_graph::shape!["batch", 10][1], 10);
/// ```
#[macro_export]
macro_rules! shape {
    ($($size:expr),* $(,)?) => {{
        let shape: ::std::vec::Vec<$crate::Dim> = ::std::vec![$($crate::Dim::from($size)),*];
        shape
    }};
}

impl Dim {
    /// The number, if the size depends on no name.
    pub fn fixed(&self) -> Option<usize> {
        match self.0 {
            Form::Fixed(size) => Some(size),
            Form::Open(_) => None,
        }
    }

    /// An integer of either sign. Arithmetic on shapes passes through negative ones.
    pub fn signed(number: impl Into<i128>) -> Self {
        let number = number.into();
        usize::try_from(number).map_or_else(|_| Self::from_terms([(vec![], number)]), Self::from)
    }

    /// The integer, of either sign, if it depends on no name.
    pub fn number(&self) -> Option<i128> {
        match &self.0 {
            Form::Fixed(size) => Some(*size as i128),
            Form::Open(terms) => terms.get(&[][..]).copied().filter(|_| terms.len() == 1),
        }
    }

    /// Whether it is at most `limit`, if that is the same whenever every name is at least one.
    pub fn is_at_most(&self, limit: &Self) -> Option<bool> {
        if let Some((own, limit)) = self.number().zip(limit.number()) {
            Some(own <= limit)
        } else if (limit.clone() - self).least() >= Some(0) {
            Some(true)
        } else {
            ((self.clone() - limit).least() > Some(0)).then_some(false)
        }
    }

    /// A lower bound, given that every name is at least one.
    pub(crate) fn least(&self) -> Option<i128> {
        let factor_least = |factor: &Factor| match factor {
            Factor::Name(_) => Some(1),
            Factor::Quotient(dividend, divisor) => match divisor.fixed() {
                Some(divisor) => dividend.least()?.checked_div_euclid(divisor as i128),
                None => (dividend.least()? >= 0).then_some(0),
            },
        };
        self.terms()
            .iter()
            .try_fold(0i128, |sum, (factors, scale)| {
                let term = factors.iter().try_fold(*scale, |product, factor| {
                    let least = factor_least(factor)
                        .filter(|&least| *scale > 0 && (least >= 0 || factors.len() == 1));
                    product.checked_mul(least?)
                });
                sum.checked_add(term?)
            })
    }

    /// Whether the expression is short enough to go on computing with. Repeated products of
    /// open sizes grow exponentially.
    pub fn is_simple(&self) -> bool {
        self.length() <= MAX_SIMPLE_LENGTH
    }

    fn length(&self) -> usize {
        let Form::Open(terms) = &self.0 else { return 1 };
        let length = |factor: &Factor| match factor {
            Factor::Name(_) => 1,
            Factor::Quotient(dividend, divisor) => dividend.length() + divisor.length(),
        };
        terms.len() + terms.keys().flatten().map(length).sum::<usize>()
    }

    /// The name, if the size is just a named dimension.
    pub fn name(&self) -> Option<&str> {
        let Form::Open(terms) = &self.0 else {
            return None;
        };
        match terms
            .first_key_value()
            .map(|(factors, scale)| (&factors[..], scale))
        {
            Some(([Factor::Name(name)], 1)) if terms.len() == 1 => Some(name),
            _ => None,
        }
    }

    /// The number that the size is when its names have these sizes.
    pub fn evaluate(&self, bindings: &Bindings) -> Result<usize> {
        usize::try_from(self.value(bindings)?)
            .map_err(|_| Error::InvalidDimension { size: self.clone() })
    }

    /// The number, or else an error that says which operation needs it.
    pub fn require_fixed(&self, operation: &'static str) -> Result<usize> {
        self.fixed().ok_or_else(|| Error::OpenDimension {
            operation,
            size: self.clone(),
        })
    }

    fn value(&self, bindings: &Bindings) -> Result<i128> {
        let terms = match &self.0 {
            Form::Fixed(size) => return Ok(*size as i128),
            Form::Open(terms) => terms,
        };
        let factor_value = |factor: &Factor| match factor {
            Factor::Name(name) => {
                (bindings.get(&**name).map(|&size| size as i128)).ok_or_else(|| {
                    Error::UnboundDimension {
                        name: name.to_string(),
                    }
                })
            }
            Factor::Quotient(dividend, divisor) => (dividend.value(bindings)?)
                .checked_div_euclid(divisor.value(bindings)?)
                .ok_or_else(|| Error::InvalidDimension { size: self.clone() }),
        };
        terms.iter().try_fold(0i128, |sum, (factors, &scale)| {
            let mut values = factors.iter().map(factor_value);
            let term = values.try_fold(scale, |product, value| {
                Ok::<_, Error>(product.saturating_mul(value?))
            })?;
            Ok(sum.saturating_add(term))
        })
    }

    fn terms(&self) -> Vec<(Vec<Factor>, i128)> {
        match &self.0 {
            Form::Fixed(size) => vec![(vec![], *size as i128)],
            Form::Open(terms) => Polynomial::clone(terms).into_iter().collect(),
        }
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<Factor>, i128)>) -> Self {
        let mut polynomial = Polynomial::new();
        for (mut factors, scale) in terms {
            factors.sort();
            let sum = polynomial.entry(factors).or_default();
            *sum = sum.saturating_add(scale);
        }
        polynomial.retain(|_, scale| *scale != 0);
        let constant = usize::try_from(polynomial.get(&[][..]).copied().unwrap_or(0));
        match constant {
            Ok(size) if polynomial.keys().all(Vec::is_empty) => size.into(),
            _ => Self(Form::Open(polynomial.into())),
        }
    }

    /// The quotient, if `divisor` is one term that divides every term of this.
    fn divide_exactly(&self, divisor: &Self) -> Option<Self> {
        let [(divisor_factors, divisor_scale)] = &divisor.terms()[..] else {
            return None;
        };
        let divide = |(mut factors, scale): (Vec<Factor>, i128)| {
            for factor in divisor_factors {
                factors.remove(factors.iter().position(|own| own == factor)?);
            }
            (scale.checked_rem(*divisor_scale)? == 0).then(|| (factors, scale / divisor_scale))
        };
        self.terms()
            .into_iter()
            .map(divide)
            .collect::<Option<Vec<_>>>()
            .map(Self::from_terms)
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self(Form::Fixed(size))
    }
}

impl From<&usize> for Dim {
    fn from(size: &usize) -> Self {
        (*size).into()
    }
}

impl From<&Dim> for Dim {
    fn from(size: &Dim) -> Self {
        size.clone()
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::from_terms([(vec![Factor::Name(name.into())], 1)])
    }
}

impl PartialEq<usize> for Dim {
    fn eq(&self, size: &usize) -> bool {
        self.fixed() == Some(*size)
    }
}

impl<T: Into<Dim>> ops::Add<T> for Dim {
    type Output = Self;

    fn add(self, other: T) -> Self {
        Self::from_terms(self.terms().into_iter().chain(other.into().terms()))
    }
}

impl<T: Into<Dim>> ops::Sub<T> for Dim {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        let negated = other
            .into()
            .terms()
            .into_iter()
            .map(|(factors, scale)| (factors, scale.saturating_neg()));
        Self::from_terms(self.terms().into_iter().chain(negated))
    }
}

impl<T: Into<Dim>> ops::Mul<T> for Dim {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        if let Some(product) = self
            .fixed()
            .zip(other.fixed())
            .and_then(|(a, b)| a.checked_mul(b))
        {
            return product.into();
        }
        let others = other.terms();
        Self::from_terms(self.terms().iter().flat_map(|(factors, scale)| {
            others
                .iter()
                .map(|(more, other)| ([&factors[..], more].concat(), scale.saturating_mul(*other)))
        }))
    }
}

/// Rounds down.
impl<T: Into<Dim>> ops::Div<T> for Dim {
    type Output = Self;

    fn div(self, divisor: T) -> Self {
        let divisor = divisor.into();
        let fixed = self
            .fixed()
            .zip(divisor.fixed())
            .and_then(|(a, b)| a.checked_div(b))
            .map(Self::from);
        let exact = fixed.or_else(|| {
            if self == divisor {
                Some(1.into())
            } else {
                self.divide_exactly(&divisor)
            }
        });
        exact.unwrap_or_else(|| Self::from_terms([(vec![Factor::Quotient(self, divisor)], 1)]))
    }
}

impl<'a> iter::Product<&'a Dim> for Dim {
    fn product<I: Iterator<Item = &'a Dim>>(sizes: I) -> Self {
        sizes.fold(1.into(), |product, size| product * size)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (factors, scale)) in self.terms().iter().rev().enumerate() {
            let sign = [["", "-"], [" + ", " - "]][usize::from(index > 0)][usize::from(*scale < 0)];
            let number = (scale.unsigned_abs() != 1 || factors.is_empty())
                .then(|| scale.unsigned_abs().to_string());
            let names = factors.iter().map(|factor| match factor {
                Factor::Name(name) => name.to_string(),
                Factor::Quotient(dividend, divisor) => format!("(({dividend}) / ({divisor}))"),
            });
            write!(
                formatter,
                "{sign}{}",
                number
                    .into_iter()
                    .chain(names)
                    .collect::<Vec<_>>()
                    .join("*")
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
