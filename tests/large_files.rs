//! Files that go to an agent by URL.

use std::process::{Command, Stdio};

use crate::support::puppet::*;
use crate::support::python::Sdk;
use crate::support::*;

const CREDENTIALS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "gate"), ("AWS_SECRET_ACCESS_KEY", "hush-hush")];

fn video(bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut video = vec![0; bytes];
    random.fill(&mut video);
    video[..16].copy_from_slice(b"\0\0\0\x10ftypisom\0\0\0\0");
    video
}

/// An S3 server with the bucket `files`, and its URL.
async fn s3(folder: &Folder) -> (Server, String) {
    let held = [(); 9].map(|()| closed_port().0);
    let ports = held.map(|it| it.local_addr().unwrap().port());
    let names = [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port",
        "s3.port.grpc",
    ];
    let mut weed = Command::new(script("s3-server", &[]));
    weed.args("server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -volume.max=20 -master.volumeSizeLimitMB=256 -master.telemetry=false -s3.port.iceberg=0".split(' '));
    weed.args(names.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")));
    weed.envs(CREDENTIALS).current_dir(folder.path("")).stdout(Stdio::null()).stderr(Stdio::null());
    let server = Server::listening(&mut weed, ports[6]).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let made =
        client.post(format!("http://127.0.0.1:{}/buckets/files/", ports[4])).send().await.unwrap();
    assert!(made.status().is_success(), "{made:?}");
    (server, format!("http://127.0.0.1:{}", ports[6]))
}

#[tokio::test]
async fn a_large_video_reaches_an_agent_from_either_replica_by_way_of_a_bucket() {
    let (folder, video) = (Folder::with(&[]), video(30_000_000));
    let ((_s3, endpoint), agent) =
        (s3(&folder).await, Sdk::V1.agent(&["--fetch", "--input-modes=video/*"]));
    let environment = [CREDENTIALS[0], CREDENTIALS[1], ("AWS_ENDPOINT_URL", &endpoint)];
    let config = format!(
        "files.url = 's3://files/gate'\n[agents.a]\nurl = {:?}\nmax_inline = '1MB'",
        agent.url
    );
    let first = Proxy::start_in(&environment, &config).await;
    // The agent fetches from the first what the second has been sent.
    let second =
        Proxy::start_in(&environment, &format!("internal_url = {:?}\n{config}", first.url)).await;
    folder.write("clip.mp4", &video);
    let (file, mut peaks) =
        (format!("--file={}", folder.path("clip.mp4").display()), vec![first.peak_bytes()]);
    for proxy in [&second, &first] {
        let part =
            Sdk::V1.client(&format!("{}/agents/a", proxy.url), &[&file]).await["parts"][0].take();
        assert_eq!(
            [&part["sha256"], &part["filename"], &part["mediaType"]],
            [&sha256(&video), "clip.mp4", "video/mp4"]
        );
        assert!(proxy.last_decision().await["bytes"]["forwarded"].as_u64().unwrap() < 1000);
        peaks.push(first.peak_bytes());
    }
    assert!(peaks[1] - peaks[0] < video.len() * 2 / 3, "serving it took {peaks:?}");
}

#[tokio::test]
async fn a_file_is_served_in_ranges_never_as_a_page_and_only_until_its_end() {
    let agent = Agent::accepting(&["*/*"]).await;
    let proxy = Proxy::before(&agent, "max_inline = 20").await;
    let page = b"<html><script>alert(1)</script></html>";
    let parts = [text(&"long ".repeat(9)), file("image/png", b"small"), file("text/html", page)];
    let got =
        proxy.post_with(message(&parts), &[("host", "elsewhere.invalid")]).await.received().clone();
    assert_eq!(got[..2], parts[..2]);
    let url = got[2]["url"].as_str().unwrap();
    assert!(
        url.starts_with(&format!("{}/files/", proxy.url)) && got[2]["mediaType"] == "text/html",
        "{got:?}"
    );

    let fetch =
        async |url: &str, range: &str| Reply::to(proxy.http.get(url).header("range", range)).await;
    let whole = fetch(url, "lines=1").await;
    assert_eq!((whole.status, whole.text.as_bytes()), (200, &page[..]));
    assert_eq!(
        ["content-type", "content-disposition", "x-content-type-options"]
            .map(|it| whole.header(it)),
        ["application/octet-stream", "attachment", "nosniff"]
    );
    for (range, status, expected, stated) in [
        ("bytes=1-4", 206, "html", "bytes 1-4/38"),
        ("bytes=-5", 206, "html>", "bytes 33-37/38"),
        ("bytes=36-99", 206, "l>", "bytes 36-37/38"),
        ("bytes=38-", 416, "", "bytes */38"),
    ] {
        let part = fetch(url, range).await;
        assert_eq!(
            (part.status, &*part.text, part.header("content-range")),
            (status, expected, stated)
        );
    }
    for guess in [
        url.replace("/files/1", "/files/2"),
        format!("{url}/../../state.db"),
        format!("{}/files/", proxy.url),
    ] {
        assert_eq!(fetch(&guess, "").await.status, 404, "{guess}");
    }

    let proxy = Proxy::start(&format!(
        "files = {{ ttl = '1s', size = 50 }}\n{}",
        agent.config("max_inline = 20")
    ))
    .await;
    let url = proxy.send(&parts[2..]).await.received()[0]["url"].as_str().unwrap().to_owned();
    proxy.send(&[file("video/mp4", &video(51))]).await.assert_overloaded("files.size");
    until("it is deleted", async || {
        std::fs::read_dir(proxy.path(".modalgate/files")).unwrap().count() == 0
    })
    .await;
    assert_eq!(fetch(&url, "").await.status, 404);
    until("there is room again", async || proxy.send(&parts[2..]).await.status == 200).await;
}

#[tokio::test]
async fn the_file_is_what_the_guards_have_left_and_its_url_does_not_trouble_reply_guards() {
    let agent = Agent::accepting(&["*/*"]).await;
    let more = "max_inline = 20\nguards = [{ policy = 'redact', on = ['forward', 'reply'] }]";
    let proxy = Proxy::before(&agent, more).await;
    let sent = message(&[file("text/csv", b"name,card\nAda,4111 1111 1111 1111\n")]);
    for call in [sent.clone(), streamed(sent)] {
        let history = proxy.post(call).await.task()["history"].take();
        assert_eq!(words(&history), "(A file of type text/csv went to the agent by URL.)");
    }
    let got: Value = agent.calls()[0].body.parse().unwrap();
    let served =
        Reply::to(proxy.http.get(got["params"]["message"]["parts"][0]["url"].as_str().unwrap()))
            .await;
    assert_eq!(served.text, "name,card\nAda,[card number]\n");
    assert_eq!(proxy.post(hello()).await.received(), &[text("hi")]);
}

#[tokio::test]
async fn a_configuration_with_which_an_agent_could_not_fetch_is_refused() {
    let agent = "[agents.a]\nurl = 'http://agent.invalid'\nmax_inline = '1MB'";
    for (more, cause) in [
        ("", "needs `internal_url`"),
        ("listen = '0.0.0.0:8080'", "needs `internal_url`"),
        (
            "public_url = 'https://gate.invalid'\nstore.url = 'postgres://127.0.0.1:1/db'",
            "needs files.url",
        ),
        ("files.url = 'ftp://host/files'", "a directory or s3://"),
    ] {
        assert_has(
            &Folder::with(&[("modalgate.toml", &format!("{more}\n{agent}"))])
                .refusal("check")
                .await,
            cause,
        );
    }
}
