//! An allocator for an instance that lives for one decision. A policy works the same without it.
//!
//! Rust's own starts by growing the memory, which costs the host two system calls that interrupt
//! every core. This one first hands out a region that the instance has from its start.
#![cfg(target_arch = "wasm32")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const REGION: usize = 48 * 1024;

struct Heap {
    region: UnsafeCell<[u8; REGION]>,
    used: Cell<usize>,
}

// SAFETY: an instance has one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap { region: UnsafeCell::new([0; REGION]), used: Cell::new(0) };

// SAFETY: no byte of the region is given out twice, and all else is the system's to give and take.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let region = self.region.get().cast::<u8>();
        let start =
            (region.addr() + self.used.get()).next_multiple_of(layout.align()) - region.addr();
        if start.saturating_add(layout.size()) > REGION {
            // SAFETY: the caller's promises are passed on.
            return unsafe { System.alloc(layout) };
        }
        self.used.set(start + layout.size());
        region.wrapping_add(start)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if pointer.addr().wrapping_sub(self.region.get().addr()) >= REGION {
            // SAFETY: it lies outside the region, so the system gave it.
            unsafe { System.dealloc(pointer, layout) }
        }
    }
}
