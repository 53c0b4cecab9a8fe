//! A plan's `options`, and the headers that a policy may set.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::value::RawValue;

use super::input::PolicyInput;
use super::query::HostQuery;
use crate::a2a::error::excerpt;
use crate::a2a::media::{self, Conversion, Mask, Modality};
use crate::a2a::part::Part;
use crate::a2a::sender_fields::Edits;
use crate::a2a::{VERSION_HEADER, credentials};
use crate::config::Stage;
use crate::net::headers;

const MAX_ANSWER_PARTS: usize = 1024;
const MAX_LABEL_CHARS: usize = 100;

/// For the agent, and again for the caller.
const MAX_HEADER_BYTES: usize = 8 << 10;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The parts with which the proxy replies, in the agent's place.
    pub answer: Option<Vec<Part>>,
    /// By the index of a part.
    pub convert: BTreeMap<u32, Conversion>,
    /// A plan that has this, even with no edit in it, has dealt with the message's fields.
    pub fields: Option<Edits>,
    /// For the agent.
    pub headers: HeaderMap,
    pub label: Option<String>,
    /// By the index of a part. Each part's are in order, and apart.
    pub mask: BTreeMap<u32, Vec<Mask>>,
    /// The chance with which the policy chose this plan.
    pub probability: Option<f64>,
    /// What the decision's counts stand for, if anything.
    pub quota: Option<Quota>,
    /// Of unfinished text, how many bytes of the last part's result go on now.
    pub release: Option<usize>,
    /// Whether the policy is to be asked again if the agent fails.
    pub retry: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quota {
    /// A message spends them at most once, and not at all if it is refused.
    Fixed,
    /// They are guesses of the message's cost, which takes their place once it is known.
    Cost,
}

impl Options {
    pub const NAMES: [&str; 10] = [
        "answer",
        "convert",
        "fields",
        "headers",
        "label",
        "mask",
        "probability",
        "quota",
        "release",
        "retry",
    ];

