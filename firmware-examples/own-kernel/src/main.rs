//! Runs a model in which one operator is a kernel of our own.
#![no_std]
#![no_main]

use semihosting::process::exit;
use static_cell::ConstStaticCell;
use {cortex_m as _, defmt_semihosting as _};

mod digits {
    tensorplan_core::include_model!("digits");
}

static ARENA: ConstStaticCell<digits::Arena> = ConstStaticCell::new(digits::Arena::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = digits::Model::new(ARENA.take());
    let scores = defmt::unwrap!(model.run_with(|pixels| {
        // An upright stroke down the middle of eight by eight pixels.
        for (index, pixel) in pixels.iter_mut().enumerate() {
            *pixel = if matches!(index % 8, 3 | 4) {
                i8::MAX
            } else {
                i8::MIN
            };
        }
    }));
    defmt::info!(
        "the winner is {}",
        scores.iter().position(|&score| score == i8::MAX)
    );
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("{}", info);
    exit(1)
}
