//! The admin API's OpenAPI description and the configuration's JSON Schema say what the proxy does.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::python::python;
use crate::support::*;

/// Runs a script of `tests/schemas`, which must succeed.
fn check(script: &str, arguments: &[&str]) {
    run(python()
        .arg("-B")
        .arg(in_repository("tests/schemas").join(script))
        .args(arguments)
        .env("MODALGATE", binary()));
}

#[tokio::test]
async fn the_description_has_every_route_and_method_and_no_other() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let router = std::fs::read_to_string(in_repository("host/src/admin/mod.rs")).unwrap();
    let mut served = BTreeMap::new();
    for path in router.split(".route(").skip(1).map(|call| call.split('"').nth(1).unwrap()) {
        // No route takes PATCH, so the refusal lists the methods that this one does take.
        let url = format!("{}{}", proxy.admin, path.replace("{name}", "a"));
        let refusal = Reply::to(proxy.http.patch(url)).await;
        assert_eq!(refusal.status, 405, "{path}");
        let methods = refusal.header("allow").split(',').map(|it| it.trim().to_lowercase());
        served.insert(path, BTreeSet::from_iter(methods.filter(|it| it != "head")));
    }

    let description = proxy.api("openapi.json").await;
    let described = description["paths"].as_object().unwrap().iter().map(|(path, methods)| {
        (path.as_str(), BTreeSet::from_iter(methods.as_object().unwrap().keys().cloned()))
    });
    assert_eq!(BTreeMap::from_iter(described), served);
}

#[test]
fn every_operation_answers_as_it_is_described() {
    check("admin_api.py", &[]);
}

#[test]
fn the_configurations_schema_is_valid_draft_7() {
    check("configuration.py", &["valid"]);
}

#[test]
fn every_key_has_a_description_and_is_in_the_manual() {
    check("configuration.py", &["documented"]);
}

#[test]
fn the_schema_accepts_every_configuration_in_the_repository_and_the_manual() {
    check("configuration.py", &["examples"]);
}

#[test]
fn the_schema_refuses_misspelt_keys_wrong_types_and_bad_values() {
    check("configuration.py", &["mistakes"]);
}
