//! The host's side of `wit/policy.wit`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "policy",
    imports: { default: trappable },
    exports: { default: async },
    additional_derives: [serde::Serialize, serde::Deserialize],
});
