//! `tensorplan run`.

use crate::arguments::{DeviceArguments, ModelArguments};
use crate::inputs::InputArguments;
use crate::runner::Runner;
use crate::{files, numbers};
use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;
use tensorplan::{Array, Dim, Port, npy};

/// The most elements that a summary lists.
const LISTED: usize = 16;

/// Runs a model once, and summarises its outputs
#[derive(Debug, clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    inputs: InputArguments,
    /// A folder for output_0.npy, output_1.npy, and so on
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArguments,
}

impl Run {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let case = self.inputs.read(&self.model)?;
        let outputs = self
            .model
            .blame(Runner::new(&case, &self.device).and_then(|runner| runner.run(&case)))?;
        if let Some(folder) = &self.output_dir {
            let file = |(index, output)| {
                let mut bytes = Vec::new();
                npy::encode(output, &mut bytes)?;
                Ok((folder.join(format!("output_{index}.npy")), bytes))
            };
            files::write_all(
                &outputs
                    .iter()
                    .enumerate()
                    .map(file)
                    .collect::<Result<Vec<_>>>()?,
            )?;
        }
        for (index, (port, output)) in case.program.outputs().iter().zip(&outputs).enumerate() {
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

fn summarise(port: &Port<Dim>, output: &Array, out: &mut dyn Write) -> Result<()> {
    let values = numbers::to_f64(output)?;
    let ellipsis = if values.len() > LISTED { " …" } else { "" };
    let listed: Vec<_> = values
        .iter()
        .take(LISTED)
        .map(|&value| (value as f32).to_string())
        .collect();
    writeln!(out, "  values: {}{ellipsis}", listed.join(" "))?;
    let Some((index, &greatest)) = values
        .iter()
        .enumerate()
        .rev()
        .max_by(|a, b| a.1.total_cmp(b.1))
    else {
        return Ok(());
    };
    let real = port.quantization.map(|q| {
        format!(
            ", which stands for {:.4}",
            f64::from(q.scale) * (greatest - f64::from(q.zero_point))
        )
    });
    writeln!(
        out,
        "  argmax: {index} (value {}{})",
        greatest as f32,
        real.unwrap_or_default()
    )?;
    Ok(())
}
