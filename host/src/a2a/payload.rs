//! An inline file's base64, checked once and decoded only on demand.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;

const DECODER: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Base64 digits of either alphabet, without padding.
#[derive(Debug, Clone, PartialEq)]
pub struct Payload(Bytes);

impl Payload {
    /// Takes a JSON string, quotes included. The usual one is borrowed; one with escapes or line
    /// breaks is copied.
    pub(super) fn from_json(quoted: &Bytes) -> Option<Self> {
        let inner = quoted.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        Self::from_digits(quoted.slice_ref(inner)).or_else(|| {
            let mut text = serde_json::from_slice::<String>(quoted).ok()?.into_bytes();
            text.retain(|byte| !byte.is_ascii_whitespace());
            Self::from_digits(text.into())
        })
    }

    fn from_digits(mut digits: Bytes) -> Option<Self> {
        let padding = digits.iter().rev().take(2).take_while(|&&byte| byte == b'=').count();
        digits.truncate(digits.len() - padding);
        // No early exit and no table, so that this compiles to vector instructions.
        let valid = digits.iter().fold(true, |valid, &byte| valid & is_digit(byte));
        (valid && digits.len() % 4 != 1).then_some(Self(digits))
    }

    /// As a JSON string in the padded standard alphabet, which every agent can decode.
    pub(super) fn to_json(&self) -> Bytes {
        let mut json = Vec::with_capacity(self.0.len() + 4);
        json.push(b'"');
        json.extend(self.0.iter().copied().map(standard_digit));
        json.resize(1 + self.0.len().next_multiple_of(4), b'=');
        json.push(b'"');
        json.into()
    }

    /// The decoded size in bytes.
    pub fn size(&self) -> usize {
        self.0.len() * 3 / 4
    }

    /// Up to `length` decoded bytes from `offset`.
    pub fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        let end = offset.saturating_add(length).min(self.size());
        if offset >= end {
            return Vec::new();
        }
        let digits = &self.0[offset / 3 * 4..self.0.len().min(end.div_ceil(3) * 4)];
        let decoded = if memchr::memchr2(b'-', b'_', digits).is_some() {
            DECODER.decode(digits.iter().copied().map(standard_digit).collect::<Vec<u8>>())
        } else {
            DECODER.decode(digits)
        };
        let mut bytes = decoded.expect("the digits were checked when the part was read");
        bytes.drain(..offset % 3);
        bytes.truncate(end - offset);
        bytes
    }
}

fn is_digit(byte: u8) -> bool {
    let letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let slash_or_number = byte.wrapping_sub(b'/') < 11;
    letter | slash_or_number | (byte == b'+') | (byte == b'-') | (byte == b'_')
}

fn standard_digit(digit: u8) -> u8 {
    match digit {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}
