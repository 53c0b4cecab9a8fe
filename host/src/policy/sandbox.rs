//! The engine that all policies share: it compiles them, and bounds how many run at once.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::{self, Handle};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Enabled, Engine, PoolingAllocationConfig};

use super::bindings::{self, PolicyPre};
use super::guest::Guest;
use super::interface::{Interface, VERSION};
use super::ticker::Ticker;

/// How many policies can be stuck at their own limit of instances before the pool runs dry.
const POLICIES_PER_POOL: u32 = 8;

/// Sized for Python and JavaScript guests, which link many modules.
const MEMORIES_PER_GUEST: u32 = 4;
const TABLES_PER_GUEST: u32 = 16;
const MODULES_PER_GUEST: u32 = 128;
const TABLE_ELEMENTS: usize = 100_000;

pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) ticker: Ticker,
    /// The pool's free instances.
    pub(super) instances: Arc<Semaphore>,
    pub(super) instances_per_policy: u32,
    linker: Linker<Guest>,
    pub(super) slow_lane: Handle,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. Without a usable one, policies compile at each start.
    pub fn new(cache: Option<&Path>) -> Result<Arc<Self>> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let instances_per_policy = (cores as u32).clamp(16, 64);
        let instances = instances_per_policy * POLICIES_PER_POOL;

        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).allocation_strategy(pool(instances));
        config.cache(cache.and_then(open_cache));
        let engine = Engine::new(&config)
            .map_err(anyhow::Error::from)
            .context("cannot reserve address space for policies; raise `ulimit -v` if it is set")?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;

        let slow_lane = runtime::Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(2))
            .thread_name("policy-slow-lane")
            .enable_time()
            .build()?;
        Ok(Arc::new(Self {
            ticker: Ticker::start(&engine)?,
            instances: Semaphore::new(instances as usize).into(),
            instances_per_policy,
            engine,
            linker,
            // A process has one sandbox, and a runtime cannot be dropped from within another.
            slow_lane: Box::leak(Box::new(slow_lane)).handle().clone(),
        }))
    }

    /// Blocks for as long as it takes: tens of milliseconds for Rust, seconds for Python.
    pub(super) fn compile(&self, bytes: &[u8]) -> Result<(PolicyPre<Guest>, Interface)> {
        match bytes {
            [] => bail!("the file is empty"),
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                bail!(
                    "it is a core WebAssembly module, not a component; build it with `modalgate policy build`, or for wasm32-wasip2"
                )
            }
            _ => ensure!(bytes.starts_with(b"\0asm"), "it is not a WebAssembly file"),
        }
        // Threads of its own, so that a small policy never queues behind a large one or a model.
        let threads = rayon::ThreadPoolBuilder::new().build()?;
        let component = threads
            .install(|| Component::new(&self.engine, bytes))
            .map_err(|error| anyhow!("it is truncated or not a valid component: {error:#}"))?;
        let interface = Interface::of(&component)?;
        let linked = self.linker.instantiate_pre(&component).and_then(PolicyPre::new);
        let linked = linked
            .map_err(|error| anyhow!("it does not fit modalgate:policy@{VERSION}: {error:#}"))?;
        Ok((linked, interface))
    }

    /// Runs a guest on the caller's thread, where most finish in microseconds. One that yields
    /// moves to threads of its own, so that a looping policy cannot hold up I/O.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut call = Box::pin(call);
        if let Poll::Ready(result) = futures_util::poll!(&mut call) {
            return result;
        }
        let finished = AbortOnDropHandle::new(self.slow_lane.spawn(call)).await;
        finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

fn pool(instances: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_memories(instances * MEMORIES_PER_GUEST)
        .max_memories_per_component(MEMORIES_PER_GUEST)
        .max_memories_per_module(MEMORIES_PER_GUEST)
        .total_tables(instances * TABLES_PER_GUEST)
        .max_tables_per_component(TABLES_PER_GUEST)
        .max_tables_per_module(TABLES_PER_GUEST)
        .total_core_instances(instances * MODULES_PER_GUEST)
        .max_core_instances_per_component(MODULES_PER_GUEST)
        .table_elements(TABLE_ELEMENTS)
        // Resetting a few dirty pages in place is about twice as fast as returning them.
        .linear_memory_keep_resident(256 * 1024)
        .table_keep_resident(64 * 1024)
        .max_unused_warm_slots(16)
        .pagemap_scan(Enabled::Auto);
    pool
}

fn open_cache(folder: &Path) -> Option<Cache> {
    let mut config = CacheConfig::new();
    config.with_directory(folder);
    let warn = |error: &wasmtime::Error| {
        let error = format!("{error:#}");
        tracing::warn!(error, "compiled policies will not be cached; set policies.cache");
    };
    Cache::new(config).inspect_err(warn).ok()
}
