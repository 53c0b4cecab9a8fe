//! The manual's commands print what it shows, and its links resolve. `tests/manual` does the work.

use crate::support::python::python;
use crate::support::{binary, in_repository, outcome};

fn passes(test: &str) {
    let mut command = python();
    command.arg("-B").arg(in_repository("tests/manual/test_manual.py")).arg(test);
    let (code, printed, noted) = outcome(command.env("MODALGATE", binary()));
    assert!(code == 0, "{printed}{noted}");
}

#[test]
fn links_resolve_and_the_readme_agrees_with_the_pages() {
    passes("Pages");
}

#[test]
fn the_tutorial_works_from_start_to_end() {
    passes("Tutorial");
}

#[test]
fn a_recipe_masks_personal_data() {
    passes("Recipes.test_mask_personal_data");
}

#[test]
fn a_recipe_limits_a_tenant() {
    passes("Recipes.test_limit_a_tenant");
}

#[test]
fn a_recipe_routes_by_meaning() {
    passes("Recipes.test_route_by_meaning");
}

#[test]
fn a_recipe_fails_over() {
    passes("Recipes.test_fail_over");
}

#[test]
fn a_recipe_canaries_an_agent() {
    passes("Recipes.test_canary_an_agent");
}

#[test]
fn a_recipe_spends_where_it_pays() {
    passes("Recipes.test_spend_where_it_pays");
}
