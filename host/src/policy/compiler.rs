//! Turns components into machine code, in two tiers.
//!
//! Cranelift's code is the faster, but a component that holds an interpreter takes it many seconds.
//! Winch, the baseline compiler, takes a fraction of that, so its code serves meanwhile.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use arc_swap::ArcSwap;
use rayon::{ThreadBuilder, ThreadPoolBuilder};
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, Linker};

use super::bindings;
use super::code_cache::CodeCache;
use super::guest::Guest;
use super::interface::{Interface, VERSION};
use super::linked::Linked;

/// Cranelift takes about a second for each megabyte, so a smaller component needs no baseline code.
const LARGE_BYTES: usize = 4 << 20;

/// A version's best code so far.
pub type Code = ArcSwap<Linked>;

/// What a large component is compiled to, if the cache lacks its optimised code.
#[derive(Clone, Copy, PartialEq)]
pub enum Tiers {
    /// For a command that ends soon.
    Baseline,
    /// For a measurement.
    Optimized,
    /// For a host: baseline code at once, and optimised code when that is ready.
    Both,
}

pub struct Compiler {
    optimizing: Linker<Guest>,
    /// None where Winch does not support the processor.
    baseline: Option<Linker<Guest>>,
    tiers: Tiers,
    cache: Option<CodeCache>,
    /// By SHA-256, what is loaded or being compiled.
    in_use: Mutex<Vec<(String, Weak<dyn Send + Sync>)>>,
    /// Held while a component is optimised in the background, since each takes much memory.
    optimizing_turn: Mutex<()>,
}

impl Compiler {
    /// Without a usable `cache`, policies compile at each start.
    pub fn new(
        optimizing: &Engine,
        baseline: Option<&Engine>,
        tiers: Tiers,
        cache: Option<&Path>,
    ) -> Result<Arc<Self>> {
        let warn = |error: &std::io::Error| {
            tracing::warn!(%error, "compiled policies will not be cached; set policies.cache");
        };
        Ok(Arc::new(Self {
            optimizing: linker(optimizing)?,
            baseline: baseline.filter(|_| tiers != Tiers::Optimized).map(linker).transpose()?,
            tiers,
            cache: cache.and_then(|folder| CodeCache::open(folder).inspect_err(warn).ok()),
            in_use: Mutex::default(),
            optimizing_turn: Mutex::default(),
        }))
    }

    /// Blocks for as long as it takes: tens of milliseconds for Rust, seconds for Python.
    pub fn compile(
        self: &Arc<Self>,
        label: &str,
        sha256: &str,
        bytes: &[u8],
    ) -> Result<(Arc<Code>, Interface)> {
        check_header(bytes)?;
        // Its code is in the cache before it is loaded.
        let compiling = Arc::new(());
        self.keep_while(sha256, &compiling);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let cached = self.cache.as_ref().and_then(|it| it.get(self.optimizing.engine(), sha256));
        // Winch lacks some of WebAssembly's later features, so its refusal is not the last word.
        let baseline =
            self.baseline.as_ref().filter(|_| cached.is_none() && bytes.len() > LARGE_BYTES);
        let baseline = baseline.and_then(|linker| {
            let component = on_threads(cores, || self.load(linker, sha256, bytes));
            let refused = |error: &_| tracing::debug!(policy = label, ?error, "no baseline code");
            Some((linker, component.inspect_err(refused).ok()?))
        });
        let is_provisional = baseline.is_some() && self.tiers == Tiers::Both;
        let (linker, component) = match (baseline, cached) {
            (Some(baseline), _) => baseline,
            (None, Some(cached)) => (&self.optimizing, cached),
            (None, None) => {
                let component = on_threads(cores, || self.load(&self.optimizing, sha256, bytes));
                let invalid =
                    |error| anyhow!("it is truncated or not a valid component: {error:#}");
                (&self.optimizing, component.map_err(invalid)?)
            }
        };
        let interface = Interface::of(&component)?;
        let code = Arc::new(Code::from_pointee(link(linker, &component)?));
        self.keep_while(sha256, &code);
        if is_provisional {
            self.optimize_later(label.into(), sha256.into(), bytes.into(), Arc::downgrade(&code));
        }
        Ok((code, interface))
    }

