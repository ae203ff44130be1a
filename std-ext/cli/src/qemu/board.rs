//! The emulated boards, and the tools that they need.

use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::process::{Command, Stdio};
use tensorplan_core::Chip;

pub struct Board {
    pub triple: &'static str,
    /// The sizes in `harness/memory.x`, less room for the harness itself.
    pub flash_bytes: usize,
    pub ram_bytes: usize,
    emulator: &'static str,
    machine: &'static str,
}

impl Board {
    /// The board for a chip, if its tools are installed.
    pub fn find(chip: Chip) -> Result<Self> {
        ensure!(
            chip == Chip::CortexM4,
            "there is no emulated board for {}; use qemu:cortex-m4",
            chip.name()
        );
        let board = Self {
            triple: "thumbv7em-none-eabihf",
            flash_bytes: (4 << 20) - (64 << 10),
            ram_bytes: (16 << 20) - (128 << 10),
            emulator: "qemu-system-arm",
            machine: "mps2-an386",
        };
        board.check_tools()?;
        Ok(board)
    }

    fn check_tools(&self) -> Result<()> {
        let Self {
            emulator, triple, ..
        } = self;
        if Command::new(emulator).arg("--version").output().is_err() {
            bail!(
                "{emulator} is not installed; run `sudo apt-get install {emulator}` (on macOS, `brew install qemu`)"
            );
        }
        let folder = Command::new("rustc")
            .args(["--print", "target-libdir", "--target", triple])
            .output();
        let folder = folder
            .context(
                "qemu: devices build firmware, but rustc is not installed; see https://rustup.rs",
            )?
            .stdout;
        let is_installed = Path::new(String::from_utf8_lossy(&folder).trim()).is_dir();
        ensure!(
            is_installed,
            "the Rust target {triple} is not installed; run `rustup target add {triple}`"
        );
        Ok(())
    }

    /// Boots the image `firmware` in `folder`, where it also finds and leaves its files.
    pub fn boot(&self, folder: &Path) -> Result<()> {
        let output = Command::new(self.emulator)
            .args([
                "-machine",
                self.machine,
                "-display",
                "none",
                "-monitor",
                "none",
                "-serial",
                "none",
            ])
            // One instruction a nanosecond, so the board's timer counts instructions.
            .args([
                "-icount",
                "shift=0",
                "-semihosting-config",
                "enable=on,target=native",
                "-kernel",
                "firmware",
            ])
            .current_dir(folder)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("starting {}", self.emulator))?;
        match output.status.code() {
            Some(0) => Ok(()),
            Some(101) => bail!("the firmware panicked"),
            Some(102) => bail!("the firmware took a hard fault"),
            Some(103) => bail!(
                "the firmware could not read or write its files in {}",
                folder.display()
            ),
            _ => bail!(
                "{} failed ({}): {}",
                self.emulator,
                output.status,
                String::from_utf8_lossy(&output.stderr)
            ),
        }
    }
}
