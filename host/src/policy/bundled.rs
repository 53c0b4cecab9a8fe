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

/// The SHA-256 with which each of the others was first released. Stored phases are named after it.
const FIRST_SHA256: [(&str, &str); 4] = [
    ("adaptive", "0b234b67b44deec90fab0df8f0373c78c9725b3e43693cefd0eab01db1dde60a"),
    ("rate-limit", "497fa266a0981db381f7a557bce9cce2c20f3bf4688c9577545f9cd8e7a2b463"),
    ("redact", "e69b56c7ddc068ec263cfc529484b6f49586c2909d9a21519390ac2f01b9fdaf"),
    ("semantic", "96a6bc37eee4a6b60381f4232967beece7918502f0d1c5b4789ba46f7f460ac3"),
];

pub fn first_sha256(name: &str) -> Option<String> {
    let listed = FIRST_SHA256.into_iter().find(|(bundled, _)| *bundled == name);
    listed.map(|(_, sha256)| sha256.into()).or_else(|| Some(released(name)?.1))
}

/// The version that the first release bundled under this name, if it differs, with its SHA-256.
pub fn released(name: &str) -> Option<(&'static [u8], String)> {
    let (_, component) = RELEASED.into_iter().find(|(released, _)| *released == name)?;
    Some((component, hex::encode(Sha256::digest(component))))
}
