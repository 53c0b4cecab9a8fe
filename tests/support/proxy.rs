//! A `modalgate serve` process in a folder of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::folder::{run_in, write};
use super::{Agent, assert_has, eventually, message, run, text, until};

const CACHE: &str = ".modalgate/cache";

/// `scripts/test` names an optimised one, since the tests themselves build sooner unoptimised.
pub fn binary() -> &'static str {
    static NAMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TESTED_BINARY").ok());
    NAMED.as_deref().unwrap_or(env!("CARGO_BIN_EXE_modalgate"))
}

pub fn modalgate() -> Command {
    let mut command = Command::new(binary());
    command
        .env_remove("MODALGATE_CONFIG")
        .env_remove("MODALGATE_LOG")
        .env_remove("MODALGATE_TOKEN")
        .env_remove("MODALGATE_ADMIN_TOKEN");
    command
}

/// Compiling the bundled policies takes longer than most tests do, so only the first proxy does it.
pub async fn add_compiled_policies(folder: &Path) {
    static COMPILED: OnceCell<Vec<(String, Vec<u8>)>> = OnceCell::const_new();
    let compile = async || {
        let own = TempDir::new().unwrap();
        write(own.path(), "modalgate.toml", Agent::text_only().await.config("").as_bytes());
        let proxy = Proxy::launch(own.into(), &mut modalgate()).await;
        let files = std::fs::read_dir(proxy.path(CACHE)).unwrap().map(Result::unwrap);
        files
            .map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap()))
            .collect()
    };
    for (name, code) in COMPILED.get_or_init(compile).await {
        write(&folder.join(CACHE), name, code);
    }
}

pub struct Proxy {
    pub url: String,
    pub admin: String,
    pub http: reqwest::Client,
    pub process: Child,
    folder: Arc<TempDir>,
    log: Arc<Mutex<Vec<String>>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the body is JSON.
    pub json: Value,
}

impl Proxy {
    pub async fn start(config: &str) -> Self {
        Self::start_with(config, &[]).await
    }

    /// In front of one agent, named `a`, with more configuration from inside its table on.
    pub async fn before(agent: &Agent, more: &str) -> Self {
        Self::start(&agent.config(more)).await
    }

