//! `policy new`, `build` and `inspect` when things are not as they should be.

use std::process::Stdio;

use crate::support::*;

#[test]
fn new_leaves_an_occupied_folder_alone_and_wants_a_usable_name() {
    let project = Project::new("mine", "c");
    project.edit("router.c", "reaches", "meets");
    for (folder, cause) in [(".", "is not empty"), ("my policy", "not a usable name")] {
        let (code, _, noted) = project.policy(&["new", folder, "--lang", "c"]);
        assert_eq!(code, 1);
        assert_has(&noted, cause);
    }
    project.edit("router.c", "meets", "reaches");
    assert_eq!(project.policy(&["new", "other", "--lang", "cobol"]).0, 2);
}

#[test]
fn a_missing_compiler_gets_the_command_that_installs_it() {
    let cases = [
        ("rust", "rustup"),
        ("python", "python3-venv"),
        ("javascript", "nodejs npm"),
        ("go", "install go"),
        ("c", "wasi-libc"),
    ];
    for (language, advice) in cases {
        let (code, _, noted) =
            outcome(Project::new("mine", language).command(&["build"]).env("PATH", "/nonexistent"));
        assert_eq!(code, 1);
        assert_has(&noted, advice);
    }
}

#[test]
fn a_failed_build_shows_the_compilers_message_and_keeps_the_last_component() {
    let project = Project::new("mine", "c");
    let good = project.proven();
    project.edit("router.c", "bool important", "boolean important");
    let (code, _, noted) = project.policy(&["build"]);
    assert_eq!((code, project.component()), (1, Some(good)));
    assert_has(&noted, "router.c:");
    assert_has(&project.policy(&["test"]).2, "the source has changed");
}

#[test]
fn a_missing_interface_is_written_with_the_helper_but_never_over_one() {
    let project = Project::new("mine", "c");
    let [wit, helper] = ["wit", "modalgate.h"].map(|it| project.folder.join(it));
    let original = std::fs::read_to_string(&helper).unwrap();
    let helper_after_build = || {
        std::fs::remove_dir_all(&wit).unwrap();
        project.proven();
        std::fs::read_to_string(&helper).unwrap()
    };
    project.edit("modalgate.h", "#pragma once", "#pragma once // mine");
    assert_has(&helper_after_build(), "// mine");
    std::fs::remove_file(&helper).unwrap();
    assert_eq!(helper_after_build(), original);
}

#[test]
fn an_output_that_ends_in_a_slash_is_a_folder_to_make() {
    let project = Project::new("mine", "c");
    assert_eq!(project.policy(&["build", "-o", "new/"]).0, 0);
    assert!(project.folder.join("new/mine.wasm").is_file());
}

#[tokio::test]
async fn watch_rebuilds_on_save_and_outlives_a_mistake() {
    let project = Project::new("mine", "c");
    let log = project.folder.with_file_name("log");
    let mut command = tokio::process::Command::from(project.command(&["build", "--watch"]));
    let _watching = command
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(&log).unwrap())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let first = eventually("the first build", async || project.component()).await;
    project.edit("router.c", "\"reaches\"", "meets");
    until("the mistake is shown", async || {
        std::fs::read_to_string(&log).unwrap().contains("meets")
    })
    .await;
    project.edit("router.c", "meets", "\"meets\"");
    until("the next build", async || project.component().unwrap() != first).await;
}

#[test]
fn another_world_or_a_newer_interface_is_refused_with_what_was_expected_and_found() {
    let project = Project::new("mine", "c");
    project.edit("wit/policy.wit", "policy@1.3.0;", "policy@1.9.0;");
    let (code, _, noted) = project.policy(&["build"]);
    assert_eq!((code, project.component()), (1, None));
    assert_has(&noted, "expected modalgate:policy 1.0.0 to 1.3.0, found 1.9.0");

    std::fs::write(
        project.folder.join("wit/policy.wit"),
        "package demo:greeter;\nworld policy { export greet: func(); }",
    )
    .unwrap();
    std::fs::write(project.folder.join("router.c"), "void exports_policy_greet(void) {}").unwrap();
    assert_has(
        &project.policy(&["build"]).2,
        "expected the export modalgate:policy/router@1.3.0, found greet",
    );
}

#[test]
fn inspect_shows_the_digest_the_interface_and_the_imports() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &*guests::UNRULY).unwrap();
    let (_, printed, _) = outcome(modalgate().args(["policy", "inspect"]).arg(file.path()));
    for expected in
        [&sha256(&guests::UNRULY), "modalgate:policy@1.3.0", "transcript", "wasi:cli/stderr"]
    {
        assert_has(&printed, expected);
    }
}
