//! `tensorplan run`.

use crate::arguments::{DeviceArguments, ModelArguments};
use crate::inputs::InputArguments;
use crate::runner::Runner;
use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;
use tensorplan::formats::write_all;
use tensorplan::{Array, Complex, Dim, Port, Scalar, npy};
use tensorplan_core::plan::Quantization;

/// The most elements that a summary lists.
const LISTED: usize = 16;

/// Runs a model once, and summarises its outputs
#[derive(Debug, clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelArguments,
    /// A folder for output_0.npy, output_1.npy, and so on
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Show and write quantised outputs as the f32 numbers that they stand for
    #[arg(long, alias = "dequantise")]
    dequantize: bool,
    #[command(flatten)]
    device: DeviceArguments,
    #[command(flatten)]
    inputs: InputArguments,
}

impl Run {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let case = self.inputs.read(&self.model)?;
        let mut outputs = self.model.blame(
            Runner::new(&self.model, &case, &self.device).and_then(|runner| runner.run(&case)),
        )?;
        let mut ports = case.program.outputs().to_vec();
        for (port, output) in ports.iter_mut().zip(&mut outputs) {
            if let Some(quantization) = port.quantization.take_if(|_| self.dequantize) {
                let values = Vec::from_iter(
                    output
                        .scalars()
                        .map(|level| dequantize(level, quantization)),
                );
                *output = Array::new(&values, output.shape())?;
            }
        }
        if let Some(folder) = &self.output_dir {
            let file = |(index, output)| {
                let mut bytes = Vec::new();
                npy::encode(output, &mut bytes)?;
                Ok((folder.join(format!("output_{index}.npy")), bytes))
            };
            write_all(
                &outputs
                    .iter()
                    .enumerate()
                    .map(file)
                    .collect::<Result<Vec<_>>>()?,
            )?;
        }
        for (index, (port, output)) in ports.iter().zip(&outputs).enumerate() {
            writeln!(
                out,
                "output {index} {:?}: {}",
                port.name,
                output.tensor_type()
            )?;
            summarise(port, output, out)?;
        }
        Ok(())
    }
}

fn dequantize(level: Scalar, Quantization { scale, zero_point }: Quantization) -> f32 {
    (f64::from(scale) * (level.real() - f64::from(zero_point))) as f32
}

fn summarise(port: &Port<Dim>, output: &Array, out: &mut dyn Write) -> Result<()> {
    let text = |value: Scalar| match value {
        Scalar::Signed(value) => value.to_string(),
        Scalar::Unsigned(value) => value.to_string(),
        Scalar::Real(value) => (value as f32).to_string(),
        Scalar::Complex(real, imaginary) => Complex::new(real as f32, imaginary as f32).to_string(),
    };
    let listed: Vec<_> = output.scalars().take(LISTED).map(text).collect();
    writeln!(
        out,
        "  values: {}{}",
        listed.join(" "),
        if output.scalars().len() > LISTED {
            " …"
        } else {
            ""
        }
    )?;
    let greatest = output
        .scalars()
        .enumerate()
        .min_by(|a, b| b.1.real().total_cmp(&a.1.real()));
    let Some((index, greatest)) = greatest.filter(|_| !output.dtype().is_complex()) else {
        return Ok(());
    };
    let real = port.quantization.map(|quantization| {
        format!(
            ", which stands for {:.4}",
            dequantize(greatest, quantization)
        )
    });
    writeln!(
        out,
        "  argmax: {index} (value {}{})",
        text(greatest),
        real.unwrap_or_default()
    )?;
    Ok(())
}
