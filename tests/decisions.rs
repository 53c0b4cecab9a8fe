//! Finding a message in the decision log.

use crate::support::experiment::split;
use crate::support::*;

on_both_stores!(each_filter_finds_its_messages_and_no_others);

async fn each_filter_finds_its_messages_and_no_others(store: Store) {
    let agent = Agent::text_only().await;
    let (_socket, dead) = closed_port();
    let others = format!("agents.b.url = {:?}\nagents.dead.url = {dead:?}\n", agent.url);
    let proxy = store.proxy(&(others + &split(&agent, 1, 0))).await;
    let long = "é'%".repeat(100);
    let first = proxy
        .post_with(with(message(&[data()]), "messageId", json!(long)), &[("modalgate-unit", "ann")])
        .await;
    let second =
        Reply::to(proxy.request("b").header("modalgate-unit", "ann").json(&message(&[data()])))
            .await;
    let third = Reply::to(proxy.request("dead").json(&message(&[data()]))).await;
    let ids = [&first, &second, &third].map(Reply::request_id);

    let search = async |filters: &[(&str, &str)]| {
        Reply::to(proxy.http.get(format!("{}/api/v1/decisions", proxy.admin)).query(filters)).await
    };
    let (task, policy) = (second.task(), first.header("modalgate-policy"));
    let cases: [(&[_], &[usize]); 17] = [
        (&[("id", ids[2])], &[2]),
        (&[("id", &long)], &[0]),
        (&[("id", task["id"].as_str().unwrap())], &[1]),
        (&[("id", task["contextId"].as_str().unwrap())], &[1]),
        (&[("id", "ann")], &[1, 0]),
        (&[("id", "ann"), ("from", ids[0])], &[0]),
        (&[("id", "ann"), ("agent", "b"), ("since", "1h")], &[1]),
        (&[("id", "an\0")], &[]),
        (&[("caller", "token:ann")], &[]),
        (&[("policy", "text-bottleneck")], &[0]),
        (&[("policy", policy)], &[0]),
        (&[("policy", "text")], &[]),
        (&[("arm", "x/text")], &[0]),
        (&[("error", "true")], &[2]),
        (&[("error", "agent_unreachable")], &[2]),
        (&[("error", "false"), ("limit", "1")], &[1]),
        (&[("until", "2020-01-01")], &[]),
    ];
    for (filters, expected) in cases {
        let reply = search(filters).await;
        let found =
            reply.json["decisions"].as_array().unwrap_or_else(|| panic!("{filters:?}: {reply:?}"));
        let found = Vec::from_iter(found.iter().map(|it| it["request_id"].as_str().unwrap()));
        assert_eq!(found, Vec::from_iter(expected.iter().map(|it| ids[*it])), "{filters:?}");
    }
    let entry = &search(&[("id", ids[1])]).await.json["decisions"][0];
    assert_eq!(json!([entry["unit"], entry["message_id"]]), json!(["ann", "m"]));

    for (name, value) in [("context_id", "c"), ("id", ""), ("since", "yesterday")] {
        let refused = search(&[(name, value)]).await;
        assert!(refused.status == 400 && refused.text.contains(name), "{refused:?}");
    }
    let printed = proxy.command(&["decisions", "--error"]).await.1;
    assert!(
        printed.contains(ids[2])
            && printed.contains("AGENT_UNREACHABLE")
            && !printed.contains(ids[0]),
        "{printed}"
    );
}
