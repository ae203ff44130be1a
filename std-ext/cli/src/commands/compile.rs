//! `tensorplan compile`.

use super::text;
use crate::arguments::{ModelArguments, parse_chip};
use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;
use tensorplan::Options;
use tensorplan::formats::write_all;
use tensorplan_compiler::emit;
use tensorplan_core::Chip;

/// Compiles a model for firmware
#[derive(Debug, clap::Args)]
pub struct Compile {
    #[command(flatten)]
    model: ModelArguments,
    /// The chip, such as cortex-m4
    #[arg(long, value_parser = parse_chip)]
    target: Chip,
    /// What to write
    #[arg(long)]
    emit: Emit,
    /// Where to write it
    #[arg(long, value_name = "PATH")]
    output: PathBuf,
    /// Fail if the arena, the state and the stack need more than this
    #[arg(long, value_name = "BYTES")]
    max_ram: Option<usize>,
    /// Keep the inputs intact through a run, at some cost in RAM
    #[arg(long)]
    preserve_inputs: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Emit {
    /// A module that needs only tensorplan-core
    Rust,
}

impl Compile {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let (program, bindings) = self.model.load_sized()?;
        let options = Options {
            max_ram: self.max_ram,
            preserve_inputs: self.preserve_inputs,
            ..self.model.firmware_options()?
        };
        let compiled = self.model.blame(tensorplan_build::compile_firmware(
            program.function(),
            &bindings,
            options,
        ))?;
        let contents = match self.emit {
            Emit::Rust => self.model.blame(emit::rust_module(&compiled))?,
        };
        write_all(&[(self.output.clone(), contents.into_bytes())])?;
        let [ram, constants] =
            [compiled.report.ram_bytes, compiled.report.constant_bytes].map(text::count);
        writeln!(
            out,
            "wrote {} for {}: {ram} bytes of RAM, {constants} of constants",
            self.output.display(),
            self.target.name()
        )?;
        Ok(())
    }
}
