//! Real frameworks' clients and agents, from `tests/frameworks`, with the proxy between them.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::support::*;

static ENVIRONMENTS: LazyLock<PathBuf> = LazyLock::new(|| script("framework-env", &[]));

fn peer(framework: &str) -> Command {
    let mut command = Command::new(ENVIRONMENTS.join(framework).join("bin/python"));
    command.arg(in_repository(&format!("tests/frameworks/{framework}_peer.py")));
    command
}

/// The agent, and its table under the framework's name.
async fn agent(framework: &str) -> (Server, String) {
    let (port, mut command) = (free_port(), peer(framework));
    command.args(["serve", &port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    (
        Server::listening(&mut command, port).await,
        format!("[agents.{framework}]\nurl = 'http://127.0.0.1:{port}'\n"),
    )
}

async fn printed(mut command: Command) -> String {
    String::from_utf8(tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap())
        .unwrap()
}

#[tokio::test]
async fn clients_show_a_picture_to_other_frameworks_agents() {
    const FRAMEWORKS: [&str; 3] = ["adk", "strands", "fasta2a"];
    let agents = futures_util::future::join_all(FRAMEWORKS.map(agent)).await;
    let tables = agents
        .iter()
        .map(|(_, table)| format!("{table}input_modes = ['text/plain', 'image/png']\n"));
    let picture = std::fs::read(in_repository("host/src/samples/screenshot.png")).unwrap();
    let proxy = Proxy::start_with(&tables.collect::<String>(), &[("a.png", &picture)]).await;
    for client in FRAMEWORKS {
        // Strands' agent refuses the null id with which fasta2a's client asks for a task.
        let reached = Vec::from_iter(
            FRAMEWORKS.into_iter().filter(|it| (client, *it) != ("fasta2a", "strands")),
        );
        let calls = reached.iter().map(|agent| {
            let mut command = peer(client);
            command
                .args(["call", &format!("{}/agents/{agent}", proxy.url)])
                .arg(proxy.path("a.png"));
            printed(command)
        });
        for (agent, said) in reached.iter().zip(futures_util::future::join_all(calls).await) {
            assert!(
                said.contains("look") && said.contains("<image>"),
                "{client} to {agent}: {said}"
            );
        }
    }
}

#[tokio::test]
async fn the_probe_finds_that_a_framework_takes_more_than_its_card_says() {
    let (_agent, table) = agent("adk").await;
    let url = table.split('\'').nth(1).unwrap();
    let (_, report, _) = Folder::with(&[]).run(&format!("probe {url} --settle=0s")).await;
    assert_has(&report, r#"set input_modes = ["text/plain", "image/png""#);
}

#[tokio::test]
async fn an_agent_of_0_2_that_states_no_version_gets_each_message_once() {
    let (_agent, table) = agent("sdk_025").await;
    let proxy = Proxy::start(&table.replace("sdk_025", "a")).await;
    assert_eq!(words(&proxy.send(&[text("hi")]).await.json), "message 1");
    assert_eq!(
        words(&proxy.post_to("a", &legacy::send("t", &[legacy::text("hi")])).await.json),
        "message 2"
    );
    let url = table.split('\'').nth(1).unwrap();
    assert_has(&proxy.run(&["send", url, "--text=hi"]).await.1, "message 3");
}

#[tokio::test]
async fn the_javascript_sdk_finds_the_card_and_reads_its_schemes() {
    let config = Agent::text_only().await.config("[auth.tokens]\nalice = { file = 'token' }");
    let proxy = Proxy::start_with(&config, &[("token", b"the-token")]).await;
    for url in ["/agents/a", "/agents/a/"] {
        let mut command = Command::new("node");
        command
            .current_dir(ENVIRONMENTS.join("js"))
            .arg(in_repository("tests/frameworks/js_peer.mjs"));
        command.args([&format!("{}{url}", proxy.url), "the-token"]);
        let read: Value = printed(command).await.parse().unwrap();
        assert_eq!(read["schemes"]["bearer"]["scheme"]["$case"], "httpAuthSecurityScheme");
        assert_eq!(read["reply"]["history"][0]["parts"][0]["content"]["value"], "hi");
    }
}
