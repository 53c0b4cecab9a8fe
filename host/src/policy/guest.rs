//! A guest's whole world during one call: the input, WASI and its limits.

use std::sync::Arc;

use bytesize::ByteSize;
use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Result, bail};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::call::Journal;
use super::input::PolicyInput;
use super::output::Output;
use crate::config::{PolicyUse, Stage};

/// Sized for Python and JavaScript guests, which link many modules.
pub const MEMORIES_PER_GUEST: u32 = 4;
pub const TABLES_PER_GUEST: u32 = 16;
pub const MODULES_PER_GUEST: u32 = 128;
pub const TABLE_ELEMENTS: usize = 100_000;

/// WASI handles and random bytes live in the host, outside the memory limit.
const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub struct Guest {
    pub input: Arc<PolicyInput>,
    pub stage: Stage,
    pub scope: Arc<str>,
    pub(super) journal: Journal,
    pub output: Output,
    /// Made when the guest first calls WASI, which many never do.
    wasi: Option<Box<WasiCtx>>,
    handles: ResourceTable,
    pub(super) memory_limit: u64,
    /// Summed over the guest's memories; a limit on each would let four pass it four times.
    pub memory_used: u64,
}

impl Guest {
    pub(super) fn new(
        input: Arc<PolicyInput>,
        output: Output,
        journal: Journal,
        at: &PolicyUse,
    ) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        Self {
            input,
            stage: at.stage,
            scope: at.scope.clone(),
            journal,
            output,
            wasi: None,
            handles,
            memory_limit: at.memory,
            memory_used: 0,
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            wasi.stdout(self.output.clone()).stderr(self.output.clone());
            wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            // A policy that runs again after a wait must take the same turns.
            let mut random = StdRng::from_seed(self.journal.lock().seed());
            wasi.insecure_random(StdRng::from_rng(&mut random))
                .insecure_random_seed(rand::RngExt::random(&mut random));
            wasi.secure_random(random);
            wasi.max_random_size(MAX_RANDOM_BYTES).build().into()
        });
        WasiCtxView { ctx: wasi, table: &mut self.handles }
    }
}

impl ResourceLimiter for Guest {
    /// Traps instead of refusing, so that the log names the limit and not the guest's abort.
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory_used = self.memory_used.saturating_add(desired.saturating_sub(current) as u64);
        if self.memory_used > self.memory_limit {
            bail!(
                "it ran out of memory: the limit is {} (policies.memory)",
                ByteSize(self.memory_limit)
            );
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        MODULES_PER_GUEST as usize
    }

    fn tables(&self) -> usize {
        TABLES_PER_GUEST as usize
    }

    fn memories(&self) -> usize {
        MEMORIES_PER_GUEST as usize
    }
}
