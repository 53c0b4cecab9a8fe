//! An inline file's base64, checked once and decoded only on demand.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;

use super::scanner::{Scanner, SyntaxError};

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
    /// Reads the next JSON string. The usual one is checked as it is skipped, in one pass, and borrowed.
    pub(super) fn scan(scanner: &mut Scanner<'_>) -> Result<Option<Self>, SyntaxError> {
        match scanner.plain_string(plain_length) {
            Some(text) => Ok(Self::unpadded(text)),
            None => scanner.unchecked_string().map(|quoted| Self::from_json(&quoted)),
        }
    }

    /// Takes a JSON string, quotes included. One with escapes or line breaks is copied.
    pub(super) fn from_json(quoted: &Bytes) -> Option<Self> {
        let checked =
            |text: Bytes| Self::unpadded(Some(text).filter(|it| plain_length(it) == it.len())?);
        let inner = quoted.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        checked(quoted.slice_ref(inner)).or_else(|| {
            let mut text = serde_json::from_slice::<String>(quoted).ok()?.into_bytes();
            text.retain(|byte| !byte.is_ascii_whitespace());
            checked(text.into())
        })
    }

    fn unpadded(mut digits: Bytes) -> Option<Self> {
        digits.truncate(digits.len() - padding(digits.iter().rev()));
        (digits.len() % 4 != 1).then_some(Self(digits))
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

/// The length of the digits, and then the padding, with which `text` starts.
fn plain_length(text: &[u8]) -> usize {
    let vectored = digit_blocks(text);
    let digits = vectored + text[vectored..].iter().take_while(|&&byte| is_digit(byte)).count();
    digits + padding(text[digits..].iter())
}

fn padding<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take(2).take_while(|&&byte| byte == b'=').count()
}

/// The length of the blocks of nothing but digits with which `text` starts.
fn digit_blocks(text: &[u8]) -> usize {
    #[inline(always)]
    fn count(text: &[u8]) -> usize {
        // No early exit within a block and no table, so that this compiles to vector instructions.
        let is_digits =
            |block: &&[u8; 512]| block.iter().fold(true, |all, &byte| all & is_digit(byte));
        text.as_chunks().0.iter().take_while(is_digits).count() * 512
    }

    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn count_wide(text: &[u8]) -> usize {
            count(text)
        }
        #[expect(unsafe_code, reason = "the baseline's vectors are half as wide")]
        // SAFETY: the processor has AVX2.
        return unsafe { count_wide(text) };
    }
    count(text)
}

#[inline(always)]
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
