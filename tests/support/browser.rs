//! Headless Chromium, driven through WebDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Reply, Value, json, until};

pub struct Browser {
    driver: Child,
    session: String,
    http: reqwest::Client,
    profile: TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").stdout(Stdio::piped()).process_group(0);
        let mut driver = command.spawn().expect("run scripts/test");
        let lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = lines.map(Result::unwrap).find_map(|line| {
            Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
        });
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{}/session", port.unwrap()),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            profile: TempDir::new().unwrap(),
        };

        let profile = format!("--user-data-dir={}", browser.profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-proxy-server",
            "--disable-component-update",
            "--disable-dev-shm-usage",
            &profile,
        ];
        // Chromium's sandbox does not start for root.
        flags.extend(
            (browser.profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"),
        );
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.call("/url", json!({ "url": url })).await;
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let mut reply =
            Reply::to(self.http.post(format!("{}{path}", self.session)).json(&body)).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json["value"].take()
    }

    /// The value of a JavaScript expression, which is awaited if it is a promise.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    pub async fn wait_for(&self, text: &str) {
        until(&format!("the page shows {text:?}"), async || {
            self.evaluate("document.body.innerText").await.as_str().unwrap().contains(text)
        })
        .await;
    }

    /// The errors in the console since this was last called.
    pub async fn errors(&self) -> Value {
        self.call("/se/log", json!({ "type": "browser" })).await
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ =
            Command::new("kill").args(["-KILL", "--", &format!("-{}", self.driver.id())]).status();
        let _ = self.driver.wait();
    }
}
