//! The engines that all policies share, and the bounds on how many run at once.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Strategy};

use super::compiler::{Compiler, Tiers};
use super::guest::{MEMORIES_PER_GUEST, MODULES_PER_GUEST, TABLE_ELEMENTS, TABLES_PER_GUEST};
use super::scheduler::Scheduler;
use super::ticker::Ticker;

/// How many policies can be stuck at their own limit of instances before the pool runs dry.
const POLICIES_PER_POOL: u32 = 8;

/// A component's memory image is a file to the system, and may be this large.
const LARGEST_IMAGE: u64 = 1 << 30;

pub struct Sandbox {
    pub compiler: Arc<Compiler>,
    pub(super) ticker: Ticker,
    pub(super) scheduler: Scheduler,
    pub(super) instances_per_policy: u32,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. Without a usable one, policies compile at each start.
    pub fn new(tiers: Tiers, cache: Option<&Path>) -> Result<Arc<Self>> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let instances_per_policy = (cores as u32).clamp(16, 64);
        let (optimizing, baseline) = engines(instances_per_policy * POLICIES_PER_POOL)?;
        Ok(Arc::new(Self {
            compiler: Compiler::new(&optimizing, baseline.as_ref(), tiers, cache)?,
            ticker: Ticker::start(baseline.iter().chain([&optimizing]))?,
            // Half, so that looping policies leave the other half to traffic.
            scheduler: Scheduler::start(cores.div_ceil(2))?,
            instances_per_policy,
        }))
    }
}

/// Cranelift's, and Winch's where it supports the processor. Winch's code serves briefly, so it has no pool.
fn engines(instances: u32) -> Result<(Engine, Option<Engine>)> {
    let baseline =
        |config: &wasmtime::Config| Engine::new(config.clone().strategy(Strategy::Winch)).ok();
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true);
    if rlimit::Resource::FSIZE.get_soft().is_ok_and(|most| most < LARGEST_IMAGE) {
        config.memory_init_cow(false);
    }
    if let Ok(pooled) = Engine::new(config.clone().allocation_strategy(pool(instances))) {
        return Ok((pooled, baseline(&config)));
    }
    tracing::warn!(
        "policies will run more slowly, since their pool's address space cannot be reserved; \
         lift `ulimit -v` if it is set"
    );
    // Each memory takes only its own size, and its bounds are checked in code.
    config.memory_reservation(0).memory_reservation_for_growth(4 << 20).memory_guard_size(64 << 10);
    Ok((Engine::new(&config)?, baseline(&config)))
}

fn pool(instances: u32) -> PoolingAllocationConfig {
    // An interpreter dirties about a megabyte in each decision. Where the kernel cannot say which
    // pages those are, every instance would have this much copied over it.
    let resident =
        if PoolingAllocationConfig::is_pagemap_scan_available() { 2 << 20 } else { 256 << 10 };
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
        .linear_memory_keep_resident(resident)
        .table_keep_resident(64 * 1024)
        .max_unused_warm_slots(16)
        .pagemap_scan(Enabled::Auto);
    pool
}
