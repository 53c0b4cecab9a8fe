//! The programs that decode files: what becomes of one that fails, and of one whose caller or proxy is gone.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;

use base64::prelude::*;

use crate::support::media::OCR;
use crate::support::*;

const HEIC: &[u8] = include_bytes!("../host/src/samples/white.heic");

/// A folder with this `heif-convert` in it, and the `PATH` on which that comes first.
fn with_decoder(script: &str) -> (Folder, String) {
    let folder = Folder::with(&[]);
    folder.write("heif-convert", format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(folder.path("heif-convert"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let path = format!("{}:{}", folder.path("").display(), std::env::var("PATH").unwrap());
    (folder, path)
}

#[tokio::test]
async fn no_decoder_and_no_photo_outlives_its_caller_or_a_killed_proxy() {
    let mail =
        "Subject: a\r\nContent-Type: image/heic\r\nContent-Transfer-Encoding: base64\r\n\r\n";
    let mail =
        file("message/rfc822", format!("{mail}{}\r\n", BASE64_STANDARD.encode(HEIC)).as_bytes());
    for (part, is_killed) in [(&mail, false), (&mail, true), (&file("image/heic", HEIC), true)] {
        let (folder, path) = with_decoder(r#"echo $$ > "${0%/*}/pid"; exec sleep 600"#);
        let (temporary, agent) = (tempfile::tempdir().unwrap(), Agent::text_only().await);
        let variables = [("PATH", &*path), ("TMPDIR", temporary.path().to_str().unwrap())];
        let proxy = Proxy::start_in(&variables, &agent.config(OCR)).await;
        let call = proxy
            .http
            .post(format!("{}/agents/a", proxy.url))
            .json(&message(std::slice::from_ref(part)));
        let call = tokio::spawn(call.send());
        let pid = eventually("the decoder runs", async || {
            std::fs::read_to_string(folder.path("pid")).ok()?.trim().parse::<u32>().ok()
        })
        .await;
        let folders = || std::fs::read_dir(&temporary).unwrap().count();
        assert_eq!(folders(), 1);

        if is_killed {
            drop(proxy)
        } else {
            call.abort()
        }
        until("the decoder and the photo are gone", async || {
            let command = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            command.is_empty() && folders() == 0
        })
        .await;
    }
}

#[tokio::test]
async fn a_decoder_that_lacks_a_plugin_or_is_too_old_is_not_taken_for_a_damaged_file() {
    for (complaint, cause) in [
        ("Error while loading plugin: No decoding plugin installed", "libheif-plugin-libde265"),
        ("Invalid input: Unspecified: Too many auxiliary image references", "version 1.18"),
    ] {
        let (_folder, path) = with_decoder(&format!("echo '{complaint}' >&2; exit 1"));
        let agent = Agent::text_only().await;
        let proxy = Proxy::start_in(&[("PATH", &path)], &agent.config(OCR)).await;
        proxy.send(&[file("image/heic", HEIC)]).await.assert_error(-32005, cause);

        let mut check = modalgate();
        check.current_dir(proxy.path("")).env("PATH", &path).args(["check", "--json"]);
        let report = tokio::task::spawn_blocking(move || run(&mut check)).await.unwrap();
        let report = String::from_utf8(report).unwrap();
        assert_has(&report, cause);
        assert_eq!(report.matches("fails on a sample").count(), 1, "{report}");
    }
}
