//! Shutdown, agents that hang up, a full disk, a stuck log, and limits that the system sets.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::routing::post;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::support::experiment::split;
use crate::support::*;

#[tokio::test]
async fn a_message_is_not_sent_again_when_the_agent_hangs_up_on_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config =
        format!("[agents.a]\nurl = 'http://{}'\ninput_modes = []", listener.local_addr().unwrap());
    let messages = Arc::new(AtomicUsize::new(0));
    let counted = messages.clone();
    // Each connection answers one call, so that it is kept, and hangs up on the next.
    tokio::spawn(async move {
        loop {
            let (mut stream, counted) = (listener.accept().await.unwrap().0, counted.clone());
            tokio::spawn(async move {
                let (mut buffer, body) =
                    (vec![0; 1 << 16], r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
                for is_first in [true, false] {
                    let length = stream.read(&mut buffer).await.unwrap();
                    counted.fetch_add(
                        usize::from(buffer[..length].starts_with(b"POST")),
                        Ordering::SeqCst,
                    );
                    if is_first {
                        let reply = format!(
                            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}",
                            body.len()
                        );
                        stream.write_all(reply.as_bytes()).await.unwrap();
                    }
                }
            });
        }
    });
    let (proxy, mut broken) = (Proxy::start(&config).await, 0);
    for _ in 0..10 {
        broken += usize::from(proxy.send(&[text("hi")]).await.text.contains("agent a broke off"));
    }
    assert!(broken > 0);
    assert_eq!(messages.load(Ordering::SeqCst), 10);
}

#[tokio::test]
async fn a_stop_drains_streams_cuts_those_that_outlast_it_and_records_them_all() {
    let (feeds, mut opened) = mpsc::channel(2);
    let endpoint = post(async move || {
        let (feed, mut events) = mpsc::channel::<std::io::Result<String>>(1);
        feeds.send(feed).await.unwrap();
        let events = futures_util::stream::poll_fn(move |context| events.poll_recv(context));
        ([("content-type", "text/event-stream")], Body::from_stream(events))
    });
    let (store, agent) = (Store::sqlite(), serve_agent(&[], endpoint).await);
    let config = agent.config("shadow = 'text-bottleneck'\n[shutdown]\ndelay = '4s'\ndrain = '3s'");
    let mut proxy = store.proxy(&config).await;
    let open =
        async || proxy.request("a").json(&streamed(message(&[text("hi")]))).send().await.unwrap();
    let (ending, feed) = (open().await, opened.recv().await.unwrap());

    proxy.signal("TERM");
    proxy.logged("draining").await;
    let (endless, _silent) = (open().await, opened.recv().await.unwrap());
    let address = proxy.url.replace("http://", "");
    until("the listener closes", async || tokio::net::TcpStream::connect(&address).await.is_err())
        .await;
    let event = "data: {\"result\":{\"statusUpdate\":{\"status\":{\"state\":\"TASK_STATE_COMPLETED\"}}}}\n\n";
    feed.send(Ok(event.into())).await.unwrap();
    drop(feed);
    assert_eq!(ending.text().await.unwrap(), event);
    assert!(endless.text().await.is_err());
    assert!(eventually("it exits", async || proxy.process.try_wait().unwrap()).await.success());

    let decisions = store.proxy(&config).await.api("decisions").await["decisions"].take();
    assert_eq!(
        [&decisions[0]["error"]["reason"], &decisions[1]["state"]],
        ["CALLER_LEFT", "completed"]
    );
}

#[tokio::test]
async fn routing_goes_on_while_the_disk_is_full_and_records_resume_when_it_is_not() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("modalgate.toml"), split(&Agent::text_only().await, 1, 1))
        .unwrap();
    // A small disk that only the proxy has mounted.
    let mount =
        r#"mkdir .modalgate && mount -t tmpfs -o size=8m tmpfs .modalgate && exec "$0" "$@""#;
    let mut command = Command::new("unshare");
    command
        .args(["--user", "--map-root-user", "--mount", "sh", "-c", mount])
        .arg(modalgate().get_program());
    let proxy = Proxy::launch(folder.into(), &mut command).await;
    let arms = proxy.arms(10).await;

    let ballast = format!("/proc/{}/cwd/.modalgate/ballast", proxy.process.id());
    let filled = std::fs::File::create(&ballast).unwrap().write_all(&vec![0; 9 << 20]);
    assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    until("the store fails", async || {
        assert_eq!(proxy.arms(10).await, arms);
        proxy.metrics().await.contains("modalgate_store_error 1")
    })
    .await;
    proxy.logged("disk is full").await;
    let swapped = guests::version("text-bottleneck", 1);
    proxy.write("policies/text-bottleneck.wasm", &swapped);
    proxy.logged(&guests::label("text-bottleneck", &swapped)).await;

    std::fs::remove_file(ballast).unwrap();
    proxy.logged("the store takes writes again").await;
    let reply = proxy.as_unit("u").await;
    assert_eq!(
        proxy.feedback(json!({ "unit": "u", "metric": "solved", "value": 1 })).await.status,
        200
    );
    assert_eq!(proxy.api("decisions").await["decisions"][0]["request_id"], reply.request_id());
}

