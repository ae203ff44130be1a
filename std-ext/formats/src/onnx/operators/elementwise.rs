//! Arithmetic, comparisons, logic and casts.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    unary("Abs", Tensor::abs),
    unary("Acos", Tensor::acos),
    unary("Acosh", Tensor::acosh),
    unary("Asin", Tensor::asin),
    unary("Asinh", Tensor::asinh),
    unary("Atan", Tensor::atan),
    unary("Atanh", Tensor::atanh),
    unary("BitwiseNot", Tensor::not),
    unary("Ceil", Tensor::ceil),
    unary("Cos", Tensor::cos),
    unary("Cosh", Tensor::cosh),
    unary("Erf", Tensor::erf),
    unary("Exp", Tensor::exp),
    unary("Expm1", Tensor::expm1),
    unary("Floor", Tensor::floor),
    unary("IsNaN", Tensor::is_nan),
    unary("Log", Tensor::log),
    unary("Log1p", Tensor::log1p),
    unary("Neg", Tensor::neg),
    unary("Not", Tensor::not),
    unary("Reciprocal", Tensor::recip),
    unary("Round", Tensor::round),
    unary("Sign", Tensor::sign),
    unary("Sin", Tensor::sin),
    unary("Sinh", Tensor::sinh),
    unary("Sqrt", Tensor::sqrt),
    unary("Tan", Tensor::tan),
    binary("Add", Tensor::add),
    binary("And", Tensor::and),
    binary("BitwiseAnd", Tensor::and),
    binary("BitwiseOr", Tensor::or),
    binary("BitwiseXor", Tensor::xor),
    binary("Div", Tensor::div),
    binary("Equal", Tensor::equal),
    binary("Greater", Tensor::greater),
    binary("GreaterOrEqual", Tensor::greater_equal),
    binary("Less", Tensor::less),
    binary("LessOrEqual", Tensor::less_equal),
    binary("Mul", Tensor::mul),
    binary("Or", Tensor::or),
    binary("Pow", power),
    binary("Sub", Tensor::sub),
    binary("Xor", Tensor::xor),
    one("BitShift", shift),
    one("Cast", |node| {
        cast(
            node,
            node.dtype("to")?.ok_or_else(|| missing_attribute("to"))?,
        )
    })
    .noting(SATURATES),
    one("CastLike", |node| cast(node, node.input(1)?.dtype())).noting(SATURATES),
    one("Clip", clip),
    one("IsInf", is_infinite),
    one("Max", |node| combined(node, Tensor::maximum)),
    one("Mean", |node| {
        combined(node, Tensor::add)?.div(node.values.len() as f64)
    }),
    one("Min", |node| combined(node, Tensor::minimum)),
    one("Mod", modulo),
    one("Sum", |node| combined(node, Tensor::add)),
    one("Where", |node| {
        node.input(0)?.where_(&node.input(1)?, node.input(2)?)
    }),
];

pub const SATURATES: &str = "To an 8-bit float only with `saturate`.";

fn combined(node: &Node, combine: fn(&Tensor, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    node.inputs()?
        .into_iter()
        .skip(1)
        .try_fold(node.input(0)?, |so_far, next| combine(&so_far, next))
}

fn power(base: &Tensor, exponent: Tensor) -> Result<Tensor> {
    let known = exponent
        .known_array()
        .filter(|array| array.scalars().len() == 1 && exponent.rank() <= base.rank());
    match known
        .and_then(|array| array.scalars().next())
        .map(Scalar::real)
    {
        Some(2.0) => base.square(),
        Some(3.0) => base.square()?.mul(base),
        _ if exponent.dtype() == base.dtype()
            || base.dtype().is_integer() && exponent.dtype().is_integer() =>
        {
            base.pow(exponent.cast(base.dtype()))
        }
        _ => {
            let wide = if base.dtype().is_float() {
                base.dtype().computed()
            } else {
                DType::F64
            };
            base.cast(wide)?
                .pow(exponent.cast(wide))?
                .cast(base.dtype())
        }
    }
}

fn modulo(node: &Node) -> Result<Tensor> {
    let (dividend, divisor) = (node.input(0)?, node.input(1)?);
    if node.flag("fmod", false) {
        return dividend.rem(divisor);
    }
    let remainder = dividend.modulo(&divisor)?;
    if !dividend.dtype().is_float() {
        return Ok(remainder);
    }
    // A zero takes the sign of the divisor too.
    remainder
        .equal(0)?
        .where_(&divisor.sign()?.mul(0)?, remainder)
}

fn shift(node: &Node) -> Result<Tensor> {
    node.text("direction")
        .ok_or_else(|| missing_attribute("direction"))?;
    match node.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        true => node.input(0)?.shift_left(node.input(1)?),
        false => node.input(0)?.shift_right(node.input(1)?),
    }
}

fn is_infinite(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let input = input.cast(input.dtype().computed())?;
    let side = |name, infinity: f64| input.equal(infinity)?.and(node.flag(name, true));
    side("detect_negative", f64::NEG_INFINITY)?.or(side("detect_positive", f64::INFINITY))
}

fn clip(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    if node.opset() < 11 {
        return input.clamp(node.float("min", f32::MIN), node.float("max", f32::MAX));
    }
    let raised = node
        .scalar(1)?
        .map_or(Ok(input.clone()), |least| input.maximum(least))?;
    node.scalar(2)?
        .map_or(Ok(raised.clone()), |greatest| raised.minimum(greatest))
}

fn cast(node: &Node, dtype: DType) -> Result<Tensor> {
    convert(
        node,
        &node.widened(0)?.ok_or_else(|| missing_input(0))?,
        dtype,
    )
}

/// A cast that follows the node's `saturate`.
pub fn convert(node: &Node, input: &Tensor, dtype: DType) -> Result<Tensor> {
    let greatest = match dtype {
        DType::F8E4M3 => 448,
        DType::F8E5M2 => 57344,
        _ => return input.cast(dtype),
    };
    require(node.flag("saturate", true), "saturate=0 is not supported")?;
    input
        .cast(DType::F32)?
        .clamp(-greatest, greatest)?
        .cast(dtype)
}
