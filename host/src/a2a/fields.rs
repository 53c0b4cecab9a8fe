//! Reads protocol objects so that every agent is sure to see what the policy saw.
//!
//! SDKs differ on repeated keys and on `mediaType` beside `media_type`, and Go's standard decoder
//! ignores letter case. An object on which two of them could disagree is refused.

use std::borrow::Cow;

use bytes::Bytes;

use super::error::{Invalid, excerpt};
use super::scanner::{Kind, Scanner};

/// A member of an object. `name` is empty when it is none of the known fields.
#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub start: usize,
}

impl<'a> Scanner<'a> {
    /// Reads the object `what`, whose fields of interest are `known`, in camel case.
    pub(super) fn fields(
        &mut self,
        what: &str,
        known: &[&'static str],
        mut field: impl FnMut(&mut Self, Field) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.require(Kind::Object, what)?;
        let mut seen = 0u32;
        self.object(|scanner, key| {
            let exact = known.iter().position(|name| *name == key.name);
            let similar = || position_like(known, &key.name);
            let Some(index) = exact.or_else(similar) else {
                return field(scanner, Field { name: "", start: key.start });
            };
            let name = known[index];
            if seen & (1 << index) != 0 {
                return Err(Invalid::Params(format!(
                    "`{name}` is given twice, which is ambiguous"
                )));
            }
            if exact.is_none() && key.name != snake_case(name) {
                let key = excerpt(&key.name, 40);
                return Err(Invalid::Params(format!("{key:?} is ambiguous; spell it `{name}`")));
            }
            seen |= 1 << index;
            field(scanner, Field { name, start: key.start })
        })
    }

    /// Whether the next value is of this kind. `null` means unset, and is consumed.
    pub(super) fn is_set(&mut self, kind: Kind, what: &str) -> Result<bool, Invalid> {
        if self.kind()? == Kind::Null {
            self.skip()?;
            return Ok(false);
        }
        self.require(kind, what).map(|()| true)
    }

    /// A string field. As in ProtoJSON, an empty one is unset.
    pub(super) fn optional_str(&mut self, what: &str) -> Result<Option<Cow<'a, str>>, Invalid> {
        if !self.is_set(Kind::String, what)? {
            return Ok(None);
        }
        Ok(Some(self.string()?).filter(|text| !text.is_empty()))
    }

    pub(super) fn optional_string(&mut self, what: &str) -> Result<Option<String>, Invalid> {
        Ok(self.optional_str(what)?.map(Cow::into_owned))
    }

    pub(super) fn optional_value(
        &mut self,
        kind: Kind,
        what: &str,
    ) -> Result<Option<Bytes>, Invalid> {
        Ok(if self.is_set(kind, what)? { Some(self.value()?) } else { None })
    }

    pub(super) fn require(&mut self, kind: Kind, what: &str) -> Result<(), Invalid> {
        if self.kind()? == kind {
            return Ok(());
        }
        let kind = format!("{kind:?}").to_lowercase();
        Err(Invalid::Params(format!("`{what}` must be a JSON {kind}")))
    }
}

/// The value of `key` in an object that has been checked. Null counts as absent.
pub(super) fn member(object: &Bytes, key: &str) -> Option<Bytes> {
    // The last of repeated keys counts, as it does in every SDK.
    let mut found = None;
    let read = Scanner::trusting(object).object(|scanner, member| {
        if member.name != key {
            return scanner.skip();
        }
        found = Some(scanner.value()?);
        Ok(())
    });
    read.ok().and(found).filter(|value| value != "null")
}

/// The field that some reader would take `key` for.
fn position_like(known: &[&str], key: &str) -> Option<usize> {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    if !key.is_ascii() {
        return known.iter().position(|name| folded(name).eq(folded(key)));
    }
    let first = letters(key).next();
    known.iter().position(|name| name.bytes().next() == first && letters(name).eq(letters(key)))
}

/// Upper case first, so that `ſ` meets `s` as it does in Go.
pub(super) fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|&c| c != '_').flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

pub(super) fn snake_case(camel: &str) -> String {
    let letters = camel.chars().flat_map(|c| [c.is_uppercase().then_some('_'), Some(c)]);
    letters.flatten().map(|c| c.to_ascii_lowercase()).collect()
}
