//! The policy interface of wit/policy.wit in plain Rust. `modalgate policy new` wrote this file.

#![allow(dead_code, unused_imports, reason = "a policy uses only some of the interface")]

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use bindings::modalgate::policy::host::{
    Attempt, Entity, Field, Health, Level, Load, Prices, Response, Stage, Tally, count, embed,
    entities, log, outcomes, record_metric, set_reply_header, state_get, state_set,
    state_set_secret,
};
pub use bindings::modalgate::policy::types::{Decision, Modality, RefusalKind};
use bindings::modalgate::policy::{host, types};

pub mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "policy" });
    export!(Router);

    /// [`policy!`](super::policy) implements the exports for it.
    pub struct Router;
}

// What a policy is told

/// One part of the message. Its content is fetched from the host when it is asked for.
#[derive(Debug)]
pub struct Part {
    pub index: u32,
    pub modality: Modality,
    pub media_type: String,
    pub filename: Option<String>,
    /// In bytes. A part that is given by URL has none.
    pub size: Option<u64>,
    pub url: Option<String>,
    pub transcodable: bool,
}

impl Part {
    fn new((index, part): (u32, types::Part)) -> Self {
        let types::Part { modality, media_type, filename, size, url, transcodable } = part;
        Self { index, modality, media_type, filename, size, url, transcodable }
    }

    pub fn is_file(&self) -> bool {
        !matches!(self.modality, Modality::Text | Modality::Data)
    }

    /// A text part's text, or a data part's JSON. It is empty for a file.
    pub fn text(&self) -> String {
        host::text(self.index).unwrap_or_default()
    }

    /// A data part's value.
    pub fn data(&self) -> Option<Value> {
        (self.modality == Modality::Data).then(|| decode(host::text(self.index)))?
    }

    /// Up to `length` bytes of an inline file. A file that is given by URL has none.
    pub fn read(&self, offset: u64, length: u32) -> Vec<u8> {
        host::bytes(self.index, offset, length)
    }

    pub fn metadata(&self, key: &str) -> Option<Value> {
        decode(host::part_metadata(self.index, key))
    }

    /// The file's text, from the named transcoder or else the usual one, or why there is none.
    pub fn transcript(&self, transcoder: Option<&str>) -> Result<String, String> {
        host::transcript(self.index, transcoder)
    }

    /// The words in the file, as the text that [`mask`] takes ranges of, or why it cannot be read.
    pub fn file_text(&self) -> Result<String, String> {
        host::file_text(self.index)
    }

    pub fn transcoder_load(&self, transcoder: Option<&str>) -> Option<Load> {
        host::transcoder_load(self.index, transcoder)
    }

    /// The media types that [`convert`] can turn this part into.
    pub fn conversions(&self) -> Vec<String> {
        host::conversions(self.index)
    }
}

/// An agent that the message may go to.
#[derive(Debug)]
pub struct Agent {
    pub index: u32,
    pub name: String,
    pub input_modes: Vec<String>,
    pub output_modes: Vec<String>,
    accepts: Vec<bool>,
}

impl Agent {
    fn new((index, agent): (u32, types::Agent)) -> Self {
        let types::Agent { name, input_modes, output_modes, accepts } = agent;
        Self { index, name, input_modes, output_modes, accepts }
    }

    /// Whether the agent's card declares the part's media type. It is always true for text.
    pub fn accepts(&self, part: &Part) -> bool {
        self.accepts[part.index as usize]
    }

    pub fn card(&self) -> Option<Value> {
        decode(host::card(self.index))
    }

    pub fn health(&self) -> Health {
        host::agent_health(self.index).expect("the host offered this agent")
    }

    /// What the part would cost at this agent. `as_text` is none if it cannot be transcoded.
    pub fn price(&self, part: &Part) -> Prices {
        host::price(part.index, self.index)
    }
}

#[derive(Debug)]
pub struct Request {
    pub parts: Vec<Part>,
    pub agents: Vec<Agent>,
    pub priority: Option<f64>,
    pub caller: Option<String>,
    pub context_id: Option<String>,
    pub accepted_output_modes: Vec<String>,
}

impl From<types::Request> for Request {
    fn from(request: types::Request) -> Self {
        Self {
            parts: (0..).zip(request.parts).map(Part::new).collect(),
            agents: (0..).zip(request.agents).map(Agent::new).collect(),
            priority: request.priority,
            caller: request.caller,
            context_id: request.context_id,
            accepted_output_modes: request.accepted_output_modes,
        }
    }
}

