//! A kernel that the build script and the firmware both compile.

use tensorplan_core::kernel::{Custom, CustomKernel, Operands};

/// Gives the greatest input all of the probability.
pub struct Winner;

#[allow(dead_code)]
pub type Kernel = Custom<Winner>;

impl CustomKernel for Winner {
    const NAME: &'static str = "winner";
    const PATH: &'static str = "own_kernel::winner::Kernel";

    fn run(operands: &mut Operands<'_>) -> tensorplan_core::Result<()> {
        let (logits, scores) = (operands.input::<i8>(0)?, operands.output::<i8>(0)?);
        let greatest = logits.iter().max();
        for (score, logit) in scores.iter_mut().zip(logits) {
            *score = if Some(logit) == greatest {
                i8::MAX
            } else {
                i8::MIN
            };
        }
        Ok(())
    }
}
