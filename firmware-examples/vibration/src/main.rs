//! Finds the strongest tone in a sensor's samples, with the program in `build.rs`.
#![no_std]
#![no_main]

use semihosting::process::exit;
use static_cell::ConstStaticCell;
use {cortex_m as _, defmt_semihosting as _};

mod tone {
    tensorplan_core::include_model!("tone");
}

static ARENA: ConstStaticCell<tone::Arena> = ConstStaticCell::new(tone::Arena::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = tone::Model::new(ARENA.take());
    let bin = defmt::unwrap!(model.run_with(|samples| {
        // Gravity, and a hum of about five cycles.
        for (index, sample) in samples.iter_mut().enumerate() {
            *sample = 9.81 + 0.2 * libm::sinf(index as f32);
        }
    }));
    defmt::info!("the strongest tone is bin {}", bin[0]);
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("{}", info);
    exit(1)
}
