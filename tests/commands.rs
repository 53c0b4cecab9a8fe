//! `demo`, `send`, `check` and `models`, as a person runs them.

use crate::support::media::{SPEECH, SPOKEN};
use crate::support::python::Sdk;
use crate::support::*;

#[test]
fn the_demo_shows_native_and_transcoded_parts_and_downloads_no_caption_model() {
    let pulled: Value =
        serde_json::from_slice(&run(modalgate().args(["models", "pull", "audio", "--json"])))
            .unwrap();
    let hub = tempfile::tempdir().unwrap();
    for model in pulled["models"].as_array().unwrap() {
        let model =
            std::path::Path::new(model["folder"].as_str().unwrap()).ancestors().nth(2).unwrap();
        std::os::unix::fs::symlink(model, hub.path().join(model.file_name().unwrap())).unwrap();
    }

    let mut demo = modalgate();
    demo.args([
        "demo",
        "--exit",
        "--calls=4",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
    ]);
    let (code, printed, _) = outcome(demo.env("HF_HUB_CACHE", hub.path()));
    assert_eq!(code, 0);
    let swapped = guests::label("live", &guests::bundled("text-bottleneck"));
    for expected in [
        "heard 4.4 s",
        "saw 640×300",
        SPOKEN,
        &swapped,
        "models pull image",
        "████████████████████",
        "Too early to say",
        "MEAN COST OF ALL",
        "ramped at 50%",
        "promoted arm native",
    ] {
        assert_has(&printed, expected);
    }
    assert_eq!(std::fs::read_dir(&hub).unwrap().count(), 2);
}

#[tokio::test]
async fn send_prints_the_reply_and_what_the_proxy_did() {
    let agent = Sdk::V1.agent(&["--input-modes=audio/wav"]);
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", agent.url)).await;
    let send = |agent: &str, arguments: &[&str]| {
        outcome(
            modalgate()
                .current_dir(in_repository(""))
                .args(["send", &format!("{}/agents/{agent}", proxy.url)])
                .args(arguments),
        )
    };
    for mode in ["--priority=high", "--stream"] {
        let (code, printed, noted) = send("a", &[mode, "--text", "hi", "--file", SPEECH]);
        assert_eq!(code, 0, "{noted}");
        assert_has(&printed, &sha256(&media::speech()));
        assert_has(&noted, "actions: native,native");
        assert_has(&noted, "state: completed");
    }
    let response: Value = send("a", &["--json", "--data", "[1]"]).1.parse().unwrap();
    assert_eq!(response["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");

    let failures: [(_, &[&str], _, _); 3] = [
        ("b", &["--text=hi"], 1, "no agent named"),
        ("a", &["--file=absent"], 1, "cannot read absent"),
        ("a", &[], 2, "--text"),
    ];
    for (agent, arguments, expected, cause) in failures {
        let (code, _, noted) = send(agent, arguments);
        assert_eq!(code, expected);
        assert_has(&noted, cause);
    }
}

#[test]
fn check_passes_a_sound_configuration_and_names_what_is_wrong_with_others() {
    let ((_socket, url), folder) = (closed_port(), tempfile::tempdir().unwrap());
    let check = |more: &str| {
        std::fs::write(
            folder.path().join("modalgate.toml"),
            format!("[agents.a]\nurl = {url:?}\n{more}"),
        )
        .unwrap();
        let (code, printed, _) =
            outcome(modalgate().current_dir(&folder).args(["check", "--json"]));
        (code, printed.parse::<Value>().unwrap())
    };
    let (code, report) = check("");
    assert_eq!((code, &report["ok"]), (0, &json!(true)));
    assert_has(&report["warnings"].to_string(), "agent a is unreachable");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);

    std::fs::create_dir(folder.path().join("policies")).unwrap();
    std::fs::write(folder.path().join("policies/text-bottleneck.wasm"), "oops").unwrap();
    let cases = [
        ("", "not a WebAssembly file"),
        ("fallback = 'text-bottleneck'", "agents.a.fallback"),
        ("policy = 'absent'", "absent.wasm is missing"),
        ("settings = { threshold = 1 }", "unknown field `threshold`"),
    ];
    for (more, cause) in cases {
        let (code, report) = check(more);
        assert_eq!((code, &report["ok"]), (1, &json!(false)));
        assert_has(&report["errors"].to_string(), cause);
    }
}

#[tokio::test]
async fn serve_needs_no_file_when_agents_are_named() {
    let agent = Agent::text_only().await;
    let empty = tempfile::tempdir().unwrap();
    let (code, _, noted) = outcome(modalgate().current_dir(&empty).arg("serve"));
    assert_eq!(code, 1);
    assert_has(&noted, "--agent NAME=URL");
    let proxy = Proxy::launch_with(
        empty.into(),
        &mut modalgate(),
        &["--agent", &format!("a={}", agent.url)],
    )
    .await;
    proxy.send(&[text("hi")]).await.received();
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |line: &str| {
        let script = r#"source <("$0" completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _modalgate modalgate "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        let mut bash = std::process::Command::new("bash");
        String::from_utf8(run(bash
            .args(["-c", script])
            .arg(modalgate().get_program())
            .args(line.split(' '))))
        .unwrap()
    };
    assert_eq!(complete("modalgate e"), "experiment eval\n");
    assert_eq!(complete("modalgate eval run --sw"), "--sweep\n");
}

#[test]
fn the_kubernetes_examples_configuration_is_valid() {
    let file = in_repository("examples/kubernetes/modalgate.toml");
    let (store, (_port, agent)) = (Store::sqlite(), closed_port());
    let mut command = modalgate();
    command.env("MODALGATE_ADMIN_TOKEN", "t").env("DATABASE_URL", &store.url);
    let printed =
        run(command.args(["check", "--agent", &format!("desk={agent}"), "--config"]).arg(file));
    assert_has(&String::from_utf8(printed).unwrap(), "The configuration is valid");
}
