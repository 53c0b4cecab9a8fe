//! A policy that does whatever the message's `do` metadata tells it to, for testing the sandbox.

mod script;

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Plan, Refusal, RefusalKind};
use serde_json::{Value, json};
use wasip2::sockets::network::IpAddressFamily;

wit_bindgen::generate!({ path: "../../../wit", world: "policy" });
export!(Unruly);

struct Unruly;

static CALLS: AtomicU32 = AtomicU32::new(0);

impl Guest for Unruly {
    fn validate(settings: String) -> Result<(), String> {
        if settings.contains("spin_in_validate") {
            spin_for_ever();
        }
        let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
        while settings["slow_until"].as_u64() > Some(wasip2::clocks::wall_clock::now().seconds) {}
        Ok(())
    }

    fn route(request: Request, settings: String) -> Decision {
        let mut plan = Plan {
            agent: 0,
            actions: vec![Action::Native; request.parts.len()],
            reason: "as told".into(),
            options: None,
        };
        let setting =
            |key| Some(serde_json::from_str::<Value>(&settings).ok()?[key].as_str()?.to_owned());
        let [order, argument] = ["do", "with"].map(|key| setting(key).or_else(|| told(key)));
        match order.as_deref().unwrap_or_default() {
            "loop" => spin_for_ever(),
            "sleep" => wasip2::clocks::monotonic_clock::subscribe_duration(u64::MAX / 2).block(),
            "work" => (0..20_000_000).for_each(|step| _ = black_box(step)),
            "memory" => hoard(),
            "stack" => plan.agent = descend(0),
            "flood-log" => loop {
                host::log(host::Level::Error, "");
            },
            "flood-stderr" => loop {
                print(&"x".repeat(4000));
            },
            "trap" => give_up(),
            "log" => host::log(host::Level::Warn, &argument.unwrap_or_default()),
            "bad-agent" => plan.agent = 7,
            "no-actions" => plan.actions.clear(),
            "options" => plan.options = argument,
            "transcode" => plan.actions[0] = Action::Transcode(argument),
            "replace" => plan.actions[0] = Action::Replace(argument.unwrap_or_default()),
            "rewrite" => plan.actions[0] = Action::Rewrite(argument.unwrap_or_default()),
            "sign" => {
                let stage =
                    format!("{:?}", host::current_stage()).replace("Stage::", "").to_lowercase();
                let (text, name) =
                    (host::text(0).unwrap_or_default(), argument.unwrap_or_default());
                plan.actions[0] = Action::Replace(format!("{text} {name}:{stage}"));
            }
            "script" => {
                let answers = script::run(&argument.unwrap_or_default(), &request, &mut plan);
                plan.actions[0] = Action::Replace(answers.to_string());
            }
            "repeat" => {
                let times = argument.and_then(|it| it.parse().ok()).unwrap_or(0);
                (0..times).for_each(|_| _ = host::count("a caller's name", 1.0, 60));
            }
            "omit" => plan.actions[0] = Action::Omit,
            "report" => plan.actions[0] = Action::Replace(report(&request, &settings).to_string()),
            "transcript" => {
                let text = host::transcript(0, argument.as_deref())
                    .unwrap_or_else(|why| format!("no text: {why}"));
                plan.actions[0] = Action::Replace(text.to_uppercase());
            }
            "claim" => {
                let claim = host::claim(&argument.unwrap_or_default());
                plan.actions[0] = Action::Replace(claim.unwrap_or("none".into()));
            }
            "all-transcripts" => {
                (0..plan.actions.len() as u32).for_each(|part| _ = host::transcript(part, None))
            }
            "surroundings" => plan.actions[0] = Action::Replace(surroundings().to_string()),
            "omit-secrets" if host::text(0).is_some_and(|text| text.contains("secret")) => {
                plan.actions[0] = Action::Omit
            }
            "reject" => {
                let kind = match argument.as_deref() {
                    Some("forbidden") => RefusalKind::Forbidden,
                    Some("overloaded") => RefusalKind::Overloaded,
                    _ => RefusalKind::Content,
                };
                return Decision::Reject(Refusal { kind, message: "not today".into() });
            }
            _ => {}
        }
        Decision::Forward(plan)
    }
}

fn told(key: &str) -> Option<String> {
    serde_json::from_str(&host::metadata(key)?).ok()
}

fn print(text: &str) {
    let _ = wasip2::cli::stderr::get_stderr().blocking_write_and_flush(text.as_bytes());
}

#[inline(never)]
fn spin_for_ever() {
    print("about to spin\n");
    while black_box(true) {}
}

#[inline(never)]
fn hoard() {
    loop {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(8 << 20)));
    }
}

#[inline(never)]
fn descend(depth: u32) -> u32 {
    // No locals in linear memory, so that the host's stack is the one that runs out.
    if CALLS.load(Ordering::Relaxed) == u32::MAX {
        return depth;
    }
    descend(depth + 1).rotate_left(depth) ^ descend(depth + 2)
}

#[inline(never)]
fn give_up() {
    print("last words\nERROR a forged log line\n");
    panic!();
}

fn surroundings() -> Value {
    let health = host::agent_health(0).map(|it| {
        json!([it.messages, it.errors, it.open, it.median_ms <= it.p95_ms, it.p95_ms.is_some()])
    });
    let load = |name| host::transcoder_load(0, name).map(|it| [it.running, it.waiting, it.queue]);
    json!({
        "health": health,
        "load": [load(None), load(Some("nonesuch"))],
        "label": [host::part_metadata(0, "label"), host::part_metadata(0, "other")],
        "out_of_range": (host::agent_health(9).is_none(), host::part_metadata(9, "label"), host::transcript(9, None).is_err()),
    })
}

/// Everything that the guest can see of the message and of the machine.
fn report(request: &Request, settings: &str) -> Value {
    let parts = (0..).zip(&request.parts).map(|(index, part)| {
        json!({
            "modality": format!("{:?}", part.modality),
            "media_type": part.media_type,
            "filename": part.filename,
            "size": part.size,
            "url": part.url,
            "transcodable": part.transcodable,
            "text": host::text(index),
            "bytes": host::bytes(index, 1, 3),
        })
    });
    let headers = ["X-Team", "authorization", "cookie", "x-api-key", "not a name"];
    json!({
        "calls": CALLS.fetch_add(1, Ordering::Relaxed) + 1,
        "environment": wasip2::cli::environment::get_environment().len(),
        "directories": wasip2::filesystem::preopens::get_directories().len(),
        "tcp": wasip2::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok(),
        "udp": wasip2::sockets::udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).is_ok(),
        "parts": parts.collect::<Vec<_>>(),
        "accepts": request.agents[0].accepts,
        "priority": request.priority,
        "context": request.context_id,
        "output_modes": request.accepted_output_modes,
        "headers": headers.map(host::header),
        "card": host::card(0),
        "out_of_range": (host::text(99), host::bytes(99, u64::MAX, u32::MAX), host::card(99)),
        "settings": settings,
    })
}
