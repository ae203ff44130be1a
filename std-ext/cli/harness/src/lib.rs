//! What the harness's images share: the board's timer, stack painting, and files on the host.
//!
//! The host writes `inputs`, and reads `outputs`, `measures` and `trace`. Numbers are
//! little-endian `u32`.
#![no_std]

use core::arch::asm;
use core::ffi::CStr;
use semihosting::fs::File;
use semihosting::io::{Read, Write};
use semihosting::process::exit;
use tensorplan_core::plan::Model;

/// The registers of the board's first timer, which counts down.
const TIMER_CONTROL: *mut u32 = 0x4000_0000 as _;
const TIMER_VALUE: *mut u32 = 0x4000_0004 as _;

const PAINT: u32 = 0xC5C5_C5C5;
const PAINTED_WORDS: usize = 16 * 1024;

/// The instructions of the loop that the timer is calibrated against.
const CALIBRATION_INSTRUCTIONS: u32 = 2_000_000;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(101)
}

#[cortex_m_rt::exception]
unsafe fn HardFault(_: &cortex_m_rt::ExceptionFrame) -> ! {
    exit(102)
}

/// A file on the host, to write.
pub struct Sink(File);

impl Sink {
    pub fn create(name: &CStr) -> Self {
        Self(File::create(name).unwrap_or_else(|_| exit(103)))
    }

    #[inline(never)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap_or_else(|_| exit(103));
    }

    pub fn numbers(&mut self, numbers: &[u32]) {
        numbers
            .iter()
            .for_each(|number| self.bytes(&number.to_le_bytes()));
    }
}

/// Fills `bytes` from the host's file of inputs.
#[inline(never)]
pub fn read_inputs(file: &mut Option<File>, bytes: &mut [u8]) {
    let file = file.get_or_insert_with(|| File::open(c"inputs").unwrap_or_else(|_| exit(103)));
    file.read_exact(bytes).unwrap_or_else(|_| exit(103));
}

/// Fills a model's inputs from the host.
pub fn load(model: &mut Model<'_>) {
    let mut file = None;
    (0..model.program().inputs.len())
        .for_each(|input| read_inputs(&mut file, model.input_bytes(input)));
}

/// Hands a model's outputs to the host, or else the step that failed.
pub fn unload(model: &Model<'_>, failed_step: Option<u32>) -> ! {
    let mut outputs = Sink::create(c"outputs");
    outputs.numbers(&[failed_step.unwrap_or(u32::MAX)]);
    (0..model.program().outputs.len()).for_each(|output| outputs.bytes(model.output_bytes(output)));
    exit(0)
}

/// The timer's ticks during `work`.
#[inline(always)]
pub fn ticks(work: impl FnOnce()) -> u32 {
    // SAFETY: these are the timer's registers, and nothing else uses it.
    unsafe {
        TIMER_CONTROL.write_volatile(0);
        TIMER_VALUE.write_volatile(u32::MAX);
        TIMER_CONTROL.write_volatile(1);
        work();
        !TIMER_VALUE.read_volatile()
    }
}

/// Runs `work`, and writes the calibration, its ticks and its stack depth to `measures`.
#[inline(never)]
pub fn measure(work: &mut dyn FnMut()) {
    // SAFETY: a loop of two instructions, on one register.
    let calibration = ticks(|| unsafe {
        asm!("2: subs {0}, #1", "bne 2b", inout(reg) CALIBRATION_INSTRUCTIONS / 2 => _)
    });
    // SAFETY: the words below the stack pointer are free, since no interrupt is enabled.
    let (ticks, untouched) = unsafe {
        let top: *mut u32;
        asm!("mov {}, sp", out(reg) top);
        let bottom = top.sub(PAINTED_WORDS);
        for word in 0..PAINTED_WORDS {
            bottom.add(word).write_volatile(PAINT);
        }
        let ticks = ticks(core::hint::black_box(work));
        let mut untouched = 0;
        while untouched < PAINTED_WORDS && bottom.add(untouched).read_volatile() == PAINT {
            untouched += 1;
        }
        (ticks, untouched)
    };
    let stack_bytes = 4 * (PAINTED_WORDS - untouched) as u32;
    Sink::create(c"measures").numbers(&[CALIBRATION_INSTRUCTIONS, calibration, ticks, stack_bytes]);
}

/// Includes the generated module, and makes its model on an arena that is not clean.
#[macro_export]
macro_rules! model {
    () => {{
        mod generated {
            include!("../../model.rs");
        }
        static mut ARENA: generated::Arena = generated::Arena::new();
        let arena = &raw mut ARENA;
        // SAFETY: an arena is plain bytes, and `main` expands this once.
        generated::Model::new(unsafe {
            arena.write_bytes(0xA5, 1);
            &mut *arena
        })
    }};
}
