//! The policies that ship inside the binary. `scripts/build-policies` makes these files.

pub const BUNDLED: [(&str, &[u8]); 7] = [
    ("adaptive", include_bytes!("../../../policies/dist/adaptive.wasm")),
    ("capability-only", include_bytes!("../../../policies/dist/capability-only.wasm")),
    ("priority-threshold", include_bytes!("../../../policies/dist/priority-threshold.wasm")),
    ("rate-limit", include_bytes!("../../../policies/dist/rate-limit.wasm")),
    ("redact", include_bytes!("../../../policies/dist/redact.wasm")),
    ("semantic", include_bytes!("../../../policies/dist/semantic.wasm")),
    ("text-bottleneck", include_bytes!("../../../policies/dist/text-bottleneck.wasm")),
];
