//! Runs a decoder in a process of its own, with limits on its memory and its time.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use bytes::Bytes;
use rlimit::Resource;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::work::Wanted;

/// The hidden command that runs [`exec`]. Setting limits between `fork` and `exec` instead would
/// copy the proxy's page tables for each file.
pub const COMMAND: &str = "run-limited";

/// The rest of the environment may hold secrets.
const INHERITED: [&str; 6] =
    ["PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "LIBHEIF_PLUGIN_PATH", "TESSDATA_PREFIX"];

const MAX_COMPLAINT_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Program {
    pub name: &'static str,
    /// As Debian and Ubuntu name it.
    pub package: &'static str,
    processor_seconds: u64,
}

pub const FFMPEG: Program = Program { name: "ffmpeg", package: "ffmpeg", processor_seconds: 60 };
pub const HEIF_CONVERT: Program =
    Program { name: "heif-convert", package: "libheif-examples", processor_seconds: 60 };
pub const TESSERACT: Program =
    Program { name: "tesseract", package: "tesseract-ocr", processor_seconds: 600 };

impl Program {
    fn path(self) -> Option<PathBuf> {
        let folders = std::env::var_os("PATH")?;
        std::env::split_paths(&folders).map(|it| it.join(self.name)).find(|it| it.is_file())
    }

    pub fn is_installed(self) -> bool {
        self.path().is_some()
    }

    /// Completes "cannot do this until …".
    pub fn until_installed(self) -> String {
        format!("{} is installed, from the package {}", self.name, self.package)
    }

    /// No file that it writes may be larger than its `memory`, which is in bytes.
    pub fn command(self, memory: u64) -> Result<Command> {
        let missing = || format!("install {} (the package {})", self.name, self.package);
        limited(self.path().with_context(missing)?, memory, self.processor_seconds)
    }
}

/// It runs on one thread, and stops at the first error.
pub fn ffmpeg(memory: u64) -> Result<Command> {
    let mut command = FFMPEG.command(memory)?;
    command.args(["-nostdin", "-v", "error", "-xerror", "-threads", "1", "-filter_threads", "1"]);
    Ok(command)
}

/// Runs modalgate itself.
pub fn own_command(memory: u64, processor_seconds: u64) -> Result<Command> {
    limited(own_binary()?, memory, processor_seconds)
}

fn own_binary() -> Result<PathBuf> {
    // On Linux this path still works after an upgrade has replaced the binary.
    if cfg!(target_os = "linux") {
        return Ok("/proc/self/exe".into());
    }
    std::env::current_exe().context("cannot find modalgate's own binary")
}

fn limited(program: PathBuf, memory: u64, seconds: u64) -> Result<Command> {
    let mut command = Command::new(own_binary()?);
    command.args([COMMAND, &memory.to_string(), &seconds.to_string(), "--"]).arg(program);
    command.env_clear().envs(INHERITED.iter().filter_map(|it| Some((it, std::env::var_os(it)?))));
    // The allocator's usual first gibibyte would count against the limit, though it is not used.
    command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
    Ok(command)
}

/// Becomes the program that `line` starts with.
pub fn exec(memory: u64, seconds: u64, line: &[OsString]) -> Result<Infallible> {
    use Resource as Limit;
    let limits =
        [(Limit::DATA, memory), (Limit::FSIZE, memory), (Limit::CPU, seconds), (Limit::CORE, 0)];
    for (resource, limit) in limits {
        // Where the system refuses a limit, the transcoder's time-out still applies.
        let _ = resource.set(limit, limit);
    }
    // Else a decoder would run on after the proxy, or the document's reader, has been killed.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let (program, arguments) = line.split_first().context("no program is named")?;
    let error = std::process::Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

/// Reading it gives the program's output. Dropping it kills the program.
pub struct Running<'a> {
    child: Child,
    output: ChildStdout,
    complaint: JoinHandle<Vec<u8>>,
    wanted: &'a Wanted,
}

/// How a program ended that did not succeed.
pub struct Failure {
    pub status: ExitStatus,
    /// The start of its standard error.
    pub complaint: String,
}

impl<'a> Running<'a> {
    pub fn start(command: &mut Command, input: Bytes, wanted: &'a Wanted) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().context("cannot start a process")?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, output), mut stderr) = pipes.expect("all three are piped");
        // A program that gives up early closes the pipe, and its exit status says why.
        tokio::spawn(async move { stdin.write_all(&input).await });
        let complaint = tokio::spawn(async move {
            let mut start = Vec::new();
            let _ = (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut start).await;
            let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            start
        });
        Ok(Self { child, output, complaint, wanted })
    }

    /// Waits for the end, and gives the output that has not been read, which is at most `most` bytes.
    pub fn finish(mut self, most: u64) -> Result<Result<Vec<u8>, Failure>> {
        let mut output = Vec::new();
        self.by_ref().take(most.saturating_add(1)).read_to_end(&mut output)?;
        anyhow::ensure!(output.len() as u64 <= most, "a decoder wrote more than {most} bytes");
        let status = self.wanted.wait(self.child.wait())??;
        if status.success() {
            return Ok(Ok(output));
        }
        let complaint = self.wanted.wait(self.complaint)??;
        Ok(Err(Failure { status, complaint: String::from_utf8_lossy(&complaint).trim().into() }))
    }
}

impl Read for Running<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wanted.wait(self.output.read(buffer)).map_err(io::Error::other)?
    }
}

impl Failure {
    /// What a caller is told. The complaint may hold paths and addresses, so it is only logged.
    pub fn cause(&self, program: Program) -> String {
        tracing::debug!(program = program.name, complaint = self.complaint, "a decoder failed");
        match self.status.code() {
            Some(_) => format!("it is damaged, or in a form that {} cannot read", program.name),
            None => format!("{} ran out of memory or time on it, or crashed", program.name),
        }
    }
}
