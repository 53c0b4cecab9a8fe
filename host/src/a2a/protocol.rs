//! The generations of A2A, the ways in which each is spoken, and their methods' names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the objects look like. 0.2 counts as 0.3, which only added to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    V01,
    V03,
    V1,
}

/// A generation on a binding, the most wanted first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protocol {
    #[default]
    #[serde(rename = "1.0")]
    V1,
    #[serde(rename = "1.0-rest", alias = "rest")]
    Rest,
    #[serde(rename = "0.3", alias = "0.2")]
    V03,
    #[serde(rename = "0.3-rest")]
    Rest03,
    /// The same as the Python SDK speaks it, with a file's bytes in base64 twice.
    #[serde(rename = "0.3-rest-python")]
    Rest03Python,
    #[serde(rename = "0.1")]
    V01,
    /// 0.1 with a file's fields in the part itself, as the agents of arXiv:2604.12213 read it.
    #[serde(rename = "0.1-flat")]
    Flat,
    /// It is turned into JSON-RPC 1.0 and back at each end of the proxy.
    #[serde(rename = "grpc", alias = "1.0-grpc")]
    Grpc,
}

/// A call of 0.3 as fasta2a's client makes it, by how it is answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A message with a part that only 1.0 has.
    Message,
    /// A message with no `kind` anywhere, which a lax caller of 0.3 may also send. Both can read its reply.
    MessageOr03,
    /// A `tasks/get` whose `id` is null.
    Task,
}

impl Protocol {
    /// Those in which a caller can be served. A flat file part counts as 0.1.
    pub const SERVED: [Self; 5] = [Self::V1, Self::Rest, Self::V03, Self::V01, Self::Grpc];

    /// The one in which the proxy handles its calls.
    pub fn as_json(self) -> Self {
        if self == Self::Grpc { Self::V1 } else { self }
    }

    pub fn generation(self) -> Generation {
        match self {
            Self::V1 | Self::Rest | Self::Grpc => Generation::V1,
            Self::V03 | Self::Rest03 | Self::Rest03Python => Generation::V03,
            Self::V01 | Self::Flat => Generation::V01,
        }
    }

    /// Whether the caller, and not the agent, names a new task.
    pub fn is_01(self) -> bool {
        self.generation() == Generation::V01
    }

    pub fn is_current(self) -> bool {
        self.generation() == Generation::V1
    }

    pub fn is_rest(self) -> bool {
        self == Self::Rest || self.is_rest_03()
    }

    pub fn is_rest_03(self) -> bool {
        matches!(self, Self::Rest03 | Self::Rest03Python)
    }

    /// Whether requests and replies pass between the two as they are, file parts aside.
    pub fn is_like(self, other: Self) -> bool {
        self == other || (self.is_01() && other.is_01())
    }

    /// The value of the `A2A-Version` header, which 0.1 lacks.
    pub fn version(self) -> Option<&'static str> {
        (!self.is_01()).then(|| self.generation().json_rpc().name())
    }

    pub fn extensions_header(self) -> &'static str {
        if self.is_current() { "a2a-extensions" } else { "x-a2a-extensions" }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::Rest => "1.0-rest",
            Self::V03 => "0.3",
            Self::Rest03 => "0.3-rest",
            Self::Rest03Python => "0.3-rest-python",
            Self::V01 => "0.1",
            Self::Flat => "0.1-flat",
            Self::Grpc => "grpc",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "A2A {}", self.name())
    }
}

impl Generation {
    /// Reads a version such as `0.2.5` or `1.0`.
    pub fn of_version(version: &str) -> Option<Self> {
        let mut numbers = version.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", None | Some("0")) => Some(Self::V1),
            ("0", Some("2" | "3")) => Some(Self::V03),
            ("0", Some("1")) => Some(Self::V01),
            _ => None,
        }
    }

    pub fn json_rpc(self) -> Protocol {
        match self {
            Self::V01 => Protocol::V01,
            Self::V03 => Protocol::V03,
            Self::V1 => Protocol::V1,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Send,
    Stream,
    Get,
    Cancel,
    Subscribe,
    List,
    SetPush,
    GetPush,
    ListPush,
    DeletePush,
    ExtendedCard,
    /// Any that an extension defines.
    Extension,
    /// An agent's post to a webhook.
    Notification,
}

/// In the order of [`COLUMNS`]; empty where a generation lacks the method.
#[rustfmt::skip]
const NAMES: [(Method, [&str; 3]); 11] = [
    (Method::Send, ["SendMessage", "message/send", "tasks/send"]),
    (Method::Stream, ["SendStreamingMessage", "message/stream", "tasks/sendSubscribe"]),
    (Method::Get, ["GetTask", "tasks/get", "tasks/get"]),
    (Method::Cancel, ["CancelTask", "tasks/cancel", "tasks/cancel"]),
    (Method::Subscribe, ["SubscribeToTask", "tasks/resubscribe", "tasks/resubscribe"]),
    (Method::List, ["ListTasks", "", ""]),
    (Method::SetPush, ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set", "tasks/pushNotification/set"]),
    (Method::GetPush, ["GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", "tasks/pushNotification/get"]),
    (Method::ListPush, ["ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list", ""]),
    (Method::DeletePush, ["DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete", ""]),
    (Method::ExtendedCard, ["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", ""]),
];
const COLUMNS: [Generation; 3] = [Generation::V1, Generation::V03, Generation::V01];

impl Method {
    /// A name that 0.1 and 0.3 share reads as 0.3.
    pub fn parse(name: &str) -> Option<(Self, Protocol)> {
        NAMES.iter().find_map(|(method, names)| {
            let column = names.iter().position(|known| !known.is_empty() && *known == name)?;
            Some((*method, COLUMNS[column].json_rpc()))
        })
    }

    pub fn name_in(self, protocol: Protocol) -> Option<&'static str> {
        let column = COLUMNS.iter().position(|it| *it == protocol.generation())?;
        Some(NAMES.get(self as usize)?.1[column]).filter(|name| !name.is_empty())
    }

    /// Its name in 1.0, which records and metrics use for every generation.
    pub fn name(self) -> &'static str {
        match self {
            Self::Extension => "Extension",
            Self::Notification => "PushNotification",
            _ => NAMES[self as usize].1[0],
        }
    }

    pub fn sends(self) -> bool {
        matches!(self, Self::Send | Self::Stream)
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }

    pub fn is_push(self) -> bool {
        matches!(self, Self::SetPush | Self::GetPush | Self::ListPush | Self::DeletePush)
    }

    /// Whether 0.1 and 0.3 ask for it in the same words, though their replies differ.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Get | Self::Cancel | Self::Subscribe)
    }
}