impl Request {
    /// The text parts, joined by line breaks.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter(|part| part.modality == Modality::Text);
        Vec::from_iter(texts.map(Part::text)).join("\n")
    }

    /// The first of the agents that accept the most parts.
    pub fn best_agent(&self) -> &Agent {
        let misfits = |agent: &&Agent| agent.accepts.iter().filter(|accepted| !**accepted).count();
        self.agents.iter().min_by_key(misfits).expect("the host offers at least one agent")
    }

    /// The actions that forward every part as it came.
    pub fn unchanged(&self) -> Vec<Action> {
        self.parts.iter().map(|_| native()).collect()
    }

    /// A value of the message's metadata, or else of the request's.
    pub fn metadata(&self, key: &str) -> Option<Value> {
        decode(host::metadata(key))
    }

    pub fn header(&self, name: &str) -> Option<String> {
        host::header(name)
    }

    /// A claim of the caller's verified JWT.
    pub fn claim(&self, name: &str) -> Option<Value> {
        decode(host::claim(name))
    }

    pub fn stage(&self) -> Stage {
        host::current_stage()
    }

    pub fn continues_task(&self) -> bool {
        host::continues_task()
    }

    /// The earlier attempts, when the message is being decided again.
    pub fn attempts(&self) -> Vec<Attempt> {
        host::attempts()
    }

    /// All that the sender wrote outside the parts' content, such as metadata and file names.
    pub fn fields(&self) -> Vec<Field> {
        host::fields()
    }

    /// The task that the message or the reply belongs to, once it has one.
    pub fn task_id(&self) -> Option<String> {
        host::task_id()
    }

    /// Whether the parts are the agent's, and not the caller's or their echo in a history.
    #[allow(clippy::wrong_self_convention, reason = "it has this name in the interface")]
    pub fn from_agent(&self) -> bool {
        host::from_agent()
    }

    /// Whether more of this text will follow. The `release` option says how much of it may go on.
    pub fn is_unfinished(&self) -> bool {
        host::is_unfinished()
    }
}

fn decode(json: Option<String>) -> Option<Value> {
    json?.parse().ok()
}

// What becomes of each part

#[derive(Debug, Clone)]
pub struct Action {
    action: types::Action,
    /// The name of one of the plan's options, and this part's entry there.
    option: Option<(&'static str, Value)>,
}

impl From<types::Action> for Action {
    fn from(action: types::Action) -> Self {
        Self { action, option: None }
    }
}

/// Forwards the part as it came.
pub fn native() -> Action {
    types::Action::Native.into()
}

/// Forwards the part as text. The plan fails if the transcoder does not take the part.
pub fn transcode(transcoder: Option<&str>) -> Action {
    types::Action::Transcode(transcoder.map(String::from)).into()
}

/// Transcodes a file that has a transcoder, and forwards any other part as it came.
pub fn as_text(part: &Part) -> Action {
    if part.transcodable && part.is_file() { transcode(None) } else { native() }
}

/// Forwards this text in the part's place.
pub fn replace(text: impl Into<String>) -> Action {
    types::Action::Replace(text.into()).into()
}

/// Forwards these A2A 1.0 parts, such as `json!({ "data": {} })`, in the part's place.
pub fn rewrite(parts: impl IntoIterator<Item = Value>) -> Action {
    types::Action::Rewrite(Value::from_iter(parts).to_string()).into()
}

pub fn omit() -> Action {
    types::Action::Omit.into()
}

/// Forwards the file in another format. `max_side` scales a picture down, in pixels.
pub fn convert(media_type: &str, max_side: Option<u32>) -> Action {
    let conversion = json!({ "mediaType": media_type, "maxSide": max_side });
    Action { option: Some(("convert", conversion)), ..native() }
}

/// Forwards the file without its hidden data, and without the words at these ranges of its text.
pub fn mask(ranges: impl IntoIterator<Item = std::ops::Range<usize>>) -> Action {
    let ranges = ranges.into_iter().map(|it| json!([it.start, it.end]));
    Action { option: Some(("mask", ranges.collect())), ..native() }
}

// What becomes of the message

/// `.into()` makes it a [`Decision`].
#[derive(Debug, Default)]
#[must_use]
pub struct Plan {
    agent: u32,
    actions: Vec<types::Action>,
    reason: String,
    options: Map<String, Value>,
}

impl Plan {
    /// By default, the first on offer.
    pub fn agent(self, agent: &Agent) -> Self {
        Self { agent: agent.index, ..self }
    }

    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..self }
    }

    /// Sets a header for the agent.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.option("headers")[name] = value.into();
        self
    }

    pub fn label(mut self, label: &str) -> Self {
        *self.option("label") = label.into();
        self
    }

    pub fn retry(mut self, retry: bool) -> Self {
        *self.option("retry") = retry.into();
        self
    }

    /// Sets new texts, by index in [`Request::fields`]. With this option, even empty, a data part
    /// that is rewritten as one data part keeps its metadata.
    pub fn fields(mut self, texts: impl IntoIterator<Item = (usize, String)>) -> Self {
        let fields = self.options.entry("fields").or_insert(json!({}));
        for (index, text) in texts {
            fields[index.to_string()] = text.into();
        }
        self
    }

    /// Marks this decision's counts as a quota: a message counts once, and not at all if a policy
    /// refuses it before it reaches an agent.
    pub fn quota(mut self, quota: bool) -> Self {
        *self.option("quota") = quota.into();
        self
    }

    /// Marks them instead as a guess of the message's cost, which replaces them once it is known.
    pub fn cost_quota(mut self) -> Self {
        *self.option("quota") = "cost".into();
        self
    }

    /// How many bytes of unfinished text go on now. Without it, none do.
    pub fn release(mut self, bytes: usize) -> Self {
        *self.option("release") = bytes.into();
        self
    }

    /// The chance, above 0 and at most 1, with which the policy chose this plan.
    pub fn probability(mut self, chance: f64) -> Self {
        *self.option("probability") = chance.into();
        self
    }

    fn option(&mut self, name: &str) -> &mut Value {
        self.options.entry(name).or_insert(Value::Null)
    }
}

