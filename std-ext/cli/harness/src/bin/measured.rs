//! One run of the model, as a user's firmware would do it, timed and with the stack painted.
#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = harness::model!();
    let (model, mut failed_step) = (model.untyped(), None);
    harness::load(model);
    harness::measure(&mut || failed_step = model.run().err().map(|error| error.step.unwrap_or(0)));
    harness::unload(model, failed_step)
}
