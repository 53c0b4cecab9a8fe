//! Turns each method's messages from protobuf into JSON and back.

use std::io;

use a2a_pb::protojson as types;
use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::ser::{CompactFormatter, Formatter};

use super::side::Side;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Method;

/// A value of two bytes takes up to a hundred times that once it is decoded.
const MAX_VALUES: usize = 1 << 20;
const MAX_DEPTH: u8 = 100;

/// Below this, a double holds every integer.
const EXACT: f64 = (1u64 << 53) as f64;

type Convert = fn(&[u8]) -> Result<Vec<u8>, String>;

pub fn to_json(method: Method, side: Side, message: &[u8]) -> Result<Bytes, String> {
    within_limit(count_values(message, MAX_DEPTH))?;
    converters(method, side)[0](message).map(Bytes::from)
}

pub fn from_json(method: Method, side: Side, json: &[u8]) -> Result<Bytes, String> {
    let mut scanned = Counter::default();
    within_limit(json.iter().filter(|byte| scanned.starts_value(**byte)).count())?;
    converters(method, side)[1](json).map(Bytes::from)
}

fn converters(method: Method, side: Side) -> [Convert; 2] {
    use types::*;
    let [request, response] = match method {
        Method::Send => [of::<SendMessageRequest>(), of::<SendMessageResponse>()],
        Method::Stream => [of::<SendMessageRequest>(), of::<StreamResponse>()],
        Method::Get => [of::<GetTaskRequest>(), of::<Task>()],
        Method::Cancel => [of::<CancelTaskRequest>(), of::<Task>()],
        Method::Subscribe => [of::<SubscribeToTaskRequest>(), of::<StreamResponse>()],
        Method::List => [of::<ListTasksRequest>(), of::<ListTasksResponse>()],
        Method::SetPush => [of::<TaskPushNotificationConfig>(); 2],
        Method::GetPush => {
            [of::<GetTaskPushNotificationConfigRequest>(), of::<TaskPushNotificationConfig>()]
        }
        Method::ListPush => [
            of::<ListTaskPushNotificationConfigsRequest>(),
            of::<ListTaskPushNotificationConfigsResponse>(),
        ],
        Method::DeletePush => [of::<DeleteTaskPushNotificationConfigRequest>(), EMPTY],
        Method::ExtendedCard => [of::<GetExtendedAgentCardRequest>(), of::<AgentCard>()],
        Method::Extension | Method::Notification => [NONE; 2],
    };
    if side == Side::Request { request } else { response }
}

const NONE: [Convert; 2] = [|_| Err("gRPC has no such method".into()); 2];
const EMPTY: [Convert; 2] = [|_| Ok(b"{}".into()), |_| Ok(Vec::new())];

fn of<T: Message + Default + Serialize + DeserializeOwned>() -> [Convert; 2] {
    let decode = |message: &[u8]| {
        let (message, mut json) = (T::decode(message).map_err(|it| it.to_string())?, Vec::new());
        let mut writer = serde_json::Serializer::with_formatter(&mut json, WholeNumbers);
        message.serialize(&mut writer).map_err(|it| it.to_string())?;
        Ok(json)
    };
    let encode = |json: &[u8]| match serde_json::from_slice::<T>(json).or_else(|_| rounded(json)) {
        Ok(message) => Ok(message.encode_to_vec()),
        // What stands between quotes may be content, which must stay out of the records.
        Err(error) => {
            Err(excerpt(error.to_string().split(['"', '`']).next().unwrap_or_default().trim(), 200))
        }
    };
    [decode, encode]
}

/// Reads it with each integer that no double holds as the nearest that does, as protobuf's own readers do.
fn rounded<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    fn round(value: &mut Value) {
        match value {
            Value::Array(values) => values.iter_mut().for_each(round),
            Value::Object(members) => members.values_mut().for_each(round),
            _ => {
                if let Some(large) = value.as_f64().filter(|it| it.abs() >= EXACT) {
                    *value = large.into();
                }
            }
        }
    }
    let mut value = serde_json::from_slice(json)?;
    round(&mut value);
    serde_json::from_value(value)
}

