//! Reads the JSON that store formats 2 to 7 compressed with LZ4 and these dictionaries, which never change.

use lz4_flex::block;
use serde::de::DeserializeOwned;

/// The first byte of what is packed.
const FORMAT: u8 = 1;

/// Goes before [`RECORD`].
const LATER_FIELDS: &str = concat!(
    r#","message_id":"","unit":null,"state":"completed","error":null,"latency_ms":"#,
    r#","transcoding_ms":0.0,"policy_ms":0.0,"agent_ms":0."#,
);

const RECORD: &str = concat!(
    r#""caller":"token:","method":"SendStreamingMessage","caller_protocol":"0.3","action":"transcode","#,
    r#""error":{"reason":"AGENT_ERROR","message":"the agent answered with an error"},"#,
    r#"{"modality":"image","media_type":"image/png"},{"modality":"audio","media_type":"audio/wav","#,
    r#"{"request_id":"","at_ms":1,"agent":"","member":null,"caller":null,"method":"SendMessage","#,
    r#""caller_protocol":"1.0","agent_protocol":"1.0","experiment":null,"arm":null,"priority":null,"#,
    r#""policy":"","fell_back":null,"reason":"native where the card accepts the part","#,
    r#""parts":[{"modality":"text","media_type":"text/plain","filename":null,"size":0,"#,
    r#""action":"native","transcoder":null}],"context_id":"","task_id":"","state":"completed","#,
    r#""error":null,"latency_ms":0,"transcoding_ms":0.0,"bytes":{"received":0,"forwarded":0,"#,
    r#""replied":0},"shadow":null}"#,
);

/// Goes before [`RECORDING`].
const LATER_RECORDING: &str = concat!(
    r#"","steps":[{"action":"native","detail":null}],"options":[]}},"#,
    r#""parts":[{"modality":"text","media_type":"text/plain","filename":null,"size":"#,
);

const RECORDING: &str = concat!(
    r#"{"action":"transcode","detail":"image/png"},{"modality":"audio","media_type":"audio/wav","#,
    r#"{"settings":"{}","decided":{"forward":{"agent":"","steps":[{"action":"native","detail":null}]}},"#,
    r#""parts":[{"modality":"text","media_type":"text/plain","filename":null,"size":0,"#,
    r#""transcoder":null}],"agents":[["",""]],"priority":null,"caller":null,"context_id":null,"#,
    r#""accepted_output_modes":[],"answers":[],"captured":null}"#,
);

const UNIT: &str = concat!(
    r#"{"arm":0,"ordinal":1,"first_seen":1,"is_full":true,"segments":{"modality":"text"},"#,
    r#""means":{"0":[1,[46]],"1":[1,[]],"2":[1,[4607182418800017408]]},"errors_since":[0,[1,[]]]}"#,
);

pub struct Dictionary(Vec<u8>);

impl Dictionary {
    /// It holds the row's own columns too, since the record repeats them.
    pub fn of_record(request: &str, agent: &str, policy: Option<&str>) -> Self {
        let own = [
            LATER_FIELDS,
            RECORD,
            "{\"request_id\":\"",
            request,
            "\",\"agent\":\"",
            agent,
            "\",\"policy\":\"",
        ];
        Self([&own[..], &[policy.unwrap_or_default()]].concat().concat().into())
    }

    pub fn of_recording() -> Self {
        Self([LATER_RECORDING, RECORDING].concat().into())
    }

    /// The JSON, unless it is damaged or of a later format.
    pub fn unpack(&self, packed: &[u8]) -> Option<String> {
        let json =
            block::decompress_size_prepended_with_dict(packed.strip_prefix(&[FORMAT])?, &self.0);
        String::from_utf8(json.ok()?).ok()
    }
}

/// A value in the table `totals`, of which only the large ones were packed.
pub fn read_total<T: DeserializeOwned>(value: &[u8]) -> serde_json::Result<T> {
    let unpacked = Dictionary(UNIT.into()).unpack(value);
    serde_json::from_slice(unpacked.as_ref().map_or(value, String::as_bytes))
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn the_dictionaries_are_those_that_stored_rows_were_packed_with() {
        let [record, recording] =
            [Dictionary::of_record("r", "a", Some("p")).0, Dictionary::of_recording().0];
        let digest = |recording: &[u8]| {
            hex::encode(&Sha256::digest([&record[LATER_FIELDS.len()..], recording].concat())[..8])
        };
        assert_eq!(digest(&recording[LATER_RECORDING.len()..]), "2178df3c4ef3f305");
        assert_eq!(digest(&recording), "723e8de2f3ff391d");
    }
}
