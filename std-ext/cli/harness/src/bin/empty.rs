//! The harness with no model, whose sizes are taken off those of `measured`.
#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    harness::read_inputs(&mut None, core::hint::black_box(&mut []));
    harness::measure(&mut || ());
    semihosting::process::exit(0)
}
