//! Runs a language's own programs, and says how to install one that is missing.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

/// Something to install, and the commands that do it.
pub struct Tool {
    what: &'static str,
    linux: &'static str,
    macos: &'static str,
}

const RUSTUP: &str = "curl -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-wasip2";

pub const RUST: Tool = Tool { what: "Rust", linux: RUSTUP, macos: RUSTUP };
pub const PYTHON: Tool = Tool {
    what: "Python 3.10 or later, with venv",
    linux: "sudo apt-get install python3 python3-venv",
    macos: "brew install python",
};
pub const NODE: Tool = Tool {
    what: "Node.js with npm",
    linux: "sudo apt-get install nodejs npm",
    macos: "brew install node",
};
pub const GO: Tool = Tool {
    what: "Go 1.25 or later",
    linux: "sudo snap install go --classic",
    macos: "brew install go",
};
pub const CLANG: Tool = Tool {
    what: "clang with WASI's C library",
    linux: "sudo apt-get install clang lld wasi-libc libclang-rt-dev-wasm32",
    macos: "brew install llvm lld wasi-libc wasi-runtimes && export PATH=\"$(brew --prefix llvm)/bin:$PATH\"",
};

impl Tool {
    /// The program talks to the user on standard error, where its standard output goes too.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        self.read(command.stdout(std::io::stderr())).map(drop)
    }

    /// Gives the program's standard output.
    pub fn read(&self, command: &mut Command) -> Result<String> {
        let program = command.get_program().display().to_string();
        let output = match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(self.missing().context(format!("{program} was not found")));
            }
            output => output.with_context(|| format!("cannot run {program}"))?,
        };
        ensure!(output.status.success(), "{program} failed; its own message is above");
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn missing(&self) -> anyhow::Error {
        let command = if cfg!(target_os = "macos") { self.macos } else { self.linux };
        anyhow!("the build needs {}. Install it with:\n\n    {command}\n", self.what)
    }
}
