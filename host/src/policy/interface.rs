//! Which version of the interface a component was built for, and what it imports.

use anyhow::{Result, bail, ensure};
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

pub const WIT: &str = include_str!("../../../wit/policy.wit");
pub const VERSION: &str = "1.3.0";

pub(super) const ROUTER: &str = "modalgate:policy/router@";

pub struct Interface {
    pub version: String,
    /// Each imported interface that has functions, with their names.
    pub imports: Vec<(String, Vec<String>)>,
    /// All of them, as a registry lists them.
    pub import_names: Vec<String>,
    pub export_names: Vec<String>,
}

/// How the names of the interfaces start in which no function waits.
const NEVER_WAITING: [&str; 3] = ["modalgate:policy/", "wasi:random/", "wasi:clocks/wall-clock@"];

impl Interface {
    /// Whether it imports anything that might wait, such as a stream or a timer.
    pub(super) fn may_wait(&self) -> bool {
        !self.import_names.iter().all(|name| NEVER_WAITING.iter().any(|it| name.starts_with(it)))
    }

    pub(super) fn of(component: &Component) -> Result<Self> {
        let (engine, shape) = (component.engine(), component.component_type());
        let exports: Vec<&str> = shape.exports(engine).map(|(name, _)| name).collect();
        let Some(version) = exports.iter().find_map(|name| name.strip_prefix(ROUTER)) else {
            let found = if exports.is_empty() { "no exports".into() } else { exports.join(", ") };
            bail!(
                "it does not implement modalgate:policy: expected the export {ROUTER}{VERSION}, found {found}"
            );
        };
        ensure!(
            is_supported(version),
            "it is built for another interface: expected modalgate:policy 1.0.0 to {VERSION}, found {version}; \
             upgrade modalgate, or build against the WIT that `modalgate policy new` writes"
        );
        let imports = shape.imports(engine).filter_map(|(name, import)| {
            let ComponentItem::ComponentInstance(instance) = import.ty else { return None };
            let functions = instance
                .exports(engine)
                .filter(|(_, it)| matches!(it.ty, ComponentItem::ComponentFunc(_)));
            let functions: Vec<String> = functions.map(|(name, _)| name.to_owned()).collect();
            (!functions.is_empty()).then(|| (name.to_owned(), functions))
        });
        Ok(Self {
            version: version.to_owned(),
            imports: imports.collect(),
            import_names: shape.imports(engine).map(|(name, _)| name.into()).collect(),
            export_names: exports.iter().map(|name| name.to_string()).collect(),
        })
    }
}

/// The linker would also take a later 1.x, and fail only on a function that it lacks.
fn is_supported(version: &str) -> bool {
    let minor = |version: &str| version.strip_prefix("1.")?.split_once('.')?.0.parse::<u32>().ok();
    minor(version).is_some_and(|found| Some(found) <= minor(VERSION))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_one_in_the_wit() {
        assert!(WIT.starts_with(&format!("package modalgate:policy@{VERSION};")));
    }

    #[test]
    fn only_this_and_earlier_minor_versions_are_supported() {
        assert!(["1.0.0", "1.0.7", VERSION].into_iter().all(is_supported));
        assert!(!["0.9.0", "1.99.0", "2.0.0", "10.0.0", ""].into_iter().any(is_supported));
    }
}
