//! Reads a handwritten digit on a Cortex-M4, with no heap.
#![no_std]
#![no_main]

use defmt_semihosting as _;
use semihosting::process::exit;
use static_cell::ConstStaticCell;

// For its critical section, which the logger needs.
use cortex_m as _;

mod digits {
    tensorplan_core::include_model!("digits");
}

static ARENA: ConstStaticCell<digits::Arena> = ConstStaticCell::new(digits::Arena::new());

/// What a sensor might deliver: ink from 0 to 255.
const PICTURE: [[u8; 8]; 8] = [
    [0, 0, 80, 255, 191, 32, 0, 0],
    [0, 0, 64, 175, 255, 159, 0, 0],
    [0, 0, 0, 0, 223, 175, 0, 0],
    [0, 0, 32, 64, 223, 223, 32, 0],
    [0, 0, 207, 255, 255, 159, 64, 0],
    [0, 0, 48, 159, 223, 0, 0, 0],
    [0, 0, 0, 239, 80, 0, 0, 0],
    [0, 0, 96, 175, 0, 0, 0, 0],
];

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = digits::Model::new(ARENA.take());
    defmt::info!("the model takes {} bytes of RAM", digits::RAM_BYTES);

    // The input has the scale 1/255 and the zero point -128; `tensorplan inspect` says so.
    let scores = defmt::unwrap!(model.run_with(|input| {
        for (element, &ink) in input.iter_mut().zip(PICTURE.as_flattened()) {
            *element = i8::MIN.wrapping_add_unsigned(ink);
        }
    }));

    let digit = (0..scores.len()).max_by_key(|&digit| scores[digit]);
    defmt::info!("scores: {}", scores);
    defmt::info!("the digit is {}", defmt::unwrap!(digit));
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("{}", info);
    exit(1)
}
