//! A push notification's configuration in each generation, and where calls and results hold it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::json::{Json, Object, TranslateError};
use super::protocol::{Generation, Method, Protocol};

type Result<T> = std::result::Result<T, TranslateError>;

/// What stands before the secret in the URL of a webhook at the proxy.
pub const PATH: &str = "/webhooks/";

/// The length of that secret, in hexadecimal digits.
pub const SECRET_DIGITS: usize = 64;

/// The names of a message's configuration in 1.0, in 0.3 and in 0.1.
pub const KEYS: [&str; 3] =
    ["taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"];

/// Where notifications go, and what shows their receiver who sends them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub token: Option<String>,
    pub schemes: Vec<String>,
    pub credentials: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct PushConfig {
    pub id: Option<String>,
    pub webhook: Webhook,
}

impl PushConfig {
    /// Reads one of any generation.
    pub fn read(mut config: Object) -> Result<Self> {
        let mut authentication = config.take_object("authentication")?.unwrap_or_default();
        let listed = authentication.take("schemes").and_then(|it| it.read::<Vec<String>>());
        let webhook = Webhook {
            url: config
                .take_string("url")?
                .ok_or_else(|| TranslateError::new("url", "is missing"))?,
            token: config.take_string("token")?,
            schemes: authentication
                .take_string("scheme")?
                .into_iter()
                .chain(listed.into_iter().flatten())
                .collect(),
            credentials: authentication.take_string("credentials")?,
        };
        Ok(Self { id: config.take_string("id")?, webhook })
    }

    pub fn write(self, protocol: Protocol) -> Object {
        let (Webhook { url, token, schemes, credentials }, mut config) =
            (self.webhook, Object::default());
        config.set("id", self.id.filter(|_| !protocol.is_01()));
        config.put("url", url);
        config.set("token", token);
        if !schemes.is_empty() || credentials.is_some() {
            let mut authentication = Object::default();
            match protocol.is_current() {
                true => authentication.set("scheme", schemes.into_iter().next()),
                false => authentication.put("schemes", serde_json::json!(schemes)),
            }
            authentication.set("credentials", credentials);
            config.put("authentication", authentication);
        }
        config
    }

    /// Reads the params that set one, or a result that gives one, with the id of its task.
    pub fn of_task(mut holder: Object, protocol: Protocol) -> Result<(Option<String>, Self)> {
        let task = holder.take_string(task_key(protocol))?;
        let config = match protocol.is_current() {
            true => Self::read(holder),
            false => Self::read(holder.take_object(KEYS[1])?.unwrap_or_default())
                .map_err(|it| it.within(KEYS[1])),
        };
        Ok((task, config?))
    }

    /// The opposite of [`Self::of_task`].
    pub fn for_task(self, task: Option<String>, protocol: Protocol) -> Object {
        let config = self.write(protocol);
        let mut holder =
            if protocol.is_current() { config } else { Object::of([(KEYS[1], config.into())]) };
        holder.set(task_key(protocol), task);
        holder
    }

    /// Takes the one out of a message's params, under whichever name it has.
    pub fn take_from_message(params: &mut Object) -> Result<Option<Self>> {
        let inner = params.edit("configuration", |it| Ok([it.take(KEYS[0]), it.take(KEYS[1])]))?;
        let found = inner.into_iter().flatten().chain([params.take(KEYS[2])]).flatten().next();
        found
            .map(|it| it.into_object().and_then(Self::read).map_err(|it| it.within(KEYS[1])))
            .transpose()
    }

    pub fn put_in_message(self, params: &mut Object, protocol: Protocol) -> Result<()> {
        let config = self.write(protocol);
        if protocol.is_01() {
            params.put(KEYS[2], config);
            return Ok(());
        }
        let mut options = params.take_object("configuration")?.unwrap_or_default();
        options.put(KEYS[usize::from(!protocol.is_current())], config);
        params.put("configuration", options);
        Ok(())
    }
}

fn task_key(protocol: Protocol) -> &'static str {
    if protocol.is_01() { "id" } else { "taskId" }
}

/// The result of a call about push configurations.
pub struct Configs {
    /// Each with the id of its task.
    pub all: Vec<(Option<String>, PushConfig)>,
    next_page: Option<String>,
}

impl Configs {
    pub fn read(result: Json, method: Method, protocol: Protocol) -> Result<Self> {
        let (all, next_page) = match (method, protocol.generation()) {
            _ if method == Method::DeletePush || result.is_empty() => (Vec::new(), None),
            (Method::ListPush, Generation::V1) => {
                let mut page = result.into_object()?;
                (
                    page.take("configs").map_or(Ok(Vec::new()), Json::into_array)?,
                    page.take_string("nextPageToken")?,
                )
            }
            (Method::ListPush, _) => (result.into_array()?, None),
            _ => (vec![result], None),
        };
        let all = all.into_iter().map(|it| PushConfig::of_task(it.into_object()?, protocol));
        Ok(Self { all: all.collect::<Result<_>>()?, next_page })
    }

    pub fn write(self, method: Method, protocol: Protocol) -> Json {
        let mut all =
            self.all.into_iter().map(|(task, it)| Json::from(it.for_task(task, protocol)));
        match (method, protocol.is_current()) {
            (Method::ListPush, true) => {
                let mut page = Object::of([("configs", Json::Array(all.collect()))]);
                page.set("nextPageToken", self.next_page);
                page.into()
            }
            (Method::ListPush, false) => Json::Array(all.collect()),
            (_, true) => all.next().unwrap_or(Object::default().into()),
            (_, false) => all.next().unwrap_or(serde_json::Value::Null.into()),
        }
    }
}

/// An agent that refuses a webhook may quote its URL.
pub fn without_secrets(reply: Bytes) -> Bytes {
    let mut starts = memchr::memmem::find_iter(&reply, PATH).map(|at| at + PATH.len()).peekable();
    if starts.peek().is_none() {
        return reply.clone();
    }
    let mut clean = reply.to_vec();
    for start in starts {
        let secret = clean.get_mut(start..start + SECRET_DIGITS);
        if let Some(secret) = secret.filter(|it| it.iter().all(u8::is_ascii_hexdigit)) {
            secret.fill(b'x');
        }
    }
    clean.into()
}
