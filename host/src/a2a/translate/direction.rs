//! One direction of a translation, and what cannot travel in it.

use std::collections::HashSet;

use bytes::Bytes;

use crate::a2a::fields::snake_case;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::protocol::Protocol;
use crate::a2a::scanner::{Kind, Scanner};

pub type Result<T> = std::result::Result<T, TranslateError>;

/// One direction of a translation.
#[derive(Debug, Clone, Copy)]
pub struct Direction {
    pub from: Protocol,
    pub to: Protocol,
}

impl Direction {
    pub fn keeps_shapes(self) -> bool {
        self.from == self.to || (self.from.generation() == self.to.generation() && !self.to.is_01())
    }

    pub fn no_place(self, field: &str) -> TranslateError {
        TranslateError::new(field, format!("has no place in {}", self.to))
    }

    /// Removes fields that the other side lacks, provided that they say nothing.
    pub fn refuse(self, object: &mut Object, keys: &[&str]) -> Result<()> {
        match keys.iter().find(|key| object.take(key).is_some_and(|value| !value.is_empty())) {
            Some(key) => Err(self.no_place(key)),
            None => Ok(()),
        }
    }

    /// Takes out the members that are not `known`, if they are on their way into 1.0. Its readers drop those or,
    /// as a2a-java does, refuse the whole message.
    pub fn unknown(self, holder: &mut Object, known: &[&str]) -> Object {
        if !self.to.is_current() || self.from.is_current() {
            return Object::default();
        }
        let is_known = |name: &str| known.iter().any(|it| name == *it || name == snake_case(it));
        Object(holder.0.extract_if(.., |(name, _)| name != "metadata" && !is_known(name)).collect())
    }

    /// Moves those to `metadata.modalgate`.
    pub fn set_unknown_aside(self, holder: &mut Object, known: &[&str]) -> Result<()> {
        let unknown = self.unknown(holder, known);
        set_all_aside(holder, unknown)
    }

    /// Writes an object out, unless it has an integer that 1.0 would round.
    pub fn checked(self, object: Object) -> Result<Bytes> {
        let json = object.into_bytes();
        if self.to.is_current() && !self.from.is_current() {
            check_integers(&mut Scanner::trusting(&json))?;
        }
        Ok(json)
    }
}

/// Keeps a field that only describes `holder`, and has no place in it, at `metadata.modalgate`.
pub fn set_aside(holder: &mut Object, key: &str, value: Option<Json>) -> Result<()> {
    set_all_aside(holder, Object(Vec::from_iter(value.map(|it| (key.to_owned(), it)))))
}

pub fn set_all_aside(holder: &mut Object, Object(mut members): Object) -> Result<()> {
    members.retain(|(_, value)| !value.is_empty());
    if members.is_empty() {
        return Ok(());
    }
    let mut metadata = holder.take_object("metadata")?.unwrap_or_default();
    let mut ours = metadata.take_object("modalgate").ok().flatten().unwrap_or_default();
    let keys = HashSet::<_>::from_iter(members.iter().map(|(key, _)| key.clone()));
    ours.0.retain(|(key, _)| !keys.contains(key));
    ours.0.extend(members);
    metadata.put("modalgate", ours);
    holder.put("metadata", metadata);
    Ok(())
}

fn check_integers(scanner: &mut Scanner<'_>) -> Result<()> {
    let mut index = 0;
    match scanner.kind()? {
        Kind::Object => scanner.object(|scanner, key| {
            check_integers(scanner).map_err(|error| error.within(&key.name))
        }),
        Kind::Array => scanner.array(|scanner| {
            index += 1;
            check_integers(scanner).map_err(|error| error.within(&format!("[{}]", index - 1)))
        }),
        Kind::Number => {
            let number = scanner.value()?;
            let digits = String::from_utf8_lossy(number.strip_prefix(b"-").unwrap_or(&number));
            match digits.contains(['.', 'e', 'E'])
                || digits.parse().is_ok_and(|it: u64| it <= 1 << 53)
            {
                true => Ok(()),
                false => Err(TranslateError::new(
                    "",
                    "is an integer beyond 2^53, which A2A 1.0 would round",
                )),
            }
        }
        _ => Ok(scanner.skip()?),
    }
}