/// Protobuf has only doubles, and JSON's readers tell `1` from `1.0`.
struct WholeNumbers;

impl Formatter for WholeNumbers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.fract() == 0.0 && value.abs() < EXACT {
            true => CompactFormatter.write_i64(writer, value as i64),
            false => CompactFormatter.write_f64(writer, value),
        }
    }
}

fn within_limit(values: usize) -> Result<(), String> {
    let problem = || format!("it passes gRPC's limit of {MAX_VALUES} values");
    (values <= MAX_VALUES).then_some(()).ok_or_else(problem)
}

/// At least the number of strings and messages in it. A file or a text soon fails to read as a message.
fn count_values(mut message: &[u8], depth: u8) -> usize {
    let mut count = 0;
    while let Ok((_, wire_type)) = decode_key(&mut message) {
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut message).map(|_| 0),
            WireType::LengthDelimited => decode_varint(&mut message),
            WireType::SixtyFourBit => Ok(8),
            WireType::ThirtyTwoBit => Ok(4),
            WireType::StartGroup | WireType::EndGroup => Ok(0),
        };
        let Some(field) = length.ok().and_then(|it| message.split_off(..it as usize)) else {
            break;
        };
        if let (WireType::LengthDelimited, Some(depth)) = (wire_type, depth.checked_sub(1)) {
            count += 1 + count_values(field, depth);
        }
    }
    count
}

/// Follows JSON byte by byte, to tell its structure from its strings.
#[derive(Default)]
struct Counter {
    is_in_string: bool,
    is_escaped: bool,
}

impl Counter {
    fn starts_value(&mut self, byte: u8) -> bool {
        let was_escaped = std::mem::take(&mut self.is_escaped);
        self.is_escaped = byte == b'\\' && !was_escaped;
        self.is_in_string ^= byte == b'"' && !was_escaped;
        !self.is_in_string && matches!(byte, b',' | b'[' | b'{')
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(parts: Value) -> Value {
        json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": parts } })
    }

    #[test]
    fn a_message_comes_back_as_it_was_with_whole_numbers_whole() {
        let json = request(json!([{ "data": { "list": [7, 0.5, -3] } }, { "raw": "AAEC" }]));
        let message = from_json(Method::Send, Side::Request, json.to_string().as_bytes()).unwrap();
        let back = to_json(Method::Send, Side::Request, &message).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&back).unwrap(), json);
    }

    #[test]
    fn a_time_in_nanoseconds_becomes_the_nearest_double() {
        let json = request(json!([{ "data": { "at": [1_798_761_600_000_000_001u64] } }]));
        let message = from_json(Method::Send, Side::Request, json.to_string().as_bytes()).unwrap();
        let back = to_json(Method::Send, Side::Request, &message).unwrap();
        let back = serde_json::from_slice::<Value>(&back).unwrap();
        assert_eq!(back["message"]["parts"][0]["data"]["at"][0], 1.7987616e18);
    }

    #[test]
    fn countless_values_are_refused_and_a_long_text_is_not() {
        let parts = [0x2a, 0].repeat(MAX_VALUES + 1);
        let mut message = Vec::new();
        prost::encoding::bytes::encode(2, &parts, &mut message);
        assert!(to_json(Method::Send, Side::Request, &message).unwrap_err().contains("limit"));

        let list = request(json!([{ "data": vec![0; MAX_VALUES] }])).to_string();
        assert!(
            from_json(Method::Send, Side::Request, list.as_bytes()).unwrap_err().contains("limit")
        );
        let text = request(json!([{ "text": "1,\"2\",".repeat(MAX_VALUES) }])).to_string();
        let message = from_json(Method::Send, Side::Request, text.as_bytes()).unwrap();
        assert!(to_json(Method::Send, Side::Request, &message).is_ok());
    }
}