impl From<Plan> for Decision {
    fn from(Plan { agent, actions, reason, options }: Plan) -> Self {
        let options = (!options.is_empty()).then(|| Value::Object(options).to_string());
        Self::Forward(types::Plan { agent, actions, reason, options })
    }
}

/// Sends the message on, with one action for each part.
pub fn forward(actions: impl IntoIterator<Item = Action>) -> Plan {
    let mut plan = Plan::default();
    for (index, Action { action, option }) in actions.into_iter().enumerate() {
        if let Some((name, entry)) = option {
            plan.option(name)[index.to_string()] = entry;
        }
        plan.actions.push(action);
    }
    plan
}

/// Replies with this text, and asks no agent.
pub fn answer(text: &str) -> Plan {
    answer_parts([json!({ "text": text })])
}

/// Replies with these A2A 1.0 parts, and asks no agent.
pub fn answer_parts(parts: impl IntoIterator<Item = Value>) -> Plan {
    let mut plan = Plan::default();
    *plan.option("answer") = Value::from_iter(parts);
    plan
}

/// Refuses the message. The caller sees `message`.
pub fn reject(message: impl Into<String>, kind: RefusalKind) -> Decision {
    Decision::Reject(types::Refusal { kind, message: message.into() })
}

// What a policy may ask of the host

/// Posts `body`, or makes a GET without one.
pub fn call_service(service: &str, path: &str, body: Option<&Value>) -> Result<Response, String> {
    host::call_service(service, path, body.map(Value::to_string).as_deref())
}

/// How close in meaning each candidate is to the text, from -1 to 1.
pub fn similarity(text: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<f32>, String> {
    host::similarity(text, &Vec::from_iter(candidates.iter().map(|it| it.as_ref().to_owned())))
}

// Exporting the policy

/// For a policy that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// Reads the type of settings that `route` takes.
pub fn read_settings<Settings: DeserializeOwned>(
    _route: fn(&Request, &Settings) -> Decision,
    json: &str,
) -> Result<Settings, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

/// With no WASI there is no standard error, so a panic's message goes to the log.
pub fn report_panics() {
    if cfg!(target_os = "unknown") {
        std::panic::set_hook(Box::new(|it| host::log(host::Level::Error, &it.to_string())));
    }
}

/// Makes `fn route(&Request, &Settings) -> Decision` the component's policy. Settings are refused
/// if serde cannot read them, or if the optional `fn check(&Settings) -> Result<(), String>` fails.
macro_rules! policy {
    ($route:path $(, $check:path)?) => {
        const _: () = {
            use $crate::modalgate::bindings::exports::modalgate::policy::router;
            use $crate::modalgate::{read_settings, report_panics};

            impl router::Guest for $crate::modalgate::bindings::Router {
                fn validate(json: String) -> Result<(), String> {
                    report_panics();
                    read_settings($route, &json)$(.and_then(|it| $check(&it)))?.map(drop)
                }

                fn route(request: router::Request, json: String) -> router::Decision {
                    report_panics();
                    let settings = read_settings($route, &json).expect("the host validated them");
                    $route(&request.into(), &settings)
                }
            }
        };
    };
}
pub(crate) use policy;
