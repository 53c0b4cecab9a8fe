//! The policies that ship inside the binary. `scripts/build-policies` makes these files.

use sha2::{Digest, Sha256};

pub const BUNDLED: [(&str, &[u8]); 7] = [
    ("adaptive", include_bytes!("../../../policies/dist/adaptive.wasm")),
    ("capability-only", include_bytes!("../../../policies/dist/capability-only.wasm")),
    ("priority-threshold", include_bytes!("../../../policies/dist/priority-threshold.wasm")),
    ("rate-limit", include_bytes!("../../../policies/dist/rate-limit.wasm")),
    ("redact", include_bytes!("../../../policies/dist/redact.wasm")),
    ("semantic", include_bytes!("../../../policies/dist/semantic.wasm")),
    ("text-bottleneck", include_bytes!("../../../policies/dist/text-bottleneck.wasm")),
];

/// What the first release bundled under these names. A configuration may pin one by its digest.
/// With the settings that it took, today's version decides exactly as it did.
const RELEASED: [(&str, &[u8]); 2] = [
    ("capability-only", include_bytes!("../../../policies/dist/released/capability-only.wasm")),
    (
        "priority-threshold",
        include_bytes!("../../../policies/dist/released/priority-threshold.wasm"),
    ),
];

/// The version that the first release bundled under this name, if it differs, with its SHA-256.
pub fn released(name: &str) -> Option<(&'static [u8], String)> {
    let (_, component) = RELEASED.into_iter().find(|(released, _)| *released == name)?;
    Some((component, hex::encode(Sha256::digest(component))))
}
