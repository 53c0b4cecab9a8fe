use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::direction::Result;
use super::time;
use super::translator::Translator;
use crate::a2a::call::Call;
use crate::a2a::part::Content;
use crate::a2a::protocol::Method;
use crate::a2a::protocol::Protocol::{self, Flat, V01, V1, V03};
use crate::a2a::sse;

const PAIRS: [(Protocol, Protocol); 8] =
    [(V1, V03), (V1, V01), (V1, Flat), (V03, V1), (V03, V01), (V03, Flat), (V01, V1), (V01, V03)];

/// What the generator puts in that some generation cannot hold.
const UNFIT: [&str; 6] =
    ["big", "referenceTaskIds", "extensions", "tenant", "blocking", "returnImmediately"];

/// Makes valid objects of one generation.
struct Maker {
    random: fastrand::Rng,
    protocol: Protocol,
}

impl Maker {
    fn of<T>(&self, current: T, v03: T, v01: T) -> T {
        match self.protocol {
            V1 => current,
            V03 => v03,
            _ => v01,
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn text(&mut self) -> Value {
        self.pick(&["hi", "é \"\\\n\u{2028}😀", "{\"raw\":1}", " "]).into()
    }

    fn free(&mut self) -> Value {
        let unfit = json!({ "big": 9007199254740993u64 });
        let usual =
            [json!({ "kind": "x", "file": [1.5, -2, null] }), json!({ "raw": { "parts": true } })];
        if self.protocol != V1 && self.random.u8(..30) == 0 { unfit } else { self.pick(&usual) }
    }

    /// Sets each field one time in `odds`.
    fn maybe<const N: usize>(&mut self, object: &mut Value, odds: u8, fields: [(&str, Value); N]) {
        for (key, value) in fields {
            if !key.is_empty() && self.random.u8(..odds) == 0 {
                object[key] = value;
            }
        }
    }

    fn with_extras(&mut self, mut object: Value) -> Value {
        let fields = [("metadata", self.free()), ("later", self.text())];
        self.maybe(&mut object, 3, fields);
        object
    }

    fn part(&mut self) -> Value {
        let [bytes, link, media_type, name] =
            self.of(["raw", "url", "mediaType", "filename"], OLDER_FILE, OLDER_FILE);
        let content =
            Vec::from_iter((0..self.random.usize(1..9)).map(|_| self.random.u8(128..200)));
        let mut file = self.pick(&[
            json!({ bytes: STANDARD.encode(content) }),
            json!({ link: "https://a.example/b?c" }),
        ]);
        self.maybe(&mut file, 2, [(media_type, json!("audio/wav")), (name, json!("é.bin"))]);
        let (tag, mut part) = match self.random.u8(..3) {
            0 => ("text", json!({ "text": self.text() })),
            1 => ("data", json!({ "data": self.free() })),
            _ if self.protocol == V1 => return self.with_extras(file),
            _ => ("file", json!({ "file": file })),
        };
        match self.of("", "kind", "type") {
            "" => {
                let scalar = (if tag == "data" { tag } else { "" }, json!([1]));
                self.maybe(
                    &mut part,
                    20,
                    [("mediaType", json!("text/html")), ("filename", json!("a")), scalar],
                );
            }
            key => part[key] = tag.into(),
        }
        self.with_extras(part)
    }

    fn parts(&mut self) -> Value {
        (0..self.random.usize(1..4)).map(|_| self.part()).collect()
    }

    fn message(&mut self) -> Value {
        let role =
            self.pick(&self.of(["ROLE_USER", "ROLE_AGENT"], ["user", "agent"], ["user", "agent"]));
        let mut message = self.of(
            json!({ "messageId": "m" }),
            json!({ "messageId": "m", "kind": "message" }),
            json!({}),
        );
        (message["role"], message["parts"]) = (role.into(), self.parts());
        if self.protocol != V01 {
            self.maybe(
                &mut message,
                20,
                [("referenceTaskIds", json!(["r"])), ("extensions", json!(["urn:x"]))],
            );
        }
        self.with_extras(message)
    }

    fn send(&mut self) -> Value {
        let mut params = json!({ "message": self.message() });
        let mut options = self.of(json!({}), json!({ "blocking": true }), json!({ "id": "t" }));
        let push =
            self.of("taskPushNotificationConfig", "pushNotificationConfig", "pushNotification");
        let hurry = self.of(("returnImmediately", true), ("blocking", false), ("", false));
        let modes =
            (self.of("acceptedOutputModes", "acceptedOutputModes", ""), json!(["text/plain"]));
        self.maybe(
            &mut options,
            8,
            [
                ("historyLength", json!(2)),
                (push, json!({ "url": "https://a.example" })),
                (hurry.0, hurry.1.into()),
                modes,
            ],
        );
        if self.protocol == V01 {
            self.maybe(&mut options, 2, [("sessionId", json!("c"))]);
            options["message"] = params["message"].take();
            return self.with_extras(options);
        }
        self.maybe(&mut params["message"], 2, [("taskId", json!("t")), ("contextId", json!("c"))]);
        self.maybe(&mut params, 20, [(self.of("tenant", "", ""), json!("x"))]);
        params["configuration"] = options;
        self.with_extras(params)
    }

    fn task(&mut self) -> Value {
        let states = [
            "submitted",
            "working",
            "input-required",
            "completed",
            "canceled",
            "failed",
            "rejected",
            "auth-required",
        ];
        let state = self.pick(&states[..self.of(8, 8, 6)]);
        let current = format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_"));
        let mut status = json!({ "state": self.of(&*current, state, state) });
        let fields =
            [("message", self.message()), ("timestamp", json!("2026-01-02T03:04:05.678Z"))];
        self.maybe(&mut status, 2, fields);
        let artifacts = (0..self.random.usize(..3)).map(|index| {
            let named = json!({ "artifactId": format!("artifact-{index}") });
            let mut artifact = self.of(named.clone(), named, json!({ "index": index }));
            (artifact["name"], artifact["parts"]) = (self.text(), self.parts());
            self.with_extras(artifact)
        });
        let mut task =
            json!({ "id": "t", "status": status, "artifacts": artifacts.collect::<Value>() });
        task[self.of("contextId", "contextId", "sessionId")] = "c".into();
        let fields = [("history", json!([self.message()]))];
        self.maybe(&mut task, 2, fields);
        self.maybe(&mut task, 1, [(self.of("", "kind", ""), json!("task"))]);
        self.with_extras(task)
    }
}

const OLDER_FILE: [&str; 4] = ["bytes", "uri", "mimeType", "name"];

fn call(protocol: Protocol, method: Method, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method.name_in(protocol), "params": params })
}

