//! Operators that regroup bits.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("BitCast", reinterpret).noting("Between integers, or of constants."),
    one("Pack", pack).noting(CODES),
    one("Unpack", unpack).noting(CODES),
];

const CODES: &str = "For groups of at most 63 bits.";

fn reinterpret(node: &Node) -> Result<Tensor> {
    let (input, dtype) = (
        node.input(0)?,
        node.dtype("to")?.ok_or_else(|| missing_attribute("to"))?,
    );
    require(
        input.dtype().size() == dtype.size(),
        "the two types differ in width",
    )?;
    if let Some(known) = input.known_array() {
        return tensorplan_graph::Array::from_bytes(dtype, known.shape(), known.bytes())
            .map(Tensor::constant);
    }
    require(
        dtype == input.dtype() || dtype.is_integer() && !input.dtype().is_float(),
        "reading the bits of floats is not supported",
    )?;
    input.cast(dtype)
}

/// `count` digits in base `radix` make one code of `width` bits.
struct Grouping {
    radix: u64,
    count: usize,
    width: usize,
}

impl Grouping {
    fn of(node: &Node) -> Result<Self> {
        let (radix, count) = match node.integer("bits") {
            Some(bits @ 1..=8) => (1 << bits, 1),
            Some(_) => return refuse("bits must be from 1 to 8"),
            None => (
                node.count("radix", None)? as u64,
                node.count("group_size", Some(1))?,
            ),
        };
        match radix
            .checked_pow(count as u32)
            .filter(|&codes| (2..=256).contains(&radix) && codes <= 1 << 63)
        {
            Some(codes) => Ok(Self {
                radix,
                count,
                width: (codes - 1).ilog2() as usize + 1,
            }),
            None => refuse("the radix must be from 2 to 256, and a group must fit 63 bits"),
        }
    }
}

fn powers(radix: u64, count: usize) -> Result<Tensor> {
    Tensor::new(
        &Vec::from_iter((0..count as u32).map(|place| radix.pow(place))),
        &[count],
    )
}

/// The `count` lowest digits of each number along the last axis, lowest first.
fn digits(numbers: &Tensor, radix: u64, count: usize) -> Result<Tensor> {
    numbers
        .cast(DType::U64)?
        .unsqueeze(-1)?
        .div(powers(radix, count))?
        .rem(radix)?
        .flatten_from(-2)
}

/// The reverse. The last number's missing digits are zeros.
fn numbers(digits: &Tensor, radix: u64, count: usize) -> Result<Tensor> {
    let length = digits.size(-1)?.require_fixed("packing")?;
    let whole = digits.cast(DType::U64)?.pad(
        &[[0, length.next_multiple_of(count) - length]],
        PadMode::Constant(0.into()),
    )?;
    whole
        .reshape(
            [
                &digits.shape()[..digits.rank() - 1],
                &shape![length.div_ceil(count), count],
            ]
            .concat(),
        )?
        .mul(powers(radix, count))?
        .sum(-1)
}

fn pack(node: &Node) -> Result<Tensor> {
    let (
        Grouping {
            radix,
            count,
            width,
        },
        axis,
    ) = (Grouping::of(node)?, node.axis(-1));
    let dtype = node.dtype("output_type")?.unwrap_or(DType::U8);
    require(
        matches!(dtype, DType::U8 | DType::U32),
        "the words must be u8 or u32",
    )?;
    let codes = numbers(&node.input(0)?.move_axis(axis, -1)?, radix, count)?;
    numbers(&digits(&codes, 2, width)?, 2, 8 * dtype.size())?
        .cast(dtype)?
        .move_axis(-1, axis)
}

fn unpack(node: &Node) -> Result<Tensor> {
    let (
        Grouping {
            radix,
            count,
            width,
        },
        words,
        axis,
    ) = (Grouping::of(node)?, node.input(0)?, node.axis(-1));
    require(
        matches!(words.dtype(), DType::U8 | DType::U32),
        "the words must be u8 or u32",
    )?;
    let codes = numbers(
        &digits(&words.move_axis(axis, -1)?, 2, 8 * words.dtype().size())?,
        2,
        width,
    )?;
    digits(&codes, radix, count)?
        .strided_slice(-1, 0, node.size(1)?, 1)?
        .cast(DType::U8)?
        .move_axis(-1, axis)
}
