//! Advances the engines' epochs while guests run, and sleeps while none do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, EngineWeak};

const TICK: Duration = Duration::from_millis(1);

/// The pause after a tick that found no guest running. Each tick interrupts a thread that serves traffic.
const IDLE_TICK: Duration = Duration::from_millis(3);

/// Ticking on for a while spares steady traffic a wake-up call for every decision.
const TICKS_PER_WAKE: u32 = 50;

pub struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the epoch advancing until it is dropped.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    pub fn start<'a>(engines: impl Iterator<Item = &'a Engine>) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engines, guests) = (Vec::from_iter(engines.map(Engine::weak)), running.clone());
        let thread = thread::Builder::new().name("policy-ticker".into()).spawn(move || {
            loop {
                if guests.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                for _ in 0..TICKS_PER_WAKE {
                    thread::sleep(if guests.load(Ordering::SeqCst) == 0 {
                        IDLE_TICK
                    } else {
                        TICK
                    });
                    let alive = engines.iter().filter_map(EngineWeak::upgrade);
                    if alive.inspect(Engine::increment_epoch).count() == 0 {
                        return;
                    }
                }
            }
        })?;
        Ok(Self { running, thread: thread.thread().clone() })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.running.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}
