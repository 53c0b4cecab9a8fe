//! Each policy is charged for its own time alone, however busy the others keep the proxy.

use std::time::SystemTime;

use futures_util::future::{join_all, select_all};

use crate::support::guests::{UNRULY, order, with_unruly};
use crate::support::*;

const SAMPLES: usize = 9;

/// Agent `a` has a deadline that a few times its policy's work would meet, and sixteen times would
/// not. Agents `looping` and `shadowed` have a copy of that policy, with no deadline to speak of.
async fn with_a_tight_deadline(agent: &Agent) -> Proxy {
    let config = |deadline: &str| {
        let other = |name, role| {
            format!(
                "[agents.{name}]\nurl = {:?}\n{role} = 'copy'\npolicy_timeout = '1h'\n",
                agent.url
            )
        };
        let own = agent.config(&format!("policy = 'unruly'\npolicy_timeout = '{deadline}'"));
        own + &other("looping", "policy") + &other("shadowed", "shadow")
    };
    let files = [("policies/unruly.wasm", &UNRULY[..]), ("policies/copy.wasm", &UNRULY[..])];
    let proxy = Proxy::start_with(&config("1h"), &files).await;
    for _ in 0..SAMPLES {
        work(&proxy).await.received();
    }
    // The policy's own time, and the median of it, since one call may be held up or run unoptimised code.
    let log = proxy.api("decisions").await;
    let times = log["decisions"].as_array().unwrap().iter().map(|it| it["policy_ms"].as_f64());
    let mut times = Vec::from_iter(times.flatten());
    times.sort_by(f64::total_cmp);
    proxy.reconfigure(&config(&format!("{:.0}us", times[SAMPLES / 2] * 4000.0))).await;
    proxy
}

async fn work(proxy: &Proxy) -> Reply {
    proxy.post(order("work", None, &[text("hi")])).await
}

#[tokio::test]
async fn an_honest_policy_does_not_run_out_of_time_while_it_waits_for_its_other_calls() {
    let proxy = with_a_tight_deadline(&Agent::text_only().await).await;
    for _ in 0..3 {
        join_all((0..16).map(|_| work(&proxy))).await.iter().for_each(|it| _ = it.received());
    }
}

#[tokio::test]
async fn a_looping_policy_or_shadow_fails_no_other_policy() {
    let proxy = with_a_tight_deadline(&Agent::text_only().await).await;
    let endless = order("loop", None, &[text("hi")]);
    for _ in 0..16 {
        Reply::to(proxy.request("shadowed").json(&endless)).await.received();
    }
    let looping = join_all((0..16).map(|_| Reply::to(proxy.request("looping").json(&endless))));
    let honest = async {
        for _ in 0..10 {
            work(&proxy).await.received();
        }
    };
    tokio::select! {
        ended = looping => panic!("{ended:?}"),
        () = honest => {}
    }
}

#[tokio::test]
async fn a_configuration_whose_validation_ran_out_of_time_is_tried_again() {
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, "").await;
    let until = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 6;
    let more = format!("policy = 'unruly'\nsettings.slow_until = {until}");
    proxy.reconfigure(&agent.config(&more)).await;
    assert_has(&proxy.logged("is not in force").await.to_string(), "deadline");
    assert_has(proxy.send(&[text("hi")]).await.header("modalgate-policy"), "unruly@");
}

#[tokio::test]
async fn calls_that_loop_at_one_agent_do_not_shut_the_same_policy_out_of_another() {
    let agent = Agent::text_only().await;
    let keys = "policy = 'unruly'\npolicy_timeout = '1h'";
    let proxy =
        with_unruly(&agent, &format!("{keys}\n[agents.looping]\nurl = {:?}\n{keys}", agent.url))
            .await;
    let endless = order("loop", None, &[text("hi")]);
    let calls = (0..70).map(|_| Box::pin(Reply::to(proxy.request("looping").json(&endless))));
    let (refused, _, _still_looping) = select_all(calls).await;
    refused.assert_overloaded("instances are in use");
    proxy.send(&[text("hi")]).await.received();
}
