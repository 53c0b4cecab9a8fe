//! From source to component, with each language's own toolchain.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::language::{Language, template_file};
use super::project::Project;
use super::tool::{CLANG, GO, NODE, PYTHON, RUST};
use super::{bindings, quickjs};

pub fn compile(project: &Project) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let build = Build { project, output: scratch.path().join("policy.wasm") };
    match project.language {
        Language::Rust => build.rust(),
        Language::Python => build.python(),
        Language::Javascript | Language::Typescript => build.javascript(),
        Language::Go => build.go(),
        Language::C => build.c(),
    }
}

struct Build<'a> {
    project: &'a Project,
    output: PathBuf,
}

impl Build<'_> {
    /// WASI gives a policy `println!`. The bare target serves where rustup
    /// cannot add it.
    fn rust(&self) -> Result<Vec<u8>> {
        let sysroot = RUST.read(self.command("rustc").args(["--print", "sysroot"]))?;
        let is_installed =
            |target: &&str| Path::new(sysroot.trim()).join("lib/rustlib").join(target).exists();
        let Some(target) =
            ["wasm32-wasip2", "wasm32-unknown-unknown"].into_iter().find(is_installed)
        else {
            bail!(
                "Rust has no WebAssembly target here. Add it with:\n\n    rustup target add wasm32-wasip2\n"
            );
        };
        let arguments =
            ["build", "--release", "--message-format=json-render-diagnostics", "--target", target];
        let messages = RUST.read(self.command("cargo").args(arguments))?;
        let artifact = |line: &str| {
            let files: Vec<String> =
                serde_json::from_value(line.parse::<Value>().ok()?.get("filenames")?.clone())
                    .ok()?;
            files.into_iter().find(|file| file.ends_with(".wasm"))
        };
        let built = messages.lines().rev().find_map(artifact);
        let built = fs::read(built.context(
            r#"cargo built no .wasm file; Cargo.toml needs [lib] crate-type = ["cdylib"]"#,
        )?)?;
        if target == "wasm32-wasip2" { Ok(built) } else { bindings::componentize(&built) }
    }

    fn python(&self) -> Result<Vec<u8>> {
        let environment = self.path(".venv");
        self.install_once("requirements.txt", ".venv", || {
            PYTHON.read(self.command("python3").arg("--version"))?;
            PYTHON
                .run(self.command("python3").args(["-m", "venv", ".venv"]))
                .map_err(|_| PYTHON.missing())?;
            let pip = [
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "-r",
                "requirements.txt",
            ];
            PYTHON.run(self.command(environment.join("bin/python")).args(pip))
        })?;
        let componentize_py = || {
            // Through the interpreter, since a script in .venv stops working once the project moves.
            let mut command = self.command(environment.join("bin/python"));
            command
                .arg(environment.join("bin/componentize-py"))
                .args(["--quiet", "-d", "wit", "-w", "policy"]);
            command.env("VIRTUAL_ENV", &environment);
            command
        };
        // These are for editors and mypy. componentize-py will not write over them.
        self.install_once("wit/policy.wit", "bindings", || {
            let _ = fs::remove_dir_all(self.path("bindings"));
            PYTHON.run(componentize_py().args(["bindings", "bindings"]))
        })?;
        eprintln!("Compiling app.py, with its interpreter");
        PYTHON.run(componentize_py().args(["componentize", "app", "-o"]).arg(&self.output))?;
        Ok(fs::read(&self.output)?)
    }

    fn javascript(&self) -> Result<Vec<u8>> {
        self.install_once("package.json", "node_modules", || {
            NODE.run(self.command("npm").args(quickjs::NPM_INSTALL))
        })?;
        if self.project.language == Language::Typescript {
            // esbuild strips the types without checking them.
            NODE.run(self.command("node").args([
                "node_modules/.bin/tsc",
                "--noEmit",
                "--allowJs",
            ]))?;
        }
        let bundle = quickjs::bundle(self.project)?;
        let mut command = self.command("node");
        command.args(["node_modules/.bin/componentize-qjs", "--sync"]).args(bundle);
        NODE.read(command.arg("-o").arg(&self.output))?;
        Ok(fs::read(&self.output)?)
    }

    fn go(&self) -> Result<Vec<u8>> {
        let arguments = [
            "build",
            "-mod=mod",
            "-trimpath",
            "-buildvcs=false",
            "-buildmode=c-shared",
            "-ldflags=-checklinkname=0",
            "-o",
        ];
        let target = [("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWORK", "off")];
        GO.run(self.command("go").envs(target).args(arguments).arg(&self.output))?;
        let mut module = fs::read(&self.output)?;
        bindings::embed_world(self.project, &mut module)?;
        bindings::componentize(&module)
    }

    /// Editors read `compile_flags.txt` too.
    fn c(&self) -> Result<Vec<u8>> {
        let compiler = || {
            let sdk =
                std::env::var_os("WASI_SDK_PATH").map(|sdk| Path::new(&sdk).join("bin/clang"));
            let mut command = self.command(sdk.unwrap_or("clang".into()));
            command.arg("--target=wasm32-wasi");
            command
        };
        let clang = || {
            let mut command = compiler();
            command.args(["-mexec-model=reactor", "-Wl,--strip-debug", "-o"]).arg(&self.output);
            command
        };
        // Most systems' clang lacks the linker or the library, and says so obscurely.
        let links = clang().args(["-include", "string.h", "-x", "c", "/dev/null"]).output();
        if !links.is_ok_and(|it| it.status.success()) {
            return Err(CLANG.missing());
        }
        // On its own, so that the project's flags and warnings do not apply to it.
        let seed = ["seed.c", "seed.o"].map(|name| self.output.with_file_name(name));
        fs::write(&seed[0], template_file!("c/seed.c"))?;
        CLANG.run(compiler().args(["-O2", "-c"]).arg(&seed[0]).arg("-o").arg(&seed[1]))?;
        let sources = self
            .project
            .sources()
            .into_keys()
            .filter(|path| path.extension() == Some("c".as_ref()));
        let sources = sources.filter_map(|path| {
            Some(Path::new(".").join(path.strip_prefix(&self.project.folder).ok()?))
        });
        CLANG.run(
            clang()
                .arg("@compile_flags.txt")
                .args(sources)
                .args(["bindings/policy.c", "bindings/policy_component_type.o"])
                .arg("-Wl,--wrap=rand,--wrap=srand,--wrap=random,--wrap=srandom")
                .arg(&seed[1]),
        )?;
        bindings::componentize(&fs::read(&self.output)?)
    }

    /// Runs `install` unless `folder` was last filled from the same `manifest`.
    fn install_once(
        &self,
        manifest: &str,
        folder: &str,
        install: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let wanted =
            fs::read(self.path(manifest)).with_context(|| format!("cannot read {manifest}"))?;
        let stamp = format!("{folder}/.modalgate-installed");
        if fs::read(self.path(&stamp)).is_ok_and(|installed| installed == wanted) {
            return Ok(());
        }
        eprintln!("Setting up {folder} from {manifest}");
        install().and_then(|()| self.project.write(&stamp, wanted))
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project.folder);
        command
    }

    fn path(&self, path: &str) -> PathBuf {
        self.project.folder.join(path)
    }
}