fn translator(call: &Value, caller: Protocol, agent: Protocol) -> (Call, Translator) {
    let (mut envelope, parsed) = Call::parse(call.to_string().into(), 99);
    let parsed = parsed.unwrap_or_else(|invalid| panic!("{call}: {invalid}"));
    envelope.protocol = caller;
    let translator = Translator::new(&parsed, &envelope, agent, &parsed.ids, None);
    (parsed, translator)
}

fn request(params: &Value, from: Protocol, to: Protocol) -> Result<Value> {
    let (call, mut translator) = translator(&call(from, Method::Send, params), from, to);
    let request = translator.request(&call, call.parts())?;
    Ok(serde_json::from_slice::<Value>(&request.body.concat()).unwrap()["params"].take())
}

fn task(task: &Value, from: Protocol, to: Protocol) -> Result<Value> {
    let (_, mut translator) = translator(&call(to, Method::Get, &json!({ "id": "t" })), to, from);
    let (_, reply) =
        translator.reply(200, &json!({ "id": 7, "result": task }).to_string().into())?;
    Ok(serde_json::from_slice::<Value>(&reply).unwrap()["result"].take())
}

/// Without what says nothing: an empty list or configuration, and the ids that 0.1 messages lack.
fn essence(json: &Value, by_01: bool) -> Value {
    match json {
        Value::Array(items) => items.iter().map(|it| essence(it, by_01)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, it)| (key, essence(it, by_01)));
            let is_void = |key: &str, it: &Value| {
                *it == json!([]) || *it == json!({}) || (by_01 && key == "messageId")
            };
            fields.filter(|(key, it)| !is_void(key, it)).collect()
        }
        other => other.clone(),
    }
}

/// With all that was set aside in metadata put back.
fn restored(json: Value, protocol: Protocol) -> Value {
    let mut object: Value = match json {
        Value::Array(items) => return items.into_iter().map(|it| restored(it, protocol)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key, restored(it, protocol))).collect()
        }
        other => return other,
    };
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return object;
    };
    let (aside, is_wrapped) = (
        metadata.remove("modalgate").unwrap_or_default(),
        metadata.remove("data_part_compat").is_some(),
    );
    if is_wrapped {
        object["data"] = object["data"]["value"].take();
    }
    for (key, value) in aside.as_object().into_iter().flatten() {
        match (key.as_str(), value.as_str()) {
            ("state", Some(state)) if protocol == V1 => {
                object["status"]["state"] =
                    format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_")).into();
            }
            ("state", _) => object["status"]["state"] = value.clone(),
            _ => object[key] = value.clone(),
        }
    }
    object
}

fn assert_lossless_or_refused(
    make: fn(&mut Maker) -> Value,
    carry: fn(&Value, Protocol, Protocol) -> Result<Value>,
) {
    for (from, to) in PAIRS {
        let (mut maker, mut refused) =
            (Maker { random: fastrand::Rng::with_seed(5), protocol: from }, 0);
        for _ in 0..400 {
            let original = make(&mut maker);
            match carry(&original, from, to) {
                Ok(there) => {
                    let back = restored(carry(&there, to, from).unwrap(), from);
                    assert_eq!(
                        essence(&back, to.is_01()),
                        essence(&original, to.is_01()),
                        "by way of {there}"
                    );
                }
                Err(error) => {
                    let key = error.field.rsplit('.').next().unwrap();
                    assert!(UNFIT.iter().any(|it| key.ends_with(it)), "{error} in {original}");
                    assert!(
                        original.to_string().contains(&format!("\"{key}\"")),
                        "{error} in {original}"
                    );
                    refused += 1;
                }
            }
        }
        assert!(refused < 300, "{refused} refused from {from} to {to}");
    }
}

