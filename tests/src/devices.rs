//! Every way that a program can run on this machine.

use fastrand::Rng;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use tensorplan::core::kernel::{KernelEntry, Mcu, Portable, Target};
use tensorplan::core::plan::{Job, Run};
use tensorplan::cpu::{Cpu, InstructionSet};
use tensorplan::{Array, Device, Interface, Options, Program};

/// One single-threaded target for each instruction set that this processor has.
pub fn cpus() -> impl Iterator<Item = (&'static str, Cpu)> {
    let cpu = |set: InstructionSet| {
        Some((
            set.name(),
            Cpu::single_threaded().with_instruction_set(set)?,
        ))
    };
    InstructionSet::ALL.into_iter().filter_map(cpu)
}

pub fn threaded(threads: usize) -> Cpu {
    Cpu::with_threads(NonZeroUsize::new(threads).unwrap()).unwrap()
}

/// Each target as it is and with its steps cut into pieces, and a team of threads.
pub fn all() -> Vec<Device> {
    fn both(name: &str, target: impl Target + Clone + Send + Sync + 'static) -> [Device; 2] {
        let pieces = InPieces(target.clone(), Rng::with_seed(0).into());
        [
            Device::new(name, target),
            Device::new(&format!("{name} in pieces"), pieces),
        ]
    }
    let mut devices = [both("portable", Portable), both("mcu", Mcu)].concat();
    devices.extend(cpus().flat_map(|(name, cpu)| both(name, cpu)));
    devices.push(Device::new("three threads", threaded(3)));
    devices
}

/// Runs each step as a few random ranges, in random order.
struct InPieces<T>(T, Mutex<Rng>);

impl<T: Target> Target for InPieces<T> {
    fn kernels(&self) -> &[KernelEntry] {
        self.0.kernels()
    }

    fn alignment(&self) -> usize {
        self.0.alignment()
    }

    fn drive(&self, job: &mut Job<'_>) -> tensorplan::core::Result<()> {
        let mut random = self.1.lock().unwrap();
        let mut cuts = [0, job.extent(), 0, 0, 0];
        cuts[2..].fill_with(|| random.usize(..=job.extent()));
        cuts.sort_unstable();
        let mut ranges: Vec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
        random.shuffle(&mut ranges);
        ranges
            .into_iter()
            .try_for_each(|range| job.run_range(range))
    }

    fn finish(&self, run: &mut Run<'_>) -> tensorplan::core::Result<()> {
        while let Some(mut job) = run.next_job()? {
            self.drive(&mut job)?;
        }
        Ok(())
    }
}

/// The outputs of a fresh session, written over dirty buffers.
pub fn run(program: &Program, device: &Device, inputs: &[Array]) -> tensorplan::Result<Vec<Array>> {
    run_with(program, device, Options::new(Interface::Host), inputs)
}

pub fn run_with(
    program: &Program,
    device: &Device,
    options: Options,
    inputs: &[Array],
) -> tensorplan::Result<Vec<Array>> {
    let (mut session, inputs) = (
        program.compile_with(device, options)?.session()?,
        Vec::from_iter(inputs),
    );
    let mut outputs = session.allocate_outputs(&inputs)?;
    // The first run leaves the arena dirty too.
    for _ in 0..2 {
        outputs
            .iter_mut()
            .for_each(|output| output.bytes_mut().fill(0xFF));
        session.reset();
        session.run_into(&inputs, &mut outputs)?;
    }
    Ok(outputs.into())
}