    pub(super) fn parse(json: &str, input: &PolicyInput, stage: Stage) -> Result<Self, String> {
        let given: BTreeMap<String, Option<&RawValue>> =
            serde_json::from_str(json).map_err(|_| "its options are not a JSON object")?;
        let mut options = Self::default();
        for (key, json) in given {
            match (key.as_str(), json.map(RawValue::get)) {
                (name, None) if Self::NAMES.contains(&name) => {}
                ("quota" | "retry", Some("false")) => {}
                ("retry", _) if !stage.is_route() => {
                    return Err("a guard cannot use the option `retry`".into());
                }
                ("retry", Some("true")) => options.retry = true,
                ("quota", Some("true")) => options.quota = Some(Quota::Fixed),
                ("quota", Some(r#""cost""#)) => options.quota = Some(Quota::Cost),
                ("quota", _) => return Err(r#"its `quota` is not true, false or "cost""#.into()),
                ("retry", _) => return Err("its `retry` is not true or false".into()),
                ("probability", Some(json)) => {
                    let chance = json.parse().ok().filter(|it| *it > 0.0 && *it <= 1.0);
                    options.probability =
                        Some(chance.ok_or("its `probability` is not above 0 and at most 1")?);
                }
                ("answer" | "headers", _) if stage == Stage::Reply => {
                    return Err(format!("a reply guard cannot use the option `{key}`"));
                }
                ("answer", Some(json)) => {
                    let parts = Part::parse_list(&Bytes::from(json.to_owned()), MAX_ANSWER_PARTS);
                    let parts =
                        parts.map_err(|it| format!("its `answer` is not a list of parts: {it}"))?;
                    options.answer = Some(
                        Some(parts)
                            .filter(|it| !it.is_empty())
                            .ok_or("its `answer` has no parts")?,
                    );
                }
                ("convert", Some(json)) => options.convert = conversions(json, input)?,
                ("mask", Some(json)) => options.mask = masks(json, input)?,
                ("fields", Some(json)) => options.fields = Some(edits(json, input)?),
                ("release", Some(json)) => {
                    options.release =
                        Some(json.parse().map_err(|_| "its `release` is not a number of bytes")?)
                }
                ("headers", Some(json)) => {
                    let given: BTreeMap<String, String> = serde_json::from_str(json)
                        .map_err(|_| "its `headers` are not an object of strings")?;
                    given.iter().try_for_each(|(name, value)| {
                        set_header(&mut options.headers, name, value, input)
                    })?;
                }
                ("label", Some(json)) => {
                    let is_fit = |it: &String| {
                        (1..=MAX_LABEL_CHARS).contains(&it.chars().count())
                            && !it.contains(char::is_control)
                    };
                    let label = serde_json::from_str(json).ok().filter(is_fit);
                    options.label =
                        Some(label.ok_or("its `label` is not 1 to 100 characters on one line")?);
                }
                _ => return Err(format!("it has the unknown option {:?}", excerpt(&key, 80))),
            }
        }
        Ok(options)
    }

    /// Adds those of a later plan for the same message.
    pub fn extend(&mut self, later: Option<Box<Self>>) {
        if let Some(later) = later {
            self.answer = later.answer;
            self.retry |= later.retry;
            self.headers.extend(later.headers);
        }
    }
}

/// Without those that change nothing.
fn edits(json: &str, input: &PolicyInput) -> Result<Edits, String> {
    let mut edits: Edits = serde_json::from_str(json)
        .map_err(|_| "its `fields` do not give strings for indexes into fields()")?;
    if let Some((&last, _)) = edits.last_key_value() {
        let fields = &input.fields().map_err(|why| why.to_string())?.list;
        if last >= fields.len() {
            return Err(format!("it changes field {last} of {}", fields.len()));
        }
        edits.retain(|index, text| fields[*index].value != *text);
    }
    Ok(edits)
}

fn masks(json: &str, input: &PolicyInput) -> Result<BTreeMap<u32, Vec<Mask>>, String> {
    let given: BTreeMap<u32, Vec<Mask>> = serde_json::from_str(json)
        .map_err(|_| "its `mask` does not give parts' indexes lists of [start, end]")?;
    let answers = input.answers();
    let check = |(index, masks): (u32, Vec<Mask>)| {
        if !input.part(index).is_some_and(Part::is_file) {
            return Err(format!("it masks part {index}, which is not a file"));
        }
        for Mask(start, end, _) in &masks {
            let text = answers.get(&HostQuery::FileText(index)).and_then(|it| it["Ok"].as_str());
            let text = text.ok_or_else(|| {
                format!("it masks words of part {index} without having its `file-text`")
            })?;
            if text.get(*start..*end).is_none() {
                return Err(format!(
                    "for part {index}, [{start}, {end}] is not a range of whole characters in the {} bytes of its `file-text`",
                    text.len()
                ));
            }
        }
        Ok((index, Mask::in_order(masks)))
    };
    given.into_iter().map(check).collect()
}

fn conversions(json: &str, input: &PolicyInput) -> Result<BTreeMap<u32, Conversion>, String> {
    let mut conversions: BTreeMap<u32, Conversion> = serde_json::from_str(json).map_err(|why| {
        let why = excerpt(&why.to_string(), 200);
        format!("its `convert` does not give parts' indexes a `mediaType` and perhaps a `maxSide`: {why}")
    })?;
    for (&index, to) in &mut conversions {
        let part = input
            .part(index)
            .ok_or_else(|| format!("it converts part {index}, which does not exist"))?;
        to.media_type = media::canonical(&to.media_type);
        if !input.conversions(index).contains(&to.media_type) {
            let (from, to) = (&part.media_type, excerpt(&to.media_type, 80));
            return Err(format!("for part {index}, {from} cannot be converted to {to:?}"));
        }
        if to.max_side.is_some() && part.modality != Modality::Image {
            return Err(format!("for part {index}, `maxSide` applies only to a picture"));
        }
    }
    Ok(conversions)
}

pub(super) fn set_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
    input: &PolicyInput,
) -> Result<(), String> {
    let quoted = || format!("the header {:?}", excerpt(name, 80));
    let (Ok(name), Ok(value)) =
        (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
    else {
        return Err(format!("{} has a character that HTTP does not allow", quoted()));
    };
    // Some servers read an underscore as a hyphen.
    let read_as = name.as_str().replace('_', "-");
    if credentials::is_withheld(&read_as) || input.is_key_header(name.as_str()) {
        return Err(format!("{} may hold a credential, so a policy cannot set it", quoted()));
    }
    if !headers::crosses(&read_as)
        || read_as.starts_with("content-")
        || [VERSION_HEADER, "accept-encoding", "x-forwarded-for"].contains(&&*read_as)
    {
        return Err(format!("{} is the proxy's to set", quoted()));
    }
    headers.insert(name, value);
    let bytes: usize =
        headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum();
    (bytes <= MAX_HEADER_BYTES)
        .then_some(())
        .ok_or_else(|| "its headers pass the limit of 8 KiB".into())
}
