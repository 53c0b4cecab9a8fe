//! The policies that ship inside the binary. `scripts/build-policies` makes these files.

pub const BUNDLED: [(&str, &[u8]); 4] = [
    ("capability-only", include_bytes!("../../../policies/dist/capability-only.wasm")),
    ("priority-threshold", include_bytes!("../../../policies/dist/priority-threshold.wasm")),
    ("redact", include_bytes!("../../../policies/dist/redact.wasm")),
    ("text-bottleneck", include_bytes!("../../../policies/dist/text-bottleneck.wasm")),
];
