//! JSON that is taken apart only as far as it is edited, so that all else stays as it was written:
//! payloads, unknown fields, and numbers of any size.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::excerpt;
use super::fields::snake_case;
use super::scanner::{Kind, Scanner, SyntaxError};

/// A member that is taken apart costs ten times the memory of a small one's text. These bound the
/// protocol's own objects and lists; data and metadata are never taken apart.
const MAX_MEMBERS: usize = 65_536;
const MAX_ITEMS: usize = 1 << 20;

/// A field that cannot be carried over, and why.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("`{field}` {problem}")]
pub struct TranslateError {
    /// A path such as `message.parts[0].mediaType`.
    pub field: String,
    pub problem: String,
}

impl TranslateError {
    pub fn new(field: &str, problem: impl Into<String>) -> Self {
        Self { field: excerpt(field, 80), problem: problem.into() }
    }

    pub fn within(mut self, outer: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = excerpt(&format!("{outer}{dot}{}", self.field), 400);
        self
    }
}

impl From<SyntaxError> for TranslateError {
    fn from(error: SyntaxError) -> Self {
        Self::new("", format!("is malformed: {error}"))
    }
}

#[derive(Debug, Clone)]
pub enum Json {
    Written(Bytes),
    Object(Object),
    Array(Vec<Json>),
}

#[derive(Debug, Clone, Default)]
pub struct Object(pub(super) Vec<(String, Json)>);

impl Json {
    pub fn into_object(self) -> Result<Object, TranslateError> {
        if let Self::Object(object) = self {
            return Ok(object);
        }
        let (json, mut members) = (self.into_bytes(), Vec::new());
        let mut scanner = Scanner::trusting(&json);
        if scanner.kind()? != Kind::Object {
            return Err(TranslateError::new("", "is not an object"));
        }
        scanner.object(|scanner, key| {
            if members.len() == MAX_MEMBERS {
                return Err(TranslateError::new(
                    "",
                    format!("passes the limit of {MAX_MEMBERS} members"),
                ));
            }
            members.push((key.name.into_owned(), scanner.value()?.into()));
            Ok(())
        })?;
        Ok(Object(members))
    }

    pub fn into_array(self) -> Result<Vec<Self>, TranslateError> {
        if let Self::Array(items) = self {
            return Ok(items);
        }
        let (json, mut items) = (self.into_bytes(), Vec::new());
        Scanner::trusting(&json).array(|scanner| {
            if items.len() == MAX_ITEMS {
                return Err(TranslateError::new(
                    "",
                    format!("passes the limit of {MAX_ITEMS} items"),
                ));
            }
            items.push(scanner.value()?.into());
            Ok(())
        })?;
        Ok(items)
    }

    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Written(json) => json,
            built => {
                let mut json = Vec::new();
                built.write(&mut json);
                json.into()
            }
        }
    }

    /// With no white space, and no escapes that it can do without. Numbers stay as they were written.
    pub fn compact(self) -> Result<Self, TranslateError> {
        let (json, mut compact) = (self.into_bytes(), Vec::new());
        write_compact(&mut Scanner::trusting(&json), &mut compact)?;
        Ok(Self::Written(compact.into()))
    }

    /// None for a list or an object with very many values, whose tree would take forty times its text.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let (is_string, json) = (self.kind() == Some(Kind::String), self.clone().into_bytes());
        let is_small =
            is_string || memchr::memchr3_iter(b',', b'[', b'{', &json).nth(MAX_MEMBERS).is_none();
        serde_json::from_slice(Some(&json).filter(|_| is_small)?).ok()
    }

    /// A whole number in its plain form, where ProtoJSON also takes `"2"` and `2.0`. Anything else stays.
    pub fn unquoted(self) -> Self {
        let number = self.read::<f64>().or_else(|| self.read::<String>()?.parse().ok());
        number.filter(|it| it.fract() == 0.0).map_or(self, |it| Value::from(it as i64).into())
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        match self {
            Self::Written(json) => Scanner::trusting(json).kind().ok(),
            Self::Object(_) => Some(Kind::Object),
            Self::Array(_) => Some(Kind::Array),
        }
    }

    /// Whether it says no more than its absence would.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Written(json) => {
                let is_hollow = |inner: &[u8]| inner.trim_ascii().is_empty();
                match &json[..] {
                    [b'[', inner @ .., b']'] | [b'{', inner @ .., b'}'] => is_hollow(inner),
                    other => other == b"null" || other == b"\"\"",
                }
            }
            Self::Object(object) => object.0.is_empty(),
            Self::Array(items) => items.is_empty(),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let separate = |out: &mut Vec<u8>, index: usize| out.extend((index > 0).then_some(b','));
        match self {
            Self::Written(json) => out.extend_from_slice(json),
            Self::Array(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    separate(out, index);
                    item.write(out);
                }
                out.push(b']');
            }
            Self::Object(Object(members)) => {
                out.push(b'{');
                for (index, (key, value)) in members.iter().enumerate() {
                    separate(out, index);
                    Self::from(key.as_str()).write(out);
                    out.push(b':');
                    value.write(out);
                }
                out.push(b'}');
            }
        }
    }
}