#[tokio::test]
async fn a_log_that_cannot_be_written_fails_no_call() {
    let (agent, (reserved, url)) = (Agent::text_only().await, closed_port());
    reserved.set_reuseaddr(true).unwrap();
    let (folder, mut command) =
        (Folder::with(&[("modalgate.toml", &agent.config(""))]), modalgate());
    command.args(["serve", "--admin-listen=127.0.0.1:0", "--listen", &url.replace("http://", "")]);
    command.current_dir(folder.path("")).env("MODALGATE_LOG", "modalgate=debug");
    command.stderr(Stdio::from(std::fs::File::create("/dev/full").unwrap()));
    let _proxy = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let send =
        async || http.post(format!("{url}/agents/a")).json(&message(&[text("hi")])).send().await;
    let reply = eventually("the proxy answers", async || send().await.ok()).await;
    assert_has(&reply.text().await.unwrap(), "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_neither_traffic_nor_a_stop() {
    let (agent, ports) = (Agent::text_only().await, [closed_port(), closed_port()]);
    let folder = Folder::with(&[(
        "modalgate.toml",
        &agent.config("policy = 'unruly'\npolicy_timeout = '1h'"),
    )]);
    folder.write("policies/unruly.wasm", &*guests::UNRULY);
    let mut command = modalgate();
    command.arg("serve").current_dir(folder.path("")).stderr(Stdio::piped());
    for (flag, (reserved, url)) in ["--listen", "--admin-listen"].iter().zip(&ports) {
        reserved.set_reuseaddr(true).unwrap();
        command.args([flag, &*url.replace("http://", "")]);
    }
    let mut proxy = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();

    let (http, [(_, url), (_, admin)]) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), &ports);
    let wordy = guests::order("log", Some(&"x".repeat(50_000)), &[text("hi")]);
    let send = || http.post(format!("{url}/agents/a")).json(&wordy);
    eventually("the proxy answers", async || send().send().await.ok()).await;
    for _ in 0..200 {
        Reply::to(send()).await.received();
    }
    let metrics = Reply::to(http.get(format!("{admin}/metrics"))).await.text;
    let dropped =
        metrics.lines().find_map(|it| it.strip_prefix("modalgate_dropped_log_lines_total "));
    assert!(dropped.unwrap().parse::<u32>().unwrap() > 0);

    run(Command::new("kill").arg(proxy.id().unwrap().to_string()));
    assert!(eventually("it exits", async || proxy.try_wait().unwrap()).await.success());
}

async fn under_ulimit(limit: &str, config: &str) -> Proxy {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("modalgate.toml"), config).unwrap();
    let mut command = Command::new("bash");
    command
        .args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)])
        .arg(modalgate().get_program());
    Proxy::launch(folder.into(), &mut command).await
}

#[tokio::test]
async fn routing_goes_on_when_the_store_reaches_the_limit_on_a_files_size() {
    let proxy = under_ulimit("-f 600", &split(&Agent::text_only().await, 1, 1)).await;
    until("the store fails", async || {
        proxy.as_unit("u").await.received();
        proxy.metric("store_error").await == 1
    })
    .await;
    proxy.as_unit("u").await.received();
}

#[tokio::test]
async fn policies_run_under_a_limit_on_address_space() {
    let config = Agent::text_only().await.config("policy = 'text-bottleneck'");
    let proxy = under_ulimit("-v 8000000", &config).await;
    proxy.logged("ulimit -v").await;
    for reply in
        futures_util::future::join_all((0..50).map(|_| proxy.post(message(&[data()])))).await
    {
        assert_eq!(reply.received()[0]["text"], r#"{"order":7}"#);
    }
}
