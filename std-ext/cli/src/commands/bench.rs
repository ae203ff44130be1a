//! `tensorplan bench`.

use super::text;
use crate::arguments::{DeviceArguments, ModelArguments};
use crate::inputs::{Case, InputArguments};
use crate::qemu::Measures;
use crate::runner::Runner;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};
use tensorplan::CompiledProgram;

const WARM_UP: Duration = Duration::from_millis(100);
const TIMED: Duration = Duration::from_millis(500);
const FEWEST_RUNS: usize = 5;

/// Measures one run: time on a host, and instructions and sizes in QEMU
#[derive(Debug, clap::Args)]
pub struct Bench {
    #[command(flatten)]
    model: ModelArguments,
    /// Break the run down by step
    #[arg(long)]
    profile: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArguments,
    #[command(flatten)]
    inputs: InputArguments,
}

#[derive(Serialize)]
struct Figures {
    #[serde(flatten)]
    totals: Totals,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<StepFigures>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Totals {
    Host {
        median_seconds: f64,
        prepare_seconds: f64,
        runs: usize,
    },
    Qemu(Measures),
}

#[derive(Serialize)]
struct StepFigures {
    step: usize,
    name: String,
    kernel: String,
    macs: u64,
    #[serde(flatten)]
    cost: Cost,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cost {
    Seconds(f64),
    Instructions(u64),
}

impl Bench {
    pub fn execute(self, out: &mut dyn Write) -> Result<()> {
        let case = self.inputs.read_or_invent(&self.model)?;
        let figures = self.model.blame(self.measure(&case))?;
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&figures)?)?;
        } else {
            print(&figures, out)?;
        }
        Ok(())
    }

    fn measure(&self, case: &Case) -> Result<Figures> {
        let start = Instant::now();

        let runner = Runner::new(&self.model, case, &self.device)?;
        let (totals, costs): (_, Vec<_>) = match &runner {
            Runner::Host(program) => {
                let totals = time(program, case, start)?;
                (
                    totals,
                    if self.profile {
                        time_steps(program, case)?
                    } else {
                        Vec::new()
                    },
                )
            }
            Runner::Qemu(firmware) => {
                let mut instructions = BTreeMap::<usize, u64>::new();
                for traced in if self.profile {
                    runner.trace(case)?
                } else {
                    Vec::new()
                } {
                    *instructions.entry(traced.step).or_default() += traced.cost as u64;
                }
                let costs = instructions
                    .into_iter()
                    .map(|(step, count)| (step, Cost::Instructions(count)));
                (
                    Totals::Qemu(firmware.measure(&case.inputs())?.1),
                    costs.collect(),
                )
            }
        };
        let steps = if self.profile {
            runner.report(case)?.steps
        } else {
            Vec::new()
        };
        let figures = |(step, cost): (usize, Cost)| {
            let entry = &steps[step];
            StepFigures {
                step,
                name: entry.name.clone(),
                kernel: entry.kernel.clone().unwrap_or_default(),
                macs: entry.macs,
                cost,
            }
        };
        Ok(Figures {
            totals,
            steps: costs.into_iter().map(figures).collect(),
        })
    }
}

fn repeat<T>(duration: Duration, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut results) = (Instant::now(), Vec::new());
    while results.len() < FEWEST_RUNS || start.elapsed() < duration {
        results.push(run()?);
    }
    Ok(results)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Compiling began at `start`, and preparing ends when a session is ready for its first run.
fn time(program: &CompiledProgram, case: &Case, start: Instant) -> Result<Totals> {
    let (inputs, mut session) = (case.inputs(), program.session()?);
    let mut outputs = session.allocate_outputs(&inputs)?;
    let prepare_seconds = (case.loading + start.elapsed()).as_secs_f64();
    let mut run = || {
        let start = Instant::now();
        session.run_into(&inputs, &mut outputs)?;
        Ok(start.elapsed().as_secs_f64())
    };
    repeat(WARM_UP, &mut run)?;
    let times = repeat(TIMED, &mut run)?;
    Ok(Totals::Host {
        runs: times.len(),
        median_seconds: median(times),
        prepare_seconds,
    })
}

fn time_steps(program: &CompiledProgram, case: &Case) -> Result<Vec<(usize, Cost)>> {
    let (inputs, mut session) = (case.inputs(), program.session()?);
    let mut outputs = session.allocate_outputs(&inputs)?;
    let mut times = BTreeMap::<usize, Vec<f64>>::new();
    repeat(TIMED, || {
        let mut totals = BTreeMap::<usize, f64>::new();
        session.run_observed(&inputs, &mut outputs, |event| {
            *totals.entry(event.step).or_default() += event.duration.as_secs_f64()
        })?;
        totals
            .into_iter()
            .for_each(|(step, total)| times.entry(step).or_default().push(total));
        Ok(())
    })?;
    Ok(times
        .into_iter()
        .map(|(step, times)| (step, Cost::Seconds(median(times))))
        .collect())
}

fn print(figures: &Figures, out: &mut dyn Write) -> Result<()> {
    let rows = figures.steps.iter().map(|figures| {
        let macs = figures.macs as f64;
        let (cost, rate) = match figures.cost {
            Cost::Seconds(seconds) => (
                text::seconds(seconds),
                format!("{:.0} GMAC/s", macs / seconds / 1e9),
            ),
            Cost::Instructions(count) => (
                text::count(count),
                format!("{:.2} per MAC", count as f64 / macs),
            ),
        };
        let rate = if figures.macs > 0 {
            rate
        } else {
            String::new()
        };
        vec![
            figures.step.to_string(),
            text::shortened(&figures.name),
            figures.kernel.clone(),
            text::count(figures.macs),
            cost,
            rate,
        ]
    });
    if !figures.steps.is_empty() {
        writeln!(
            out,
            "{}\n",
            text::table(&["step", "node", "kernel", "MACs", "cost", "rate"], 3, rows)
        )?;
    }
    match figures.totals {
        Totals::Host {
            median_seconds,
            prepare_seconds,
            runs,
        } => {
            writeln!(
                out,
                "median   {} over {} runs",
                text::seconds(median_seconds),
                text::count(runs)
            )?;
            writeln!(out, "prepare  {}", text::seconds(prepare_seconds))?;
        }
        Totals::Qemu(Measures {
            instructions,
            ram_bytes,
            stack_bytes,
            flash_bytes,
        }) => {
            writeln!(out, "instructions  {}", text::count(instructions))?;
            writeln!(
                out,
                "RAM           {} bytes, of which {} are stack",
                text::count(ram_bytes),
                text::count(stack_bytes)
            )?;
            writeln!(out, "flash         {} bytes", text::count(flash_bytes))?;
        }
    }
    Ok(())
}
