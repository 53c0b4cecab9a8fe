//! A large component runs as baseline code until it is optimised, under the same limits.

use crate::support::guests::{UNRULY, label, order};
use crate::support::*;

/// The unruly guest, with a custom section of 8 MiB.
fn large() -> Vec<u8> {
    let size = [0x80, 0x80, 0x80, 0x04];
    [&UNRULY[..], &[0], &size, &[1, b'p'], &vec![0; (8 << 20) - 2]].concat()
}

#[tokio::test]
async fn it_keeps_its_label_and_its_state_when_the_optimised_code_takes_over() {
    let proxy = guests::with_unruly(&Agent::text_only().await, "policy = 'unruly'").await;
    proxy.write("unruly.wasm", large());
    assert_eq!(proxy.command(&["policy", "push", "unruly.wasm"]).await.0, 0);
    let count = json!([["count", "calls", 1, u32::MAX]]);
    assert_eq!(proxy.script(count.clone()).await, json!([{ "Ok": 1.0 }]));
    assert_eq!(proxy.logged("policy optimised").await["policy"], label("unruly", &large()));
    assert_eq!(proxy.script(count).await, json!([{ "Ok": 2.0 }]));
}

/// `policy replay` never optimises a large component.
#[tokio::test]
async fn baseline_code_is_stopped_at_its_deadline_its_memory_and_its_stack() {
    let proxy = Proxy::before(&Agent::text_only().await, "capture = true").await;
    for what in ["nothing", "loop", "sleep", "memory", "stack", "trap"] {
        proxy.post(order(what, None, &[text("hi")])).await;
    }
    proxy.write("large.wasm", large());
    let printed = proxy.command(&["policy", "replay", "large.wasm", "--timeout=1s"]).await.1;
    for expected in
        ["1 the same, 5 changed", "deadline", "out of memory", "out of stack", "trapped"]
    {
        assert_has(&printed, expected);
    }
}