    pub async fn start_with(config: &str, files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, content) in [("modalgate.toml", config.as_bytes())].iter().chain(files) {
            write(folder.path(), name, content);
        }
        add_compiled_policies(folder.path()).await;
        Self::launch(folder.into(), &mut modalgate()).await
    }

    pub async fn launch(folder: Arc<TempDir>, command: &mut Command) -> Self {
        Self::launch_with(folder, command, &[]).await
    }

    pub async fn launch_with(
        folder: Arc<TempDir>,
        command: &mut Command,
        arguments: &[&str],
    ) -> Self {
        command.args(["serve", "--admin-listen=127.0.0.1:0", "--log-format=json"]).args(arguments);
        if !arguments.iter().any(|it| it.starts_with("--listen")) {
            command.arg("--listen=127.0.0.1:0");
        }
        let mut process =
            command.current_dir(folder.path()).stderr(Stdio::piped()).spawn().unwrap();
        let log = Arc::new(Mutex::new(Vec::new()));
        let (lines, written) =
            (BufReader::new(process.stderr.take().unwrap()).lines(), log.clone());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|it| written.lock().unwrap().push(it))
        });

        // A test that blocks does not notice that an agent has closed an idle connection.
        let http = reqwest::Client::builder().no_proxy().pool_idle_timeout(Duration::from_secs(2));
        let http = http.build().unwrap();
        let mut proxy =
            Self { url: String::new(), admin: String::new(), http, process, folder, log };
        let listening = eventually("the proxy listens", async || {
            assert!(proxy.process.try_wait().unwrap().is_none(), "the proxy did not start");
            proxy.find_in_log("\"listening\"")
        })
        .await;
        proxy.url = listening["traffic"].as_str().unwrap().into();
        proxy.admin = listening["admin"].as_str().unwrap().into();
        proxy
    }

    /// Kills it, and starts another in the same folder and at the same address.
    pub async fn restarted(self) -> Self {
        self.restarted_after(async {}).await
    }

    pub async fn restarted_after(self, meanwhile: impl Future<Output = ()>) -> Self {
        let (folder, listen) = (self.folder.clone(), self.url.replace("http://", "--listen="));
        drop(self);
        meanwhile.await;
        Self::launch_with(folder, &mut modalgate(), &[&listen]).await
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(self.folder.path(), name, content.as_ref());
    }

    /// Runs a command in its folder.
    pub async fn run(&self, arguments: &[&str]) -> (i32, String, String) {
        run_in(self.folder.path(), arguments).await
    }

    /// Replaces the configuration, and waits until it is in force.
    pub async fn reconfigure(&self, config: &str) {
        let reloads =
            || self.log().iter().filter(|line| line.contains("configuration reloaded")).count();
        let before = reloads();
        self.write("modalgate.toml", config);
        until("the configuration reloads", async || reloads() > before).await;
    }

    pub async fn metrics(&self) -> String {
        Reply::to(self.http.get(format!("{}/metrics", self.admin))).await.text
    }

    /// The value of a series, given without the `modalgate_` before its name.
    pub async fn metric(&self, series: &str) -> u64 {
        let (metrics, start) = (self.metrics().await, format!("modalgate_{series} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.process.id())]));
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    fn find_in_log(&self, text: &str) -> Option<Value> {
        self.log().iter().find(|line| line.contains(text)).map(|line| line.parse().unwrap())
    }

    /// Waits for a log line that holds `text`.
    pub async fn logged(&self, text: &str) -> Value {
        eventually(&format!("{text:?} is logged"), async || self.find_in_log(text)).await
    }

    pub fn request(&self, agent: &str) -> reqwest::RequestBuilder {
        let request = self.http.post(format!("{}/agents/{agent}", self.url));
        request.header("a2a-version", "1.0").header("content-type", "application/json")
    }

    /// Calls agent `a`.
    pub async fn post(&self, call: impl ToString) -> Reply {
        self.post_with(call, &[]).await
    }

    pub async fn post_with(&self, call: impl ToString, headers: &[(&str, &str)]) -> Reply {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap()));
        Reply::to(self.request("a").headers(headers.collect()).body(call.to_string())).await
    }

    /// Calls an agent with no `A2A-Version`, as callers before 1.0 do.
    pub async fn post_to(&self, agent: &str, call: &Value) -> Reply {
        Reply::to(self.http.post(format!("{}/agents/{agent}", self.url)).json(call)).await
    }

    pub async fn send(&self, parts: &[Value]) -> Reply {
        self.post(message(parts)).await
    }

    /// The label of the policy version that decides a message.
    pub async fn deciding(&self) -> String {
        self.send(&[text("hi")]).await.header("modalgate-policy").to_owned()
    }

    /// What the agent reads in place of `part`.
    pub async fn transcript(&self, part: Value) -> String {
        let reply = self.send(&[part]).await;
        reply.received()[0]["text"].as_str().unwrap_or_else(|| panic!("{reply:?}")).into()
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.http.get(format!("{}{path}", self.url))).await
    }

    pub async fn api(&self, path: &str) -> Value {
        Reply::to(self.http.get(format!("{}/api/v1/{path}", self.admin))).await.json
    }

    /// The newest entry of the decision log, once there is one.
    pub async fn last_decision(&self) -> Value {
        let newest = async || self.api("decisions").await["decisions"].get(0).cloned();
        eventually("a decision is logged", newest).await
    }

    /// A proxy with these variables in its environment.
    pub async fn start_in(environment: &[(&str, &str)], config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        write(folder.path(), "modalgate.toml", config.as_bytes());
        // A `.modalgate` beside the configuration would take that directory's place.
        if environment.iter().all(|it| it.0 != "MODALGATE_DATA") {
            add_compiled_policies(folder.path()).await;
        }
        Self::launch(folder.into(), modalgate().envs(environment.iter().copied())).await
    }

    /// The most that has been resident at once.
    pub fn peak_bytes(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()));
        let status = status.unwrap();
        let kib = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        kib.unwrap().parse::<usize>().unwrap() * 1024
    }

    pub fn resident_bytes(&self) -> usize {
        let kib =
            run(Command::new("ps").args(["-o", "rss=", "-p", &self.process.id().to_string()]));
        String::from_utf8(kib).unwrap().trim().parse::<usize>().unwrap() * 1024
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the proxy's log:\n{}",
                log[log.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self { status, headers, json: text.parse().unwrap_or_default(), text }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).to_str().unwrap()
    }

    #[track_caller]
    pub fn actions(&self) -> &str {
        self.header("modalgate-actions")
    }

    /// The JSON of each event, if this is a stream.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        assert_has(self.header("content-type"), "text/event-stream");
        self.text.lines().filter_map(|line| line.strip_prefix("data:")?.parse().ok()).collect()
    }

    /// The task in a plain reply, or in a stream's first event.
    #[track_caller]
    pub fn task(&self) -> Value {
        let first = if self.json.is_null() { self.events().remove(0) } else { self.json.clone() };
        assert!(first["result"]["task"].is_object(), "no task in {self:?}");
        first["result"]["task"].clone()
    }

    /// The parts that reached an [`Agent`].
    #[track_caller]
    pub fn received(&self) -> &Vec<Value> {
        let parts = &self.json["result"]["task"]["history"][0]["parts"];
        parts.as_array().unwrap_or_else(|| panic!("the agent did not answer: {self:?}"))
    }

    #[track_caller]
    pub fn assert_overloaded(&self, cause: &str) {
        assert_eq!((self.status, self.header("retry-after")), (503, "1"), "{}", self.text);
        self.assert_error(-32603, cause);
    }

    #[track_caller]
    pub fn assert_error(&self, code: i64, cause: &str) {
        assert_eq!(self.json["error"]["code"], code, "{}", self.text);
        assert_has(self.json["error"]["message"].as_str().unwrap(), cause);
    }
}
