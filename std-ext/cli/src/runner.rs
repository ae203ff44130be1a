//! Runs a case on a host device or in QEMU, behind one interface.

use crate::arguments::{DeviceArguments, DeviceName, ModelArguments};
use crate::inputs::Case;
use crate::qemu::Firmware;
use anyhow::Result;
use tensorplan::report::Report;
use tensorplan::{Array, CompiledProgram};

pub enum Runner {
    Host(CompiledProgram),
    Qemu(Box<Firmware>),
}

/// One kernel call of a traced run.
#[derive(Debug)]
pub struct TracedStep {
    /// The index of the step.
    pub step: usize,
    /// Seconds on a host, and instructions in QEMU.
    pub cost: f64,
    /// The bytes of all its outputs.
    pub bytes: Vec<u8>,
}

impl Runner {
    pub fn new(model: &ModelArguments, case: &Case, device: &DeviceArguments) -> Result<Self> {
        Ok(match device.device {
            DeviceName::Host(name) => {
                Self::Host(model.compile(&case.program, &name.open(device.threads)?)?)
            }
            DeviceName::Chip(chip) => {
                model.firmware_options()?;
                Self::Qemu(Firmware::new(&case.program, &case.bindings, chip)?.into())
            }
        })
    }

    pub fn report(&self, case: &Case) -> Result<Report> {
        match self {
            Self::Host(program) => Ok(program.session()?.report(&case.inputs())?),
            Self::Qemu(firmware) => Ok(firmware.report().clone()),
        }
    }

    pub fn run(&self, case: &Case) -> Result<Vec<Array>> {
        match self {
            Self::Host(program) => {
                let names = case.program.inputs().iter().map(|port| port.name.as_str());
                Ok(program.session()?.run(names.zip(&case.inputs))?.into())
            }
            Self::Qemu(firmware) => firmware.run(&case.inputs()),
        }
    }

    pub fn trace(&self, case: &Case) -> Result<Vec<TracedStep>> {
        let (inputs, mut trace) = (case.inputs(), Vec::new());
        let mut session = match self {
            Self::Host(program) => program.session()?,
            Self::Qemu(firmware) => return firmware.trace(&inputs),
        };
        let mut outputs = session.allocate_outputs(&inputs)?;
        session.run_observed(&inputs, &mut outputs, |event| {
            trace.push(TracedStep {
                step: event.step,
                cost: event.duration.as_secs_f64(),
                bytes: event.outputs.concat(),
            });
        })?;
        Ok(trace)
    }
}
