//! The policies that ship inside the binary. `scripts/build-policies` makes these files.

pub struct Bundled {
    pub name: &'static str,
    pub component: &'static [u8],
    /// Stands for it in the names of stored phases, where another policy has its digest. It never changes,
    /// or an upgrade of the proxy would undo the promotions and rollbacks of running experiments.
    pub id: &'static str,
}

macro_rules! bundled {
    ($($name:literal: $id:literal,)+) => {
        [$(Bundled {
            name: $name,
            component: include_bytes!(concat!("../../../policies/dist/", $name, ".wasm")),
            id: $id,
        }),+]
    };
}

pub static BUNDLED: [Bundled; 7] = bundled! {
    "adaptive": "0b234b67b44deec90fab0df8f0373c78c9725b3e43693cefd0eab01db1dde60a",
    "capability-only": "e429426b79c541475c8e02fddee9156259da2b7b3ff6b5aa10f45ed026882272",
    "priority-threshold": "20290dc95c18970a20ea1e232262b4eb10bf277df8a66cc4dfbd9ea4f08cf40a",
    "rate-limit": "497fa266a0981db381f7a557bce9cce2c20f3bf4688c9577545f9cd8e7a2b463",
    "redact": "e69b56c7ddc068ec263cfc529484b6f49586c2909d9a21519390ac2f01b9fdaf",
    "semantic": "96a6bc37eee4a6b60381f4232967beece7918502f0d1c5b4789ba46f7f460ac3",
    "text-bottleneck": "c6df20f766a7f26383874c38a4da5c53adc34cfa44c8f8e36d96422123a58c8f",
};
