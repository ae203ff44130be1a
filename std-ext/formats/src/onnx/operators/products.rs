//! Matrix products and determinants.

use super::prelude::*;
use super::quantized_products;

pub const OPERATORS: &[Operator] = &[
    unary("Det", |input| in_full_precision(input, determinant)),
    one("Gemm", gemm),
    one("GroupedMatMul", grouped),
    one("MatMul", |node| product_of(node, [false, false])),
];

pub fn transposed_if(tensor: &Tensor, is_transposed: bool) -> Result<Tensor> {
    if is_transposed && tensor.rank() > 1 {
        tensor.transpose()
    } else {
        Ok(tensor.clone())
    }
}

pub fn transposes(node: &Node) -> [bool; 2] {
    ["transA", "transB"].map(|name| node.flag(name, false))
}

fn product_of(node: &Node, transposes: [bool; 2]) -> Result<Tensor> {
    match quantized_products::dequantized_matmul(node, transposes)? {
        Some(product) => Ok(product),
        None => transposed_if(&node.input(0)?, transposes[0])?
            .matmul(&transposed_if(&node.input(1)?, transposes[1])?),
    }
}

pub fn gemm(node: &Node) -> Result<Tensor> {
    let (product, beta) = (
        times(
            product_of(node, transposes(node))?,
            node.float("alpha", 1.0),
        )?,
        node.float("beta", 1.0),
    );
    let addend = node
        .optional(2)?
        .filter(|_| beta != 0.0)
        .map(|addend| times(addend, beta)?.broadcast_to(product.shape()));
    plus(product, addend.transpose()?)
}

fn grouped(node: &Node) -> Result<Tensor> {
    let (input, weights, groups) = (
        node.input(0)?,
        transposed_if(&node.input(1)?, node.flag("transB", false))?,
        node.input(2)?,
    );
    sizes::<2>(&input, "the input")?;
    sizes::<3>(&weights, "the weights")?;
    sizes::<2>(&groups, "the group indices")?;
    let products = input
        .unsqueeze(1)?
        .unsqueeze(1)?
        .matmul_wide(&weights.take(&groups, 0)?)?
        .squeeze(2)?;
    plus(
        products,
        node.optional(3)?
            .map(|bias| bias.take(&groups, 0))
            .transpose()?,
    )?
    .cast(input.dtype())
}

/// Gaussian elimination with partial pivoting, a column at a time.
fn determinant(input: &Tensor) -> Result<Tensor> {
    let size = input.size(-1)?;
    if input.size(-2)? != size {
        return Err(input.incompatible("determinant", &[size.clone(), size]));
    }
    let (rows, last) = (input.indices(-2)?, input.rank() - 2);
    let one = Tensor::ones(
        input.dtype(),
        [&input.shape()[..last], &shape![1, 1]].concat(),
    )?;
    let eliminated = Tensor::repeat_stacking(size, &[input.clone(), one], |step, carried| {
        let (matrix, here) = (&carried[0], step.reshape([1])?);
        let pivot_row = rows
            .greater_equal(step)?
            .where_(&matrix.take(&here, -1)?.abs()?, -1)?
            .argmax(Keep(-2))?;
        let order = rows
            .equal(step)?
            .where_(&pivot_row, rows.equal(&pivot_row)?.where_(step, &rows))?;
        let swapped = matrix.gather(&order, -2)?;
        let (row, column) = (swapped.take(&here, -2)?, swapped.take(&here, -1)?);
        let pivot = row.take(&here, -1)?;
        let factors = rows
            .greater(step)?
            .and(pivot.not_equal(0))?
            .where_(&column.div(&pivot)?, 0)?;
        Ok(vec![
            swapped.sub(factors.mul(row))?,
            carried[1].mul(pivot_row.equal(step)?.where_(&pivot, pivot.neg()))?,
        ])
    })?;
    eliminated[1].reshape(&input.shape()[..last])
}
