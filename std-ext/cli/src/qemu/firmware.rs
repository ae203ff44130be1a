//! One model as firmware: runs, traces and measurements.

use super::board::Board;
use super::project;
use crate::runner::TracedStep;
use anyhow::{Context, Result, bail, ensure};
use object::elf::{SHF_ALLOC, SHF_WRITE, SHT_NOBITS};
use object::read::elf::{ElfFile32, SectionHeader};
use object::{LittleEndian, Object, ObjectSection};
use serde::Serialize;
use std::fs;
use tempfile::TempDir;
use tensorplan::report::Report;
use tensorplan::{Array, Bindings, Function, Interface, Options, Program};
use tensorplan_compiler::{Compiled, emit};
use tensorplan_core::Chip;
use tensorplan_core::kernel::Mcu;

/// A model, compiled for an emulated chip.
pub struct Firmware {
    board: Board,
    compiled: Compiled,
    module: String,
}

/// What one inference takes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measures {
    /// The instructions, to within one tick of the board's timer.
    pub instructions: u64,
    /// The arena with inputs and outputs, other statics, and the peak stack.
    pub ram_bytes: u64,
    /// The peak stack, by painting.
    pub stack_bytes: u64,
    /// The linked image with its weights, less an empty one.
    pub flash_bytes: u64,
}

/// What a boot left behind.
struct Booted {
    folder: TempDir,
    outputs: Vec<Array>,
    instructions_per_tick: u64,
    ticks: u64,
    stack_bytes: u64,
}

impl Firmware {
    /// Compiles `program` as `compile --emit rust` would.
    pub fn new(program: &Program, bindings: &Bindings, chip: Chip) -> Result<Self> {
        Self::from_function(&program.function().specialize(bindings)?, chip)
    }

    /// The same, once every size is fixed.
    pub fn from_function(function: &Function, chip: Chip) -> Result<Self> {
        let board = Board::find(chip)?;
        let options = Options {
            max_ram: Some(board.ram_bytes),
            ..Options::new(Interface::Firmware)
        };
        let compiled = tensorplan_compiler::compile(function, &Mcu, options)?;
        let (needed, limit) = (compiled.report.constant_bytes, board.flash_bytes);
        ensure!(
            needed <= limit,
            "the model has {needed} bytes of constants, but the emulated board has room for {limit}"
        );
        Ok(Self {
            module: emit::rust_module(&compiled)?,
            board,
            compiled,
        })
    }

    /// The plan, described.
    pub fn report(&self) -> &Report {
        &self.compiled.report
    }

    /// The linked image that [`Self::run`] boots, as an ELF file.
    pub fn image(&self) -> Result<Vec<u8>> {
        let [image] = project::build(&self.board, &self.module, ["measured"])?;
        Ok(image)
    }

    /// The outputs for inputs in the model's order.
    pub fn run(&self, inputs: &[&Array]) -> Result<Vec<Array>> {
        Ok(self.boot(&self.image()?, inputs)?.outputs)
    }

    /// The outputs, and the cost of the inference.
    pub fn measure(&self, inputs: &[&Array]) -> Result<(Vec<Array>, Measures)> {
        let [image, empty] = project::build(&self.board, &self.module, ["measured", "empty"])?;
        let Booted {
            outputs,
            instructions_per_tick,
            ticks,
            stack_bytes,
            ..
        } = self.boot(&image, inputs)?;
        let ([flash, statics], [empty_flash, empty_statics]) =
            (section_sizes(&image)?, section_sizes(&empty)?);
        let measures = Measures {
            instructions: ticks * instructions_per_tick,
            ram_bytes: statics.saturating_sub(empty_statics) + stack_bytes,
            stack_bytes,
            flash_bytes: flash.saturating_sub(empty_flash),
        };
        Ok((outputs, measures))
    }

    /// The instructions and the results of each kernel call.
    pub fn trace(&self, inputs: &[&Array]) -> Result<Vec<TracedStep>> {
        let [image] = project::build(&self.board, &self.module, ["traced"])?;
        let booted = self.boot(&image, inputs)?;
        let (file, mut trace) = (fs::read(booted.folder.path().join("trace"))?, Vec::new());
        let mut rest = &file[..];
        while !rest.is_empty() {
            let [step, ticks, length] = take_numbers(&mut rest)?;
            let cost = (ticks * booted.instructions_per_tick) as f64;
            trace.push(TracedStep {
                step: step as usize,
                cost,
                bytes: take(&mut rest, length as usize)?.to_vec(),
            });
        }
        Ok(trace)
    }

    fn boot(&self, image: &[u8], inputs: &[&Array]) -> Result<Booted> {
        let ports = &self.compiled.inputs;
        let fit = inputs.len() == ports.len()
            && inputs
                .iter()
                .zip(ports)
                .all(|(input, port)| input.has_type(&port.tensor_type));
        ensure!(
            fit,
            "the inputs are not those that the firmware was compiled for"
        );
        let folder = tempfile::tempdir().context("making a temporary folder")?;
        let file = |name| folder.path().join(name);
        fs::write(file("firmware"), image)?;
        fs::write(
            file("inputs"),
            inputs
                .iter()
                .map(|input| input.bytes())
                .collect::<Vec<_>>()
                .concat(),
        )?;
        self.board.boot(folder.path())?;

        let [known_instructions, known_ticks, ticks, stack_bytes] =
            take_numbers(&mut &fs::read(file("measures"))?[..])?;
        ensure!(known_ticks > 0, "the emulated timer does not run");
        let results = fs::read(file("outputs"))?;
        let mut rest = &results[..];
        let [failed_step] = take_numbers(&mut rest)?;
        if let Some(step) = self.report().steps.get(failed_step as usize) {
            bail!(
                "the run failed at step {failed_step}, {}; --device portable will say why",
                step.name
            );
        }
        let output = |port: &tensorplan::Port| {
            let mut array = Array::zeros(port.tensor_type.dtype, &port.tensor_type.shape)?;
            let bytes = take(&mut rest, array.bytes().len())?;
            array.bytes_mut().copy_from_slice(bytes);
            Ok(array)
        };
        let outputs = self
            .compiled
            .outputs
            .iter()
            .map(output)
            .collect::<Result<_>>()?;
        let instructions_per_tick = (known_instructions + known_ticks / 2) / known_ticks;
        Ok(Booted {
            folder,
            outputs,
            instructions_per_tick,
            ticks,
            stack_bytes,
        })
    }
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    bytes
        .split_off(..length)
        .context("the firmware's report is cut short")
}

fn take_numbers<const N: usize>(bytes: &mut &[u8]) -> Result<[u64; N]> {
    let words = take(bytes, 4 * N)?.as_chunks().0;
    Ok(std::array::from_fn(|index| {
        u32::from_le_bytes(words[index]).into()
    }))
}

/// The bytes that an image takes in flash, and in RAM.
fn section_sizes(image: &[u8]) -> Result<[u64; 2]> {
    let (elf, mut sizes) = (ElfFile32::<LittleEndian>::parse(image)?, [0, 0]);
    for section in elf.sections() {
        let header = section.elf_section_header();
        let flags = header.sh_flags(LittleEndian);
        if flags.contains(SHF_ALLOC) {
            sizes[0] += if header.sh_type(LittleEndian) == SHT_NOBITS {
                0
            } else {
                section.size()
            };
            sizes[1] += if flags.contains(SHF_WRITE) {
                section.size()
            } else {
                0
            };
        }
    }
    Ok(sizes)
}