fn write_compact(scanner: &mut Scanner<'_>, out: &mut Vec<u8>) -> Result<(), SyntaxError> {
    let start = out.len();
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match scanner.kind()? {
        Kind::Object => {
            out.push(b'{');
            scanner.object(|scanner, key| {
                separate(out);
                Json::from(&*key.name).write(out);
                out.push(b':');
                write_compact(scanner, out)
            })?;
            out.push(b'}');
        }
        Kind::Array => {
            out.push(b'[');
            scanner.array(|scanner| {
                separate(out);
                write_compact(scanner, out)
            })?;
            out.push(b']');
        }
        kind => {
            let value = Json::from(scanner.value()?);
            let text = (kind == Kind::String).then(|| value.read::<String>()).flatten();
            text.map_or(value, Json::from).write(out);
        }
    }
    Ok(())
}

/// Keys are given in camel case, and match their snake-case spelling too. Null counts as absent.
impl Object {
    pub fn of<const N: usize>(members: [(&str, Json); N]) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn parse(json: &Bytes) -> Result<Self, TranslateError> {
        Json::from(json.clone()).into_object()
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        let snake = snake_case(key);
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key || *name == snake)?;
        Some(value).filter(|value| value.kind() != Some(Kind::Null))
    }

    pub fn take(&mut self, key: &str) -> Option<Json> {
        let snake = snake_case(key);
        let taken = self.0.extract_if(.., |(name, _)| name == key || *name == snake);
        taken.last().map(|(_, value)| value).filter(|value| value.kind() != Some(Kind::Null))
    }

    /// As in ProtoJSON, an empty string is unset.
    pub fn take_string(&mut self, key: &str) -> Result<Option<String>, TranslateError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let text: String =
            value.read().ok_or_else(|| TranslateError::new(key, "is not a string"))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn take_flag(&mut self, key: &str) -> Result<Option<bool>, TranslateError> {
        let read = |value: Json| {
            value.read().ok_or_else(|| TranslateError::new(key, "is not true or false"))
        };
        self.take(key).map(read).transpose()
    }

    pub fn take_object(&mut self, key: &str) -> Result<Option<Self>, TranslateError> {
        self.take(key).map(Json::into_object).transpose().map_err(|error| error.within(key))
    }

    pub fn put(&mut self, key: &str, value: impl Into<Json>) {
        self.set(key, Some(value));
    }

    /// None removes the field.
    pub fn set(&mut self, key: &str, value: Option<impl Into<Json>>) {
        self.take(key);
        self.0.extend(value.map(|value| (key.to_owned(), value.into())));
    }

    /// Edits the object at `key`, if there is one.
    pub fn edit<T>(
        &mut self,
        key: &str,
        edit: impl FnOnce(&mut Self) -> Result<T, TranslateError>,
    ) -> Result<Option<T>, TranslateError> {
        let Some(mut object) = self.take_object(key)? else { return Ok(None) };
        let result = edit(&mut object).map_err(|error| error.within(key))?;
        self.put(key, object);
        Ok(Some(result))
    }

    /// Edits each object in the array at `key`.
    pub fn edit_each(
        &mut self,
        key: &str,
        mut edit: impl FnMut(&mut Self) -> Result<(), TranslateError>,
    ) -> Result<(), TranslateError> {
        let Some(items) = self.take(key) else { return Ok(()) };
        let mut items = items.into_array().map_err(|error| error.within(key))?;
        for (index, item) in items.iter_mut().enumerate() {
            let edited = std::mem::replace(item, Json::Array(Vec::new()))
                .into_object()
                .and_then(|mut object| edit(&mut object).map(|()| object));
            // Written out at once, so that only one item is in pieces at a time.
            *item = edited
                .map_err(|error| error.within(&format!("{key}[{index}]")))?
                .into_bytes()
                .into();
        }
        self.put(key, Json::Array(items));
        Ok(())
    }

    /// The first field that holds anything.
    pub fn first_key(&self) -> Option<&str> {
        self.0.iter().find(|(_, value)| !value.is_empty()).map(|(key, _)| key.as_str())
    }

    pub fn into_bytes(self) -> Bytes {
        Json::Object(self).into_bytes()
    }
}

impl From<Bytes> for Json {
    fn from(json: Bytes) -> Self {
        Self::Written(json)
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::Written(value.to_string().into())
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Value::from(text).into()
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Value::from(text).into()
    }
}

impl From<bool> for Json {
    fn from(flag: bool) -> Self {
        Value::from(flag).into()
    }
}
