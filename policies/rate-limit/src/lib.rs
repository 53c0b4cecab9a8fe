//! Refuses messages past a budget, and says when to come back.

mod window;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host::{self, Stage};
use modalgate::policy::types::{Action, Modality, Part, Plan, Refusal, RefusalKind};
use policy_heap as _;
use serde::Deserialize;
use window::Window;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(RateLimit);

/// The host hides a header with any of these in its name, so all callers would share one budget.
const HIDDEN: &str =
    "auth cookie key token secret password credential signature session jwt assertion";

struct RateLimit;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    limit: Option<f64>,
    window: String,
    per: String,
    of: Unit,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Messages,
    Bytes,
    Cost,
}

impl Default for Settings {
    fn default() -> Self {
        Self { limit: None, window: "1m".into(), per: "caller".into(), of: Unit::Messages }
    }
}

impl Settings {
    /// With the limit, and the present window.
    fn read(json: &str) -> Result<(Self, f64, Window), String> {
        let settings: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let limit = settings.limit.ok_or("`limit` is missing; it is the budget of one window")?;
        if limit < 0.0 || (limit.fract() != 0.0 && settings.of != Unit::Cost) {
            return Err(
                r#"`limit` must be 0 or more, and a whole number unless `of` is "cost""#.into()
            );
        }
        let window = Window::at(&settings.window, wasip2::clocks::wall_clock::now().seconds)?;
        Ok((settings, limit, window))
    }

    /// Messages that lack the header or the claim share one budget.
    fn spender(&self, request: &Request) -> Option<String> {
        match self.per.split_once(':') {
            Some(("header", name)) => host::header(name),
            Some((_, name)) => host::claim(name),
            None => request.caller.clone().filter(|_| self.per == "caller"),
        }
    }
}

