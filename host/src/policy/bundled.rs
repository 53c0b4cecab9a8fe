//! The policies that ship inside the binary. `scripts/build-policies` makes these files.

pub const BUNDLED: [(&str, &[u8]); 3] = [
    ("capability-only", include_bytes!("../../../policies/dist/capability-only.wasm")),
    ("priority-threshold", include_bytes!("../../../policies/dist/priority-threshold.wasm")),
    ("text-bottleneck", include_bytes!("../../../policies/dist/text-bottleneck.wasm")),
];
