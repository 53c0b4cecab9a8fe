//! What holds for any input. The fuzz targets look for inputs that break it, and tests keep those.

use bytes::Bytes;
use serde_json::{Value, json};

use super::accumulator::ReplyAccumulator;
use super::call::Call;
use super::envelope::{self, Envelope};
use super::ids::Ids;
use super::message::Message;
use super::part::{Content, Part};
use super::protocol::{Method, Protocol};
use super::reply::Reply;
use super::splice::Provenance;
use super::sse::{self, Events};
use super::translate::{self, Translator};

const AGENTS: [Protocol; 5] =
    [Protocol::V1, Protocol::Rest, Protocol::V03, Protocol::V01, Protocol::Flat];

/// A request is refused with valid JSON, or it is JSON and every agent gets the parts that the policy saw.
pub fn request(input: &[u8]) {
    let (envelope, call) = Call::parse(Bytes::copy_from_slice(input), 64);
    assert!(is_json(&envelope.result(json!({}).into())));
    let Ok(call) = call else { return };
    assert!(is_json(&call.body));
    let seen = call.message.as_deref().map(contents);
    for agent in AGENTS.into_iter().filter(|agent| !agent.is_like(call.protocol)) {
        let ids = if agent.is_01() { call.ids.clone().or(&names()) } else { call.ids.clone() };
        let Ok(request) =
            Translator::new(&call, &envelope, agent, &ids, None).request(&call, call.parts())
        else {
            continue;
        };
        let body = Bytes::from(request.body.concat());
        assert!(body.is_empty() || is_json(&body));
        if seen.is_some() {
            let sent = match agent {
                Protocol::Rest => Call::of_params(call.method, body, 64),
                _ => Call::parse(body, 64).1,
            };
            let sent = sent.unwrap_or_else(|invalid| panic!("for {agent}: {invalid}"));
            assert_eq!(sent.message.as_deref().map(contents), seen, "for {agent}");
        }
    }

    let Some(message) = &call.message else { return };
    message.priority(None).expect("only a header can be refused");
    let provenance = Provenance {
        source_media_type: "a/b",
        filename: None,
        sha256: None,
        transcoder: Some("t"),
        agent: None,
    };
    let texts = message.parts.iter().map(|part| part.as_text("\"", Some(&provenance)));
    if let Ok(texts) = translate::parts(texts.collect(), call.protocol) {
        let spliced = Call::parse(message.spliced(&call.body, texts).concat().into(), 64).1;
        let spliced = spliced.expect("a splice leaves a request").message.expect("and its message");
        assert_eq!(contents(&spliced), vec![("text", b"\"".to_vec()); message.parts.len()]);
    }
}

/// The first byte chooses the protocols, and the second the size of each read. The rest is an agent's
/// stream. No byte of it is lost or made up, and where it is JSON, so is its translation.
pub fn stream(input: &[u8]) {
    let [choice, size, stream @ ..] = input else { return };
    let (caller, agent) =
        (Protocol::SERVED[usize::from(choice % 4)], AGENTS[usize::from(choice / 4 % 5)]);
    let (events, whole) =
        (events_of(stream, usize::from(*size) + 1), events_of(stream, usize::MAX));
    assert_eq!(events.concat(), stream);
    let data = |events: &[Bytes]| Vec::from_iter(events.iter().filter_map(sse::data));
    assert_eq!(data(&events), data(&whole));

    let message =
        json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "a" }] } });
    let call =
        Call::compose(&Envelope::own(), Method::Stream, message.into()).expect("the call is valid");
    let call = Call { protocol: caller, ids: names(), ..call };
    let mut translator = Translator::new(&call, &Envelope::new(caller), agent, &names(), None);
    let (mut accumulator, mut is_sound) = (ReplyAccumulator::default(), true);
    for data in data(&events) {
        assert!(Reply::parse(&data, agent).is_none() || data.trim_ascii().starts_with(b"{"));
        is_sound &= is_json(&data);
        let Ok(translated) = translator.event(&data) else { break };
        for event in translated.into_iter().chain(translator.clone().closing()) {
            assert_eq!(events_of(&event, usize::MAX).len(), 2, "it is one whole event");
            let json = sse::data(&event).expect("it has data");
            assert!(!is_sound || is_json(&json));
            if let Ok(Ok(result)) = envelope::open(caller, 200, &json) {
                accumulator.push(result).ok();
            }
        }
    }
}

/// The last is whatever follows the last whole event.
fn events_of(stream: &[u8], read_size: usize) -> Vec<Bytes> {
    let (mut reader, mut events) = (Events::default(), Vec::new());
    for read in stream.chunks(read_size) {
        reader.push(read);
        events.extend(std::iter::from_fn(|| reader.pop()));
    }
    events.push(reader.take_rest());
    events
}

fn contents(message: &Message) -> Vec<(&'static str, Vec<u8>)> {
    let content = |part: &Part| match &part.content {
        Content::Inline(payload) => (part.modality.name(), payload.read(0, usize::MAX)),
        Content::Url(url) => (part.modality.name(), url.clone().into()),
        Content::Text(_) => ("text", part.text().expect("it was checked").into()),
        // Before 1.0, data that is not an object has to be put in one.
        Content::Data(_) | Content::Withheld(_) => ("data", Vec::new()),
    };
    message.parts.iter().map(content).collect()
}

fn names() -> Ids {
    Ids { task: Some("t".into()), context: Some("c".into()) }
}

/// Numbers of any size and nesting of any depth are valid, though serde_json will not build them.
fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<Value>(text).err().is_none_or(|error| {
        ["number out of range", "recursion limit"]
            .iter()
            .any(|it| error.to_string().starts_with(it))
    })
}
