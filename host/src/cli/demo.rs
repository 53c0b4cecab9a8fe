//! `modalgate demo`: the proxy, two built-in agents, and a tour of what happens between them.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::logging;
use super::output::say;
use super::serve::{Addresses, Host};
use crate::client::{self, Client};
use crate::config::Source;
use crate::demo::{self, Stage};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    addresses: Addresses,
    /// Exit after the tour, instead of staying up
    #[arg(long)]
    exit: bool,
}

pub async fn run(options: Options) -> Result<()> {
    logging::start("warn", logging::Format::Text);
    let stage = Stage::set_up().await?;
    let Addresses { listen, admin_listen } = options.addresses;
    let (listen, admin_listen) = (
        listen.or_else(|| any_port_if_taken(8080)),
        admin_listen.or_else(|| any_port_if_taken(9090)),
    );
    let host = Host::start(Source {
        file: Some(stage.config_file()),
        listen,
        admin_listen,
        agents: Vec::new(),
    })
    .await?;
    let tour = Tour {
        proxy: format!("http://{}", host.traffic),
        admin: format!("http://{}", host.admin),
        client: Client::new(Default::default())?,
    };

    let show = async {
        tour.run(&stage).await?;
        if !options.exit {
            tour.hints(stage.folder());
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        shown = show => shown,
        () = host.until_signalled() => Ok(()),
    }
}

fn any_port_if_taken(port: u16) -> Option<std::net::SocketAddr> {
    std::net::TcpListener::bind(("127.0.0.1", port)).is_err().then(|| ([127, 0, 0, 1], 0).into())
}

struct Tour {
    proxy: String,
    admin: String,
    client: Client,
}

impl Tour {
    async fn run(&self, stage: &Stage) -> Result<()> {
        say(format!(
            "modalgate is at {}, in front of two agents that examine what they get:",
            self.proxy
        ));
        say("  `studio` takes audio and images, and `desk` takes only text.");
        let can_caption = stage.get_models().await?;
        if !can_caption {
            say(
                "The 1.9 GB caption model is not here, so the picture is sent only where it stays native.",
            );
            say("  `modalgate models pull image` gets it.");
        }
        let parts = |with_picture: bool| {
            let mut parts = vec![
                json!({ "text": "Can you help?" }),
                client::file_part(demo::SPEECH.0, demo::SPEECH.1),
            ];
            parts.extend(with_picture.then(|| client::file_part(demo::PICTURE.0, demo::PICTURE.1)));
            parts
        };

        say("\n1. capability-only keeps what an agent's card accepts, and transcodes the rest.");
        self.show("studio", None, parts(true)).await?;
        self.show("desk", None, parts(can_caption)).await?;

        say(
            "\n   That included loading the models. From here on, the same parts come from the cache.",
        );

        say(
            "\n2. Copying priority-threshold over policies/live.wasm swaps the policy, with no restart.",
        );
        self.swap(stage, "priority-threshold").await?;
        self.show("studio", Some("urgent"), parts(true)).await?;
        self.show("studio", Some("low"), parts(can_caption)).await?;

        say("\n3. text-bottleneck turns everything into text, whatever the agent accepts.");
        self.swap(stage, "text-bottleneck").await?;
        self.show("studio", Some("urgent"), parts(can_caption)).await
    }

    async fn show(&self, agent: &str, priority: Option<&str>, parts: Vec<Value>) -> Result<()> {
        let url = format!("{}/agents/{agent}", self.proxy).parse().map_err(anyhow::Error::msg)?;
        let mut message = client::message(parts);
        message["metadata"] = json!({ "priority": priority });
        let started = Instant::now();
        let mut reply = self.client.send(&url, message, false).await?;
        let (response, _) = reply.next().await?.context("there was no reply")?;
        client::check(&response)?;
        let priority =
            priority.map(|priority| format!(", priority {priority}")).unwrap_or_default();
        let policy = reply.header("policy").unwrap_or_default();
        say(format!(
            "\n   To {agent}{priority}, decided by {policy}, in {} ms:",
            started.elapsed().as_millis()
        ));
        let actions = reply.header("actions").unwrap_or_default().split(',');
        for (action, finding) in actions.zip(client::texts(&response["result"])) {
            say(format!("     {action:<10} {finding}"));
        }
        Ok(())
    }

    async fn swap(&self, stage: &Stage, policy: &str) -> Result<()> {
        let status = format!("{}/api/v1/policies/live", self.admin);
        let http = reqwest::Client::builder().no_proxy().build()?;
        let digest = async || {
            anyhow::Ok(http.get(&status).send().await?.json::<Value>().await?["digest"].take())
        };
        let (before, started) = (digest().await?, Instant::now());
        stage.make_live(policy)?;
        while digest().await? == before {
            anyhow::ensure!(
                started.elapsed().as_secs() < 60,
                "the new policy did not load; see {status}"
            );
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        say(format!("   It took traffic {} ms after the copy.", started.elapsed().as_millis()));
        Ok(())
    }

    fn hints(&self, folder: &Path) {
        let program = std::env::current_exe().unwrap_or_else(|_| PathBuf::from("modalgate"));
        let (program, Self { proxy, admin, .. }) = (program.display(), self);
        say("\nThe proxy stays up until Ctrl-C. In another terminal, try:");
        say(format!("  cd {}", folder.display()));
        say("  cp bundled/capability-only.wasm policies/live.wasm");
        say(format!(
            "  {program} send {proxy}/agents/studio --text Hello --file {}",
            demo::SPEECH.0
        ));
        say(format!("  curl {admin}/api/v1/policies"));
        say("Edits to modalgate.toml in that folder apply as you save them.");
    }
}
