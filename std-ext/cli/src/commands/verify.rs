//! `tensorplan verify`.

use crate::arguments::{DeviceArguments, ModelArguments};
use crate::inputs::{Case, InputArguments};
use crate::runner::Runner;
use anyhow::{Result, bail};
use std::io::Write;

use tensorplan::{Array, Device, Precision, Scalar};

/// Compares a device with given outputs, or else with the portable kernels
#[derive(Debug, clap::Args)]
pub struct Verify {
    #[command(flatten)]
    model: ModelArguments,
    /// A file of expected outputs, as for --input
    #[arg(long, value_name = "[NAME=]FILE")]
    expect: Vec<String>,
    /// The relative tolerance [default: 0 for integers, 1e-4 for floats, 1e-2 for narrow ones]
    #[arg(long)]
    rtol: Option<f64>,
    /// The absolute tolerance [default: 0 for integers, 1e-5 for floats, 1e-3 for narrow ones]
    #[arg(long)]
    atol: Option<f64>,
    #[command(flatten)]
    device: DeviceArguments,
    #[command(flatten)]
    inputs: InputArguments,
}

impl Verify {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let case = self.inputs.read_or_invent(&self.model)?;
        let runner = self
            .model
            .blame(Runner::new(&self.model, &case, &self.device))?;
        let portable = || {
            self.model
                .blame(self.model.compile(&case.program, &Device::portable()))
                .map(Runner::Host)
        };
        let outputs = self.model.blame(runner.run(&case))?;
        let expected = if self.expect.is_empty() {
            writeln!(
                out,
                "comparing with the portable kernels, which leaves the importer unchecked; --expect checks it too"
            )?;
            self.model.blame(portable()?.run(&case))?
        } else {
            case.read_expected(&self.expect, &outputs)?
        };

        let mut differences = 0;
        for (index, (output, expected)) in outputs.iter().zip(&expected).enumerate() {
            write!(
                out,
                "output {index} {:?}: ",
                case.program.outputs()[index].name
            )?;
            differences += self.compare(output, expected, out)?;
        }
        if differences > 0 {
            writeln!(out, "{}", first_difference(&case, &runner, &portable()?)?)?;
            bail!(
                "{}: {differences} values are outside the tolerance",
                self.model.path.display()
            );
        }
        Ok(writeln!(out, "all outputs match")?)
    }

    /// Prints the tolerance and the worst error, and counts the values outside the tolerance.
    fn compare(&self, got: &Array, expected: &Array, out: &mut dyn Write) -> Result<usize> {
        let (rtol, atol) = match got.dtype() {
            dtype
                if dtype.is_narrow_float()
                    || dtype.is_float() && self.model.precision != Precision::F32 =>
            {
                (1e-2, 1e-3)
            }
            dtype if dtype.is_float() || dtype.is_complex() => (1e-4, 1e-5),
            _ => (0.0, 0.0),
        };
        let (rtol, atol) = (self.rtol.unwrap_or(rtol), self.atol.unwrap_or(atol));
        let (got, expected) = (
            Vec::from_iter(got.scalars()),
            Vec::from_iter(expected.scalars()),
        );
        let error = |index: usize| distance(got[index], expected[index]);
        let is_outside = |&index: &usize| {
            error(index).is_infinite()
                || error(index) > atol + rtol * distance(expected[index], Scalar::ZERO)
        };
        let outside = (0..got.len()).filter(is_outside).count();
        write!(
            out,
            "{outside} of {} values outside atol {atol} + rtol {rtol}; worst error ",
            got.len()
        )?;
        match (0..got.len())
            .rev()
            .max_by(|&a, &b| error(a).total_cmp(&error(b)))
            .filter(|&worst| error(worst) > 0.0)
        {
            Some(worst) => writeln!(
                out,
                "{} at element {worst}: got {}, expected {}",
                error(worst),
                got[worst].real(),
                expected[worst].real()
            )?,
            None => writeln!(out, "0")?,
        }
        Ok(outside)
    }
}

/// Zero for equal infinities and for two NaNs, and infinite if only one is such.
fn distance(got: Scalar, expected: Scalar) -> f64 {
    let part = |got: f64, expected: f64| match got - expected {
        _ if got == expected || got.is_nan() && expected.is_nan() => 0.0,
        difference if difference.is_finite() => difference,
        _ => f64::INFINITY,
    };
    match (got, expected) {
        (Scalar::Signed(got), Scalar::Signed(expected)) => got.abs_diff(expected) as f64,
        (Scalar::Unsigned(got), Scalar::Unsigned(expected)) => got.abs_diff(expected) as f64,
        _ => part(got.real(), expected.real()).hypot(part(got.imaginary(), expected.imaginary())),
    }
}

fn first_difference(case: &Case, runner: &Runner, portable: &Runner) -> Result<String> {
    let (ours, theirs) = (runner.trace(case)?, portable.trace(case)?);
    Ok(match ours.iter().zip(&theirs).find(|(ours, theirs)| ours.bytes != theirs.bytes) {
        Some((differing, _)) => {
            let name = &runner.report(case)?.steps[differing.step].name;
            format!("the first step that differs from the portable kernels is step {}, {name}", differing.step)
        }
        None => "no step differs from the portable kernels, so look at the inputs, the expected outputs or the importer".to_owned(),
    })
}
