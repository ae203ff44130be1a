//! One run of the model, with each step's index, ticks, length and outputs written to `trace`.
#![no_std]
#![no_main]

use tensorplan_core::{Result, plan::Model};

fn run(model: &mut Model<'_>) -> Result<()> {
    let (mut run, mut trace) = (model.start()?, harness::Sink::create(c"trace"));
    while let Some(mut job) = run.next_job()? {
        let (step, mut result) = (job.step().unwrap_or_default(), Ok(()));
        let ticks = harness::ticks(|| result = job.run());
        result?;
        let length: usize = run.outputs_of(step).map(<[u8]>::len).sum();
        trace.numbers(&[step as u32, ticks, length as u32]);
        run.outputs_of(step).for_each(|output| trace.bytes(output));
    }
    Ok(())
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = harness::model!();
    harness::measure(&mut || ());
    harness::load(model.untyped());
    let failed_step = run(model.untyped())
        .err()
        .map(|error| error.step.unwrap_or(0));
    harness::unload(model.untyped(), failed_step)
}
