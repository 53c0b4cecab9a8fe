//! The engine that all policies share: it compiles them, and bounds how many run at once.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Enabled, Engine, PoolingAllocationConfig};

use super::bindings::{self, PolicyPre};
use super::guest::{
    Guest, MEMORIES_PER_GUEST, MODULES_PER_GUEST, TABLE_ELEMENTS, TABLES_PER_GUEST,
};
use super::interface::{Interface, VERSION};
use super::scheduler::Scheduler;
use super::ticker::Ticker;

/// How many policies can be stuck at their own limit of instances before the pool runs dry.
const POLICIES_PER_POOL: u32 = 8;

/// A component's memory image is a file to the system, and may be this large.
const LARGEST_IMAGE: u64 = 1 << 30;

pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) ticker: Ticker,
    pub(super) scheduler: Scheduler,
    pub(super) instances_per_policy: u32,
    linker: Linker<Guest>,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. Without a usable one, policies compile at each start.
    pub fn new(cache: Option<&Path>) -> Result<Arc<Self>> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let instances_per_policy = (cores as u32).clamp(16, 64);
        let engine = engine(cache, instances_per_policy * POLICIES_PER_POOL)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Arc::new(Self {
            ticker: Ticker::start(&engine)?,
            // Half, so that looping policies leave the other half to traffic.
            scheduler: Scheduler::start(cores.div_ceil(2))?,
            instances_per_policy,
            engine,
            linker,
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
}

fn engine(cache: Option<&Path>, instances: u32) -> Result<Engine> {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).cache(cache.and_then(open_cache));
    if rlimit::Resource::FSIZE.get_soft().is_ok_and(|most| most < LARGEST_IMAGE) {
        config.memory_init_cow(false);
    }
    if let Ok(pooled) = Engine::new(config.clone().allocation_strategy(pool(instances))) {
        return Ok(pooled);
    }
    tracing::warn!(
        "policies will run more slowly, since their pool's address space cannot be reserved; \
         lift `ulimit -v` if it is set"
    );
    // Each memory takes only its own size, and its bounds are checked in code.
    config.memory_reservation(0).memory_reservation_for_growth(4 << 20).memory_guard_size(64 << 10);
    Ok(Engine::new(&config)?)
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
