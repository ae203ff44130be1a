//! The command line.

use crate::commands::{Bench, Compile, Inspect, Run, Verify};
use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use tensorplan::cpu::{Cpu, InstructionSet};
use tensorplan::{Bindings, CompiledProgram, Device, Dim, Interface, Options, Precision, Program};
use tensorplan_core::Chip;

/// Checks, fuses and memory-plans a tensor program, and runs it on this machine or
/// on an emulated microcontroller.
#[derive(Debug, Parser)]
#[command(name = "tensorplan", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(Run),
    Bench(Bench),
    Inspect(Inspect),
    Verify(Verify),
    Compile(Compile),
}

impl Cli {
    /// Carries out the command. Results go to `out`, and progress to standard error.
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        match self.command {
            Command::Run(command) => command.execute(out),
            Command::Bench(command) => command.execute(out),
            Command::Inspect(command) => command.execute(out),
            Command::Verify(command) => command.execute(out),
            Command::Compile(command) => command.execute(out),
        }
    }
}

#[derive(Debug, Args)]
pub struct ModelArguments {
    /// A .tflite or .onnx file, or a saved program
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// The size of an open dimension
    #[arg(long = "dim", value_name = "NAME=N", value_parser = parse_dimension)]
    dimensions: Vec<(String, usize)>,
    /// For the factors of f32 products on a host: f32, tf32, f16 or bf16
    #[arg(long, default_value = "f32", value_parser = parse_precision)]
    pub precision: Precision,
}

impl ModelArguments {
    pub fn load(&self) -> Result<(Program, Bindings)> {
        let program = Program::load(&self.path)?;
        let open = open_dimensions(&program);
        for (name, _) in &self.dimensions {
            anyhow::ensure!(
                open.contains(name.as_str()),
                "{}: no input has an open dimension {name:?}; they have {:?}",
                self.path.display(),
                Vec::from_iter(open)
            );
        }
        Ok((program, self.dimensions.iter().cloned().collect()))
    }

    /// The same, where there is no data to take the sizes of open dimensions from.
    pub fn load_sized(&self) -> Result<(Program, Bindings)> {
        let (program, bindings) = self.load()?;
        let bindings = program.function().with_default_sizes(&bindings);
        let unbound = open_dimensions(&program)
            .into_iter()
            .filter(|&name| !bindings.contains_key(name));
        let flags = String::from_iter(unbound.map(|name| format!(" --dim {name}=N")));
        anyhow::ensure!(
            flags.is_empty(),
            "{}: the inputs have open dimensions; pass{flags}",
            self.path.display()
        );
        Ok((program, bindings))
    }

    pub fn compile(&self, program: &Program, device: &Device) -> Result<CompiledProgram> {
        let options = Options {
            precision: self.precision,
            ..Options::new(Interface::Host)
        };
        Ok(program.compile_with(device, options)?)
    }

    /// The options for a chip, where products keep their precision.
    pub fn firmware_options(&self) -> Result<Options> {
        anyhow::ensure!(
            self.precision == Precision::F32,
            "--precision is for hosts; firmware computes in the model's own dtypes"
        );
        Ok(Options::new(Interface::Firmware))
    }

    /// Names the model in an error.
    pub fn blame<T, E: Into<anyhow::Error>>(&self, result: Result<T, E>) -> Result<T> {
        result
            .map_err(Into::into)
            .with_context(|| self.path.display().to_string())
    }
}

fn open_dimensions(program: &Program) -> BTreeSet<&str> {
    let sizes = program
        .inputs()
        .iter()
        .flat_map(|port| &port.tensor_type.shape);
    sizes.filter_map(Dim::name).collect()
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArguments {
    /// cpu, cpu:avx2, cpu:avx512, cpu:baseline, portable or qemu:cortex-m4
    #[arg(long, default_value = "cpu", value_parser = parse_device)]
    pub device: DeviceName,
    /// The threads of the cpu device [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

/// Something to run on, or to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceName {
    Host(HostName),
    Chip(Chip),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostName {
    Cpu(Option<InstructionSet>),
    Portable,
}

impl HostName {
    pub fn open(self, threads: Option<u16>) -> Result<Device> {
        let Self::Cpu(set) = self else {
            return Ok(Device::portable());
        };
        let threads = threads.and_then(|threads| NonZeroUsize::new(threads.into()));
        let cpu = threads
            .map_or_else(Cpu::new, Cpu::with_threads)
            .context("starting threads")?;
        let set = set.unwrap_or_else(InstructionSet::best);
        Ok(cpu
            .with_instruction_set(set)
            .with_context(|| format!("this processor lacks {}; use --device cpu", set.name()))?
            .into())
    }

    fn named(name: &str) -> Option<Self> {
        match name {
            "cpu" => Some(Self::Cpu(None)),
            "portable" => Some(Self::Portable),
            _ => InstructionSet::ALL
                .into_iter()
                .find(|set| name.strip_prefix("cpu:") == Some(set.name()))
                .map(|set| Self::Cpu(Some(set))),
        }
    }
}

fn parse_device(name: &str) -> Result<DeviceName, String> {
    let chip = name
        .strip_prefix("qemu:")
        .and_then(Chip::named)
        .map(DeviceName::Chip);
    chip.or(HostName::named(name).map(DeviceName::Host))
        .ok_or("expected cpu, portable or qemu:cortex-m4".into())
}

pub fn parse_target(name: &str) -> Result<DeviceName, String> {
    HostName::named(name)
        .map(DeviceName::Host)
        .map_or_else(|| parse_chip(name).map(DeviceName::Chip), Ok)
}

pub fn parse_chip(name: &str) -> Result<Chip, String> {
    Chip::named(name)
        .ok_or_else(|| format!("the chips are {}", Chip::ALL.map(Chip::name).join(", ")))
}

fn parse_precision(name: &str) -> Result<Precision, &'static str> {
    match name {
        "f32" => Ok(Precision::F32),
        "tf32" => Ok(Precision::Tf32),
        "f16" => Ok(Precision::F16),
        "bf16" => Ok(Precision::Bf16),
        _ => Err("expected f32, tf32, f16 or bf16"),
    }
}

fn parse_dimension(argument: &str) -> Result<(String, usize), String> {
    let (name, size) = argument.rsplit_once('=').ok_or("expected NAME=N")?;
    Ok((
        name.to_owned(),
        size.parse().map_err(|error| format!("{size:?}: {error}"))?,
    ))
}
