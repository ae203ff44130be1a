//! Prints tensorplan's times beside its peers', as Markdown. `docs/benchmarks.md` has the method.
//!
//!     RAYON_NUM_THREADS=2 cargo run --release -- [products] [fused] [calls] [graphs]

mod fused;
mod graphs;
mod machine;
mod products;
mod timing;

use anyhow::Result;
use tensorplan::cpu::Cpu;
use timing::Bench;

fn main() -> Result<()> {
    let threads = rayon::current_num_threads();
    let mut bench = Bench::new(Cpu::with_threads(threads.try_into()?)?.into(), threads)?;
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let tables = [
        ("products", products::table as fn(&mut Bench) -> _),
        ("fused", fused::table),
        ("calls", fused::calls),
        ("graphs", graphs::table),
    ];
    for (name, table) in tables {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("\n{name}, threads: {threads}\n");
            table(&mut bench)?;
        }
    }
    Ok(())
}
