//! `tensorplan inspect`.

use super::text;
use crate::arguments::{DeviceName, ModelArguments, parse_target};
use anyhow::Result;
use serde::Serialize;
use std::io::Write;
use tensorplan::Port;
use tensorplan::report::Report;

/// Shows a model's inputs, outputs, kernels and memory
#[derive(Debug, clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArguments,
    /// cpu, portable, or a chip such as cortex-m4
    #[arg(long, default_value = "cpu", value_parser = parse_target)]
    target: DeviceName,
    /// List the buffers in the arena too
    #[arg(long)]
    buffers: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Inspection {
    inputs: Vec<PortEntry>,
    outputs: Vec<PortEntry>,
    #[serde(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct PortEntry {
    name: String,
    dtype: &'static str,
    shape: Vec<usize>,
    scale: Option<f32>,
    zero_point: Option<i32>,
}

impl Inspect {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let (program, bindings) = self.model.load_sized()?;
        let report = match self.target {
            DeviceName::Host(name) => {
                let compiled = self.model.compile(&program, &name.open(None)?);
                self.model
                    .blame(compiled.and_then(|compiled| Ok(compiled.report(&bindings)?)))?
            }
            DeviceName::Chip(_) => {
                let options = self.model.firmware_options()?;
                self.model
                    .blame(tensorplan_build::compile_firmware(
                        program.function(),
                        &bindings,
                        options,
                    ))?
                    .report
            }
        };
        // An output's shape may only be known once the model is traced for these sizes.
        let function = self.model.blame(program.function().specialize(&bindings))?;
        let inspection = Inspection {
            inputs: entries(&function.inputs),
            outputs: entries(&function.outputs),
            report,
        };
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&inspection)?)?;
            return Ok(());
        }
        print_ports("input", &inspection.inputs, out)?;
        print_ports("output", &inspection.outputs, out)?;
        print_steps(&inspection.report, out)?;
        if self.buffers {
            print_buffers(&inspection.report, out)?;
        }
        print_totals(&inspection.report, out)
    }
}

fn entries(ports: &[Port]) -> Vec<PortEntry> {
    let entry = |port: &Port| PortEntry {
        name: port.name.clone(),
        dtype: port.tensor_type.dtype.name(),
        shape: port.tensor_type.shape.clone(),
        scale: port.quantization.map(|quantization| quantization.scale),
        zero_point: port
            .quantization
            .map(|quantization| quantization.zero_point),
    };
    ports.iter().map(entry).collect()
}

fn print_ports(role: &str, ports: &[PortEntry], out: &mut dyn Write) -> Result<()> {
    for (
        index,
        PortEntry {
            name,
            dtype,
            shape,
            scale,
            zero_point,
        },
    ) in ports.iter().enumerate()
    {
        let quantization = scale
            .zip(*zero_point)
            .map(|(scale, zero)| format!(", scale {scale}, zero point {zero}"));
        writeln!(
            out,
            "{role} {index} {name:?}: {dtype}{shape:?}{}",
            quantization.unwrap_or_default()
        )?;
    }
    Ok(())
}

fn print_steps(report: &Report, out: &mut dyn Write) -> Result<()> {
    let rows = report.steps.iter().enumerate().map(|(index, step)| {
        let words = [
            index.to_string(),
            text::shortened(&step.name),
            step.kernel.clone().unwrap_or_default(),
            step.operations.join(", "),
            step.outputs.join(", "),
        ];
        let numbers = [
            text::count(step.macs),
            text::count(step.constant_bytes),
            text::count(step.live_bytes),
        ];
        words.into_iter().chain(numbers).collect()
    });
    let header = [
        "step",
        "node",
        "kernel",
        "fused operations",
        "output",
        "MACs",
        "constants",
        "live bytes",
    ];
    Ok(writeln!(out, "\n{}\n", text::table(&header, 5, rows))?)
}

fn print_buffers(report: &Report, out: &mut dyn Write) -> Result<()> {
    let rows = report.buffers.iter().map(|buffer| {
        let steps = format!("{} to {}", buffer.first_step, buffer.last_step);
        vec![
            buffer.reason.clone(),
            steps,
            text::count(buffer.offset),
            text::count(buffer.bytes),
        ]
    });
    Ok(writeln!(
        out,
        "{}\n",
        text::table(&["buffer", "steps", "offset", "bytes"], 1, rows)
    )?)
}

fn print_totals(report: &Report, out: &mut dyn Write) -> Result<()> {
    let [ram, arena, state, stack] = [
        report.ram_bytes,
        report.arena_bytes,
        report.state_bytes,
        report.stack_bytes,
    ]
    .map(text::count);
    let peak = report
        .peak_step
        .map(|step| format!(" (peak at step {step})"))
        .unwrap_or_default();
    let constants = text::count(report.constant_bytes);
    writeln!(out, "MACs   {}", text::count(report.macs))?;
    match report.stack_bytes {
        1.. => {
            writeln!(
                out,
                "RAM    at most {ram} bytes: arena {arena}{peak}, state {state}, stack {stack}"
            )?;
            match report.flash_bytes {
                Some(flash) => writeln!(
                    out,
                    "flash  at most {} bytes, of which {constants} are constants",
                    text::count(flash)
                )?,
                None => writeln!(
                    out,
                    "flash  {constants} bytes of constants; `bench` on a qemu: device measures the code too"
                )?,
            }
        }
        0 => writeln!(
            out,
            "RAM    {ram} bytes a session: arena {arena}{peak}, state {state}; and {constants} of shared constants"
        )?,
    }
    Ok(())
}
