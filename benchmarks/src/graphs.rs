//! How building, compiling and dropping a program grow with its size.

use crate::timing::{Bench, time};
use anyhow::Result;
use tensorplan::{DType, Program, Tensor};

type Step = fn(Tensor, &Tensor) -> tensorplan::graph::Result<Tensor>;

/// Each step adds four nodes.
const KINDS: [(&str, Step); 2] = [
    ("one kernel", |y, x| y.mul(x)?.add(x)?.tanh()?.neg()),
    ("a kernel for four nodes", |y, x| {
        y.matmul(x)?.add(&y)?.tanh()?.transpose()
    }),
];

pub fn table(bench: &mut Bench) -> Result<()> {
    println!("| Graph | 10,000 nodes, ms | 100,000 nodes, ms | Ratio |\n|---|---|---|---|");
    for (name, step) in KINDS {
        let compile = |nodes: usize| {
            let program = Program::trace(|program| {
                let x = program.input("x", DType::F32, [8, 8])?;
                program.output(
                    "y",
                    &(0..nodes / 4).try_fold(x.clone(), |y, _| step(y, &x))?,
                );
                Ok(())
            });
            program?.compile(&bench.device)
        };
        let [small, large] = [10_000, 100_000].map(|nodes| 1e3 * time(|| compile(nodes).unwrap()));
        println!(
            "| {name} | {small:.1} | {large:.1} | {:.1} |",
            large / small
        );
    }
    Ok(())
}