#[test]
fn a_message_makes_the_round_trip_whole_or_is_refused() {
    assert_lossless_or_refused(Maker::send, request);
}

#[test]
fn a_task_makes_the_round_trip_whole_or_is_refused() {
    assert_lossless_or_refused(Maker::task, task);
}

#[test]
fn the_part_index_agrees_with_a_full_parse_in_every_generation() {
    for protocol in [V1, V03, V01] {
        let mut maker = Maker { random: fastrand::Rng::with_seed(6), protocol };
        let [bytes, link, media_type, name] =
            maker.of(["raw", "url", "mediaType", "filename"], OLDER_FILE, OLDER_FILE);
        for _ in 0..1000 {
            let params = maker.send();
            let (call, _) = translator(&call(protocol, Method::Send, &params), protocol, V1);
            let (indexed, parsed) =
                (&call.message.unwrap().parts, params["message"]["parts"].as_array().unwrap());
            assert_eq!(indexed.len(), parsed.len());
            for (indexed, part) in indexed.iter().zip(parsed) {
                let file = part.get("file").unwrap_or(part);
                let (found, expected) = match &indexed.content {
                    Content::Text(_) => (json!(indexed.text()), &part["text"]),
                    Content::Data(json) => (serde_json::from_slice(json).unwrap(), &part["data"]),
                    Content::Inline(it) => (STANDARD.encode(it.read(0, 99)).into(), &file[bytes]),
                    Content::Url(url) => (json!(url), &file[link]),
                    Content::Withheld(_) => unreachable!(),
                };
                assert_eq!((&found, &json!(indexed.filename)), (expected, &file[name]));
                assert!(file.get(media_type).is_none_or(|it| *it == indexed.media_type));
            }
        }
    }
}

/// The caller's events for a whole stream of the agent's.
fn stream(events: &[Value], from: Protocol, to: Protocol) -> Vec<Value> {
    let params = json!({ "message": { "parts": [{ "text": "hi" }] } });
    let (_, mut translator) = translator(&call(to, Method::Stream, &params), to, from);
    let mut written: Vec<Bytes> = Vec::new();
    for event in events {
        written.extend(
            translator.event(&json!({ "id": 7, "result": event }).to_string().into()).unwrap(),
        );
    }
    written.extend(translator.closing());
    let data = written.iter().filter_map(sse::data);
    data.map(|it| serde_json::from_slice::<Value>(&it).unwrap()["result"].take()).collect()
}

#[test]
fn a_stream_gains_the_opening_task_and_the_final_flag_that_its_caller_expects() {
    let chunk =
        |append| json!({ "id": "t", "artifact": { "index": 0, "append": append, "parts": [] } });
    let done = json!({ "id": "t", "status": { "state": "completed" }, "final": true });
    let current = stream(&[chunk(false), chunk(true), chunk(false), done], V01, V1);
    assert_eq!(current[0]["task"]["status"]["state"], "TASK_STATE_WORKING");
    let chunks = current[1..4].iter().map(|it| &it["artifactUpdate"]);
    assert_eq!(
        chunks.map(|it| json!([it["artifact"]["artifactId"], it["append"]])).collect::<Value>(),
        json!([["artifact-0", false], ["artifact-0", true], ["artifact-0-2", false]])
    );
    let finals = |events: &[Value]| -> Value {
        stream(events, V1, V03).iter().map(|it| it["final"].clone()).collect()
    };
    assert_eq!(finals(&current), json!([null, null, null, null, true]));
    let waiting = json!({ "statusUpdate": { "taskId": "t", "status": { "state": "TASK_STATE_AUTH_REQUIRED" } } });
    assert_eq!(finals(&[waiting]), json!([false, true]));
}

#[test]
fn a_timestamp_is_put_in_utc_unless_its_zone_is_unknown() {
    let cases = [
        (json!("2026-01-02T03:04:05.678901+00:00"), Some("2026-01-02T03:04:05.678901Z")),
        (json!("2026-01-01T00:30:00+01:00"), Some("2025-12-31T23:30:00Z")),
        (json!("2026-01-01T00:30:00-05:30"), Some("2026-01-01T06:00:00Z")),
        (json!(86400), Some("1970-01-02T00:00:00Z")),
        (json!("2026-01-02T03:04:05"), None),
        (json!(1e300), None),
    ];
    for (timestamp, expected) in cases {
        assert_eq!(time::in_utc(&timestamp).as_deref(), expected);
    }
}
