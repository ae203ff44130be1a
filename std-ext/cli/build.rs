//! Finds the sources of `tensorplan-core`, which `qemu:` devices build firmware from.

fn main() {
    let root = std::env::var("DEP_TENSORPLAN_CORE_ROOT").expect("tensorplan-core reports its root");
    println!("cargo::rustc-env=TENSORPLAN_CORE_ROOT={root}");
    println!("cargo::rerun-if-changed=harness");
}
