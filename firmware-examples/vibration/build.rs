//! A program that is written in Rust, and compiled into this firmware.

use std::f32::consts::TAU;
use tensorplan_graph::{DType, FunctionBuilder, Tensor};

const SAMPLES: usize = 32;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let angle = |bin: usize, sample: usize| TAU * (bin * sample) as f32 / SAMPLES as f32;
    let waves: Vec<f32> = (0..SAMPLES / 2)
        .flat_map(|bin| {
            [f32::cos, f32::sin]
                .map(|wave| (0..SAMPLES).map(move |sample| wave(angle(bin, sample))))
        })
        .flatten()
        .collect();
    // A constant lies in flash.
    let waves = Tensor::new(&waves, &[SAMPLES / 2, 2, SAMPLES])?;

    let mut program = FunctionBuilder::default();
    let samples = program.input("samples", DType::F32, [SAMPLES])?;
    let spectrum = waves.matmul(&samples.sub(samples.mean(0))?)?;
    program.output("tone", &spectrum.square()?.sum(1)?.argmax(0)?);

    tensorplan_build::Model::from_function("tone", program.finish()?)
        .max_ram(16 * 1024)
        .generate()?;
    Ok(())
}
