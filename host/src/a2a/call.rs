//! A JSON-RPC request, indexed in one pass.

use bytes::Bytes;

use super::error::{Invalid, RpcId, excerpt};
use super::message::Message;
use super::scanner::{Kind, Scanner};

const SEND_METHODS: [&str; 2] = ["SendMessage", "SendStreamingMessage"];
const OTHER_METHODS: [&str; 9] = [
    "GetTask",
    "ListTasks",
    "CancelTask",
    "SubscribeToTask",
    "CreateTaskPushNotificationConfig",
    "GetTaskPushNotificationConfig",
    "ListTaskPushNotificationConfigs",
    "DeleteTaskPushNotificationConfig",
    GET_EXTENDED_CARD,
];
pub const GET_EXTENDED_CARD: &str = "GetExtendedAgentCard";

#[derive(Debug)]
pub struct Call {
    pub body: Bytes,
    /// One of the methods of A2A 1.0.
    pub method: &'static str,
    /// Present exactly for the two methods that send a message.
    pub message: Option<Message>,
}

impl Call {
    /// The id comes apart from the result, because a refusal repeats it too.
    pub fn parse(body: Bytes, most_parts: usize) -> (RpcId, Result<Self, Invalid>) {
        let body = if body.starts_with("\u{feff}".as_bytes()) { body.slice(3..) } else { body };
        let mut envelope = Envelope::default();
        let read = envelope.read(&mut Scanner::new(&body), most_parts);
        let id = std::mem::take(&mut envelope.id);
        let read = read.map_err(|invalid| match invalid {
            Invalid::Params(problem) => Invalid::Request(problem),
            other => other,
        });
        (id, read.and_then(|()| envelope.into_call(body)))
    }
}

#[derive(Default)]
struct Envelope {
    id: RpcId,
    version: Option<String>,
    method: Option<String>,
    /// A fault in the params waits here, since the id and the method may follow them.
    params: Option<Result<Option<Message>, Invalid>>,
}

impl Envelope {
    fn read(&mut self, scanner: &mut Scanner<'_>, most_parts: usize) -> Result<(), Invalid> {
        if scanner.kind()? == Kind::Array {
            return Err(Invalid::Request("batches are not supported; send one request".into()));
        }
        scanner.fields(
            "the request",
            &["jsonrpc", "id", "method", "params"],
            |scanner, field| {
                match field.name {
                    "jsonrpc" => self.version = scanner.optional_string("jsonrpc")?,
                    "method" => self.method = scanner.optional_string("method")?,
                    "id" => match scanner.kind()? {
                        Kind::String | Kind::Number | Kind::Null => {
                            self.id = RpcId(scanner.value()?)
                        }
                        _ => {
                            return Err(Invalid::Request(
                                "`id` must be a string or a number".into(),
                            ));
                        }
                    },
                    "params" if scanner.kind()? != Kind::Null => {
                        let start = scanner.clone();
                        let params = Message::read_params(scanner, most_parts);
                        if params.is_err() {
                            *scanner = start;
                            scanner.skip()?;
                        }
                        self.params = Some(params);
                    }
                    _ => scanner.skip()?,
                }
                Ok(())
            },
        )?;
        Ok(scanner.end()?)
    }

    fn into_call(self, body: Bytes) -> Result<Call, Invalid> {
        if self.version.as_deref() != Some("2.0") {
            return Err(Invalid::Request(r#"`jsonrpc` must be "2.0""#.into()));
        }
        let name = self.method.ok_or_else(|| Invalid::Request("`method` is missing".into()))?;
        let method = SEND_METHODS.into_iter().chain(OTHER_METHODS).find(|method| *method == name);
        let method = method.ok_or_else(|| Invalid::Method(excerpt(&name, 80)))?;
        let message = self.params.unwrap_or(Ok(None))?;
        match (SEND_METHODS.contains(&method), &message) {
            (true, None) => Err(Invalid::Params("`params.message` is missing".into())),
            (false, Some(_)) => Err(Invalid::Params(format!("{method} takes no message"))),
            _ => Ok(Call { body, method, message }),
        }
    }
}
