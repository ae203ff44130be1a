//! A small `f32` program that takes every tile kernel.

use tensorplan::{Array, AttentionOptions, ConvOptions, DType, Program, Tensor};

fn waves(shape: &[usize]) -> Array {
    Array::new(
        &Vec::from_iter((0..shape.iter().product()).map(|index: usize| (index as f32 * 0.7).sin())),
        shape,
    )
    .unwrap()
}

pub fn program() -> Program {
    Program::trace(|program| {
        let image = program.input("image", DType::F32, [1, 2, 8, 8])?;
        let features = image
            .conv(
                &Tensor::constant(waves(&[3, 2, 3, 3])),
                ConvOptions::default(),
            )?
            .gelu()?;
        let tokens = features
            .avg_pool(&[2], ConvOptions::default())?
            .reshape([3, 9])?
            .layer_norm(-1, 1e-5)?;
        let mixed = tokens.attention(
            &tokens,
            &tokens,
            AttentionOptions {
                is_causal: true,
                ..Default::default()
            },
        )?;
        let scores = mixed
            .matmul(&Tensor::constant(waves(&[9, 5])))?
            .tanh()?
            .sum(0)?;
        program.output("best", &scores.take(&scores.top_k(3, 0)?.1, 0)?.exp()?);
        Ok(())
    })
    .unwrap()
}

pub fn inputs() -> Vec<Array> {
    vec![waves(&[1, 2, 8, 8])]
}
