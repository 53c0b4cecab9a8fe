//! `modalgate demo`: the proxy, built-in agents, and a tour of what happens between them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use serde_json::{Value, json};

use super::admin::Admin;
use super::host::Host;
use super::output::{say, table};
use super::report;
use super::serve::Addresses;
use crate::config::{HttpUrl, Source};
use crate::demo::{self, DemoFolder, Sent};
use crate::experiment::metric;
use crate::experiment::report::figure;
use crate::experiment::rollout::{Progress, State};
use crate::samples::CARD;
use crate::telemetry::log;
use crate::transcode::program::TESSERACT;
use crate::upstream::client::{self, Client};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    addresses: Addresses,
    /// The most calls that the experiment makes; it ends sooner once it has a winner. `adaptive` gets four times as many
    #[arg(long, default_value_t = 300)]
    calls: u32,
    /// Exit after the experiments, instead of staying up
    #[arg(long)]
    exit: bool,
}

pub async fn run(options: Options) -> Result<()> {
    log::start_queued("warn", log::Format::Text)?;
    let stage = DemoFolder::set_up().await?;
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
    let [proxy, admin] = [host.traffic.clone(), host.admin.clone()];
    let tour = Tour {
        client: Client::new(Default::default())?,
        api: Admin { url: url(&admin)? },
        proxy,
        admin,
    };

    let show = async {
        tour.run(&stage).await?;
        tour.show_masking(&stage).await?;
        tour.introduce_experiment();
        if !options.exit {
            tour.hints(stage.folder());
        }
        tour.run_experiment(options.calls).await?;
        tour.show_learning(options.calls.saturating_mul(4)).await?;
        tour.show_rollout().await?;
        if !options.exit {
            say("\nThe proxy stays up until Ctrl-C.");
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        shown = show => shown,
        () = host.until_signalled() => Ok(()),
    }
}

fn url(text: &str) -> Result<HttpUrl> {
    text.parse().map_err(anyhow::Error::msg)
}

fn any_port_if_taken(port: u16) -> Option<std::net::SocketAddr> {
    std::net::TcpListener::bind(("127.0.0.1", port)).is_err().then(|| ([127, 0, 0, 1], 0).into())
}

struct Tour {
    proxy: String,
    admin: String,
    client: Client,
    api: Admin,
}

impl Tour {
    async fn run(&self, stage: &DemoFolder) -> Result<()> {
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
        let parts =
            |with_picture: bool| {
                let mut parts = vec![
                    json!({ "text": "Can you help?" }),
                    client::file_part(crate::samples::SPEECH.0, crate::samples::SPEECH.1),
                ];
                parts.extend(with_picture.then(|| {
                    client::file_part(crate::samples::PICTURE.0, crate::samples::PICTURE.1)
                }));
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

    async fn show_masking(&self, stage: &DemoFolder) -> Result<()> {
        say(
            "\n4. The guard `redact` masks a card's number, and `mirror` still gets a picture. It sends back what it got:\n",
        );
        if !TESSERACT.is_installed() {
            say(format!("   This step is left out until {}.", TESSERACT.until_installed()));
            return Ok(());
        }
        let message = client::message(vec![client::file_part(CARD.0, CARD.1)]);
        let mut reply = self
            .client
            .send(&url(&format!("{}/agents/mirror", self.proxy))?, message, false)
            .await?;
        let (response, _) = reply.next().await?.context("there was no reply")?;
        client::check(&response)?;
        let masked = response["result"]["message"]["parts"][0]["raw"]
            .as_str()
            .context("no picture came back")?;
        let masked = STANDARD.decode(masked)?;
        demo::sketch(&masked)?.iter().for_each(|line| say(format!("     {line}")));
        stage.write("masked.png", &masked)?;
        say(format!("\n   It is masked.png, beside {} in {}.", CARD.0, stage.folder().display()));
        Ok(())
    }

    async fn show(&self, agent: &str, priority: Option<&str>, parts: Vec<Value>) -> Result<()> {
        let url = url(&format!("{}/agents/{agent}", self.proxy))?;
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

    async fn swap(&self, stage: &DemoFolder, policy: &str) -> Result<()> {
        let digest =
            async || anyhow::Ok(self.api.get(&["policies", "live"]).await?["digest"].take());
        let (before, started) = (digest().await?, Instant::now());
        stage.make_live(policy)?;
        while digest().await? == before {
            anyhow::ensure!(started.elapsed().as_secs() < 60, "the new policy did not load");
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        say(format!("   It took traffic {} ms after the copy.", started.elapsed().as_millis()));
        Ok(())
    }

    fn introduce_experiment(&self) {
        say(
            "\n5. An experiment. `triage` must tell whether a caller is shouting, and each call is the sample",
        );
        say(
            "   speech, made loud or soft. One arm sends it the audio, and the other a transcript.",
        );
        say(format!("   Watch it at {}", self.admin));
    }

    /// Looks after every call, which the intervals allow.
    async fn run_experiment(&self, most_calls: u32) -> Result<()> {
        let mut caller = demo::Caller::new(url(&self.proxy)?)?;
        let progress = indicatif::ProgressBar::new_spinner();
        let mut report = Value::Null;
        for calls in 1..=most_calls {
            caller.call().await?;
            report = self.api.get(&["experiments", demo::EXPERIMENT]).await?;
            progress.set_message(format!(
                "{calls} calls. {}",
                report["verdict"].as_str().unwrap_or_default()
            ));
            if report["winner"].is_string() {
                break;
            }
        }
        progress.finish_and_clear();
        if !report.is_null() {
            say("");
            report::print(&report, false)?;
        }
        Ok(())
    }

    async fn show_learning(&self, messages: u32) -> Result<()> {
        say(format!(
            "\n6. A policy that learns. `inbox` gets {messages} calls and letters, and only a call loses anything as text."
        ));
        say(
            "   `adaptive` is told just whether each answer was right, and what that is worth. In the second half:\n",
        );
        let (mut caller, mut arms) =
            (demo::Caller::new(url(&self.proxy)?)?, BTreeMap::<_, Vec<_>>::new());
        for number in 0..messages {
            let is_call = number % 2 == 0;
            let sent = caller.call_or_write(is_call).await?;
            if number >= messages / 2 {
                arms.entry(sent.arm.clone()).or_default().push((is_call, sent));
            }
        }
        let report = self.api.get(&["experiments", demo::LEARNING]).await?;
        let cost = |arm: &str| {
            let own = report["arms"]
                .as_array()?
                .iter()
                .find(|it| it["name"] == arm.rsplit('/').next().unwrap_or(arm))?;
            own["metrics"][metric::COST]["mean"].as_f64().map(figure)
        };
        let rows = arms.into_iter().map(|(arm, all)| {
            let cost = cost(&arm).unwrap_or("-".into());
            let share = |kind: Option<bool>, holds: fn(&Sent) -> bool| {
                let sent = Vec::from_iter(
                    all.iter().filter(|(is_call, _)| kind.is_none_or(|it| it == *is_call)),
                );
                let percent =
                    (sent.iter().filter(|(_, it)| holds(it)).count() * 100).checked_div(sent.len());
                percent.map_or("-".into(), |it| format!("{it}%"))
            };
            vec![
                arm,
                share(Some(true), |it| it.is_native),
                share(Some(false), |it| it.is_native),
                share(None, |it| it.is_correct),
                cost,
            ]
        });
        say(table(
            &["ARM", "CALLS SENT NATIVELY", "LETTERS SENT NATIVELY", "CORRECT", "MEAN COST OF ALL"],
            rows,
        ));
        Ok(())
    }

    /// It only sends calls and feedback, and watches.
    async fn show_rollout(&self) -> Result<()> {
        say(
            "\n7. A rollout. `hotline` gets transcripts today. Native routing gets a growing share of its calls,",
        );
        say(
            "   and all of them once it is more often right and fails no more. Nobody touches it:\n",
        );
        let (mut caller, started) = (demo::Caller::new(url(&self.proxy)?)?, Instant::now());
        loop {
            for _ in 0..20 {
                caller.call_hotline().await?;
            }
            let mut answer = self.api.get(&["experiments", demo::ROLLOUT]).await?;
            let progress: Progress = serde_json::from_value(answer["rollout"].take())?;
            if !matches!(progress.state, State::Ramping | State::Measuring)
                || started.elapsed().as_secs() > 120
            {
                say(report::describe_rollout(&progress));
                return Ok(());
            }
        }
    }

    fn hints(&self, folder: &Path) {
        let program = std::env::current_exe().unwrap_or_else(|_| PathBuf::from("modalgate"));
        let (program, Self { proxy, admin, .. }) = (program.display(), self);
        say("\nMeanwhile, in another terminal, try:");
        say(format!("  cd {}", folder.display()));
        say("  cp bundled/capability-only.wasm policies/live.wasm");
        say(format!(
            "  {program} send {proxy}/agents/studio --text Hello --file {}",
            crate::samples::SPEECH.0
        ));
        say(format!("  {program} experiment report {} --admin {admin}", demo::EXPERIMENT));
        say("Edits to modalgate.toml in that folder apply as you save them.");
    }
}
