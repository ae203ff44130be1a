//! Activation functions.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    unary("HardSwish", Tensor::hard_swish),
    unary("Mish", |x| x.softplus()?.tanh()?.mul(x)),
    unary("Relu", Tensor::relu),
    unary("Sigmoid", Tensor::sigmoid),
    unary("Softplus", Tensor::softplus),
    unary("Softsign", softsign),
    unary("Tanh", Tensor::tanh),
    binary("PRelu", Tensor::leaky_relu),
    one("Celu", |node| {
        let (x, alpha) = (node.input(0)?, node.float("alpha", 1.0));
        x.relu()?.add(x.div(alpha)?.expm1()?.mul(alpha)?.minimum(0))
    }),
    many("Dropout", dropout).noting("Not in training mode, unless the ratio is zero."),
    one("Elu", |node| node.input(0)?.elu(node.float("alpha", 1.0))),
    one("GeGLU", |node| gelu(node)?.mul(node.input(1)?)),
    one("Gelu", gelu),
    one("HardSigmoid", |node| {
        hard_sigmoid(
            &node.input(0)?,
            node.float("alpha", 0.2),
            node.float("beta", 0.5),
        )
    }),
    one("LeakyRelu", |node| {
        node.input(0)?.leaky_relu(node.float("alpha", 0.01))
    }),
    one("Selu", |node| {
        node.input(0)?
            .elu(node.float("alpha", 1.673_263_2))?
            .mul(node.float("gamma", 1.050_701))
    }),
    one("Shrink", shrink),
    one("SwiGLU", |node| swish(node, 1.0)?.mul(node.input(1)?)),
    one("Swish", |node| swish(node, 1.0)),
    one("ThresholdedRelu", |node| {
        thresholded(&node.input(0)?, node.float("alpha", 1.0))
    }),
];

pub fn softsign(x: &Tensor) -> Result<Tensor> {
    x.div(x.abs()?.add(1))
}

pub fn hard_sigmoid(x: &Tensor, slope: f64, offset: f64) -> Result<Tensor> {
    x.mul(slope)?.add(offset)?.clamp(0, 1)
}

pub fn thresholded(x: &Tensor, threshold: f64) -> Result<Tensor> {
    x.greater(threshold)?.where_(x, 0)
}

pub fn swish(node: &Node, default_alpha: f32) -> Result<Tensor> {
    match (node.input(0)?, node.float("alpha", default_alpha)) {
        (x, 1.0) => x.silu(),
        (x, alpha) => x.mul(alpha)?.sigmoid()?.mul(x),
    }
}

fn gelu(node: &Node) -> Result<Tensor> {
    match node.choice("approximate", &[("none", false), ("tanh", true)])? {
        true => in_full_precision(&node.input(0)?, Tensor::gelu_tanh),
        false => node.input(0)?.gelu(),
    }
}

fn shrink(node: &Node) -> Result<Tensor> {
    let (bias, threshold) = (node.float("bias", 0.0), node.float("lambd", 0.5));
    in_full_precision(&node.input(0)?, |x| {
        x.less(-threshold)?.where_(
            &x.add(bias)?,
            x.greater(threshold)?.where_(&x.sub(bias)?, 0),
        )
    })
}

fn dropout(node: &Node) -> Result<Vec<Tensor>> {
    let input = node.input(0)?;
    if node
        .reals(2)?
        .is_some_and(|is_training| is_training != [0.0])
    {
        require(
            node.reals(1)?.is_some_and(|ratio| ratio == [0.0]),
            "dropout in training mode is random; export the model for inference",
        )?;
    }
    let mask = Tensor::ones(
        if node.opset() < 10 {
            input.dtype()
        } else {
            DType::Bool
        },
        input.shape(),
    )?;
    Ok(vec![input, mask])
}