    /// Keeps a component's cached code for as long as the `user` lives.
    fn keep_while(&self, sha256: &str, user: &Arc<impl Send + Sync + 'static>) {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|(_, user)| user.strong_count() > 0);
        in_use.push((sha256.into(), Arc::downgrade(user) as _));
    }

    /// Deletes the cached code of all components but those that are in use and those in `kept`.
    pub fn free_code(&self, mut kept: BTreeSet<String>) {
        // The lock is held to the end, so that no compilation starts meanwhile.
        let in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(in_use.iter().filter(|(_, it)| it.strong_count() > 0).map(|it| it.0.clone()));
        self.cache.iter().for_each(|cache| cache.retain(|sha256| kept.contains(sha256)));
    }

    /// From the cache if it is there, and else into it. A host caches only what will go on serving.
    fn load(&self, linker: &Linker<Guest>, sha256: &str, bytes: &[u8]) -> Result<Component> {
        let lasts = self.tiers == Tiers::Baseline || std::ptr::eq(linker, &self.optimizing);
        let cache = self.cache.as_ref().filter(|_| lasts);
        if let Some(cached) = cache.and_then(|cache| cache.get(linker.engine(), sha256)) {
            return Ok(cached);
        }
        let component = Component::new(linker.engine(), bytes)?;
        if let Some(Err(error)) = cache.map(|cache| cache.put(sha256, &component)) {
            tracing::warn!(error = format!("{error:#}"), "a compiled policy was not cached");
        }
        Ok(component)
    }

    fn optimize_later(
        self: &Arc<Self>,
        policy: String,
        sha256: String,
        bytes: Vec<u8>,
        code: Weak<Code>,
    ) {
        let compiler = self.clone();
        let optimize = move || {
            let half = std::thread::available_parallelism()?.get().div_ceil(2);
            let component =
                on_threads(half, || compiler.load(&compiler.optimizing, &sha256, &bytes))?;
            // Or the first decision would wait for it.
            component.initialize_copy_on_write_image()?;
            link(&compiler.optimizing, &component)
        };
        let compiler = self.clone();
        std::thread::spawn(move || {
            // On Linux this is for the thread, and those that it starts. Elsewhere it is for the process.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(19);
            let _turn = compiler.optimizing_turn.lock();
            if code.strong_count() == 0 {
                return;
            }
            let started = Instant::now();
            match (optimize(), code.upgrade()) {
                (Ok(optimized), Some(code)) => {
                    code.store(optimized.into());
                    tracing::info!(
                        policy,
                        seconds = started.elapsed().as_secs(),
                        "policy optimised"
                    );
                }
                (Err(error), Some(_)) => {
                    tracing::warn!(
                        policy,
                        error = format!("{error:#}"),
                        "the policy stays unoptimised"
                    );
                }
                (_, None) => {}
            }
        });
    }
}

/// A compilation has threads of its own, so that a small policy never queues behind a large one or a model.
fn on_threads(
    count: usize,
    compile: impl FnOnce() -> Result<Component> + Send,
) -> Result<Component> {
    let threads = ThreadPoolBuilder::new().num_threads(count);
    let component = threads.build_scoped(ThreadBuilder::run, |threads| threads.install(compile))?;
    // It has used many times the memory that its code takes, and the allocator would hold on to that.
    mimalloc::collect(true);
    component
}

fn check_header(bytes: &[u8]) -> Result<()> {
    match bytes {
        [] => bail!("the file is empty"),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => bail!(
            "it is a core WebAssembly module, not a component; build it with `modalgate policy build`, or for wasm32-wasip2"
        ),
        _ => ensure!(bytes.starts_with(b"\0asm"), "it is not a WebAssembly file"),
    }
    Ok(())
}

fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    bindings::Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

fn link(linker: &Linker<Guest>, component: &Component) -> Result<Linked> {
    let version = Interface::of(component)?.version;
    let linked = linker.instantiate_pre(component).and_then(|it| Linked::new(it, &version));
    linked.map_err(|error| anyhow!("it does not fit modalgate:policy@{VERSION}: {error:#}"))
}