impl Guest for RateLimit {
    fn validate(settings: String) -> Result<(), String> {
        let Settings { per, of, .. } = Settings::read(&settings)?.0;
        if of == Unit::Cost
            && host::metadata("modalgate.has_prices").is_some_and(|it| it == "false")
        {
            return Err(
                r#"`of` is "cost", which needs a `price` on an agent or a transcoder"#.into()
            );
        }
        let is_anonymous =
            host::metadata("modalgate.authenticates").is_some_and(|it| it == "false");
        match per.split_once(':') {
            _ if is_anonymous && (per == "caller" || per.starts_with("claim:")) => Err(format!(
                r#"`per` is {per:?}, which needs [auth] to tell callers apart; without it, set `per` to "all" or "header:NAME""#
            )),
            Some(("header", name))
                if HIDDEN.split(' ').any(|it| name.to_lowercase().contains(it)) =>
            {
                Err(format!(
                    r#"policies cannot read {name}, which may be a credential; use [auth] and "caller""#
                ))
            }
            Some(("header" | "claim", name)) if !name.is_empty() && name == name.trim() => Ok(()),
            None if per == "caller" || per == "all" => Ok(()),
            _ => Err(r#"`per` must be "caller", "header:NAME", "claim:NAME" or "all""#.into()),
        }
    }

    fn route(request: Request, settings: String) -> Decision {
        let (settings, limit, Window { name, seconds, left: reset }) =
            Settings::read(&settings).expect("the host validated the settings");
        let is_reply = host::current_stage() == Stage::Reply;
        let (unit, [least, amount]) = match settings.of {
            Unit::Messages => ("messages", [1.0; 2]),
            Unit::Bytes => ("bytes", [request.parts.iter().map(size).sum::<u64>() as f64; 2]),
            // The money is spent by then, and was counted with the message.
            Unit::Cost if is_reply => {
                return forward(&request, Unit::Cost, "a reply costs no more".into());
            }
            Unit::Cost => ("in cost", [f64::min, f64::max].map(|it| cost(&request, it))),
        };
        let spender = settings.spender(&request).map(|it| format!("={it}")).unwrap_or_default();
        let way = if is_reply { "reply " } else { "" };
        let key = format!("{name}{way}{unit} {}{spender}", settings.per);
        // It is let in on the least that it can cost. Until its cost is known the most is counted, so that
        // those which arrive together cannot all take the last of a budget.
        let counted = host::count(&key, amount, seconds).map(|it| rounded(it - amount + least));
        host::set_reply_header("ratelimit-reset", &reset.to_string());
        // A message whose cost is not known yet needs some of the budget to be left.
        let fits = |total: f64| {
            total < limit || (total == limit && (least > 0.0 || settings.of != Unit::Cost))
        };
        let message = match counted {
            Ok(total) if fits(total) => {
                host::set_reply_header("ratelimit-remaining", &rounded(limit - total).to_string());
                return forward(&request, settings.of, format!("{total} of {limit} {unit}"));
            }
            Ok(_) => {
                // What is refused is not spent, so a smaller message may still fit.
                let _ = host::count(&key, -amount, seconds);
                format!(
                    "the limit is {limit} {unit} in {}; try again in {reset} s",
                    settings.window
                )
            }
            Err(why) => format!("it cannot be counted: {why}"),
        };
        host::set_reply_header("ratelimit-remaining", "0");
        host::set_reply_header("retry-after", &reset.to_string());
        Decision::Reject(Refusal { kind: RefusalKind::Overloaded, message })
    }
}

/// What the message will cost by the fixed prices, if `pick` chooses among the agents and the ways.
fn cost(request: &Request, pick: fn(f64, f64) -> f64) -> f64 {
    let prices =
        host::metadata("modalgate.message_prices").and_then(|it| serde_json::from_str(&it).ok());
    let is_routed = host::current_stage() == Stage::Forward;
    let at_agent = |(agent, message): (u32, f64)| {
        let files = (0..).zip(&request.parts).filter(|(_, it)| it.modality != Modality::Text);
        let prices = files.map(|(part, _)| host::price(part, agent));
        let picked = prices.map(|it| {
            it.as_text.filter(|_| !is_routed).map_or(it.native, |text| pick(text, it.native))
        });
        message + picked.sum::<f64>()
    };
    (0..).zip::<Vec<f64>>(prices.unwrap_or_default()).map(at_agent).reduce(pick).unwrap_or(0.0)
}

/// To a billionth, which is how money is counted, so that ten times 0.1 is 1.
fn rounded(amount: f64) -> f64 {
    if amount.fract() == 0.0 { amount } else { (amount * 1e9).round() / 1e9 + 0.0 }
}

/// A `data:` URL is the file itself. Of any other URL, only the URL passes through.
fn size(part: &Part) -> u64 {
    let url = part.url.as_deref().unwrap_or_default();
    let length = match url.split_once(',') {
        Some((head, digits)) if head.starts_with("data:") && head.ends_with(";base64") => {
            digits.trim_end_matches('=').len() * 3 / 4
        }
        _ => url.len(),
    };
    part.size.unwrap_or(length as u64)
}

/// As a guard it changes nothing, and as the routing policy it does what capability-only does.
fn forward(request: &Request, unit: Unit, reason: String) -> Decision {
    let agents = (0..).zip(&request.agents);
    let best = agents.min_by_key(|(_, agent)| agent.accepts.iter().filter(|it| !**it).count());
    let ((index, agent), is_guard) =
        (best.expect("the host offers an agent"), host::current_stage() != Stage::Route);
    let actions = request.parts.iter().zip(&agent.accepts).map(|(part, accepted)| {
        let stays = is_guard || *accepted || !part.transcodable || part.modality == Modality::Data;
        if stays { Action::Native } else { Action::Transcode(None) }
    });
    let options =
        Some(if unit == Unit::Cost { r#"{"quota":"cost"}"# } else { r#"{"quota":true}"# }.into());
    Decision::Forward(Plan { agent: index, actions: actions.collect(), reason, options })
}
