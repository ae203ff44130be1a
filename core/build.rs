//! Chooses the inner loops, since stable Rust sets no `target_feature` for Arm's
//! DSP extension, and tells dependents where the crate's sources are.

use std::env;

#[path = "src/chip.rs"]
#[allow(dead_code)]
mod chip;

fn main() {
    let variable = |name| env::var(name).unwrap_or_default();
    let chip = chip::Chip::infer(&variable("TARGET"), &variable("CARGO_ENCODED_RUSTFLAGS"));
    if chip.is_some_and(chip::Chip::has_dsp) {
        println!("cargo::rustc-cfg=arm_dsp");
    }
    println!("cargo::metadata=root={}", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
