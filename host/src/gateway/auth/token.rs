//! Reads one JWT: its signature, and then its claims.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::UNKNOWN;
use crate::config::JwtConfig;
use crate::policy::Caller;

/// For clocks that differ.
const LEEWAY_SECONDS: f64 = 5.0;

const P521_COORDINATE_BYTES: usize = 66;
const INCOMPLETE: &str = "it needs the claims exp, iss, aud and sub";

/// A public key for signatures.
#[derive(Clone)]
pub struct Key {
    id: Option<String>,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Usual(DecodingKey),
    /// An uncompressed point, for ES512, which `jsonwebtoken` lacks.
    P521(Vec<u8>),
}

impl Key {
    /// Sets also hold keys for encryption, and of kinds that are not supported.
    pub fn from_jwk(jwk: Value) -> Option<Self> {
        if jwk["use"] == "enc" || jwk["kty"] == "oct" {
            return None;
        }
        let id = jwk["kid"].as_str().map(String::from);
        // Some issuers leave out a leading zero.
        let coordinate = |name: &str| {
            let bytes = URL_SAFE_NO_PAD.decode(jwk[name].as_str()?).ok()?;
            Some([vec![0; P521_COORDINATE_BYTES.checked_sub(bytes.len())?], bytes].concat())
        };
        let material = match jwk["crv"] == "P-521" {
            true => Material::P521([vec![4], coordinate("x")?, coordinate("y")?].concat()),
            false => {
                Material::Usual(DecodingKey::from_jwk(&serde_json::from_value(jwk).ok()?).ok()?)
            }
        };
        Some(Self { id, material })
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Value>,
}

pub struct Token<'a> {
    kid: Option<String>,
    /// None for ES512.
    algorithm: Option<Algorithm>,
    /// The header and the claims.
    signed: &'a str,
    claims: &'a str,
    signature: &'a str,
}

impl<'a> Token<'a> {
    pub fn parse(token: &'a str) -> Result<Self, &'static str> {
        let (signed, signature) = token.rsplit_once('.').ok_or(UNKNOWN)?;
        let (header, claims) = signed.split_once('.').ok_or(UNKNOWN)?;
        let Header { alg, kid, crit } = decode(header).ok_or(UNKNOWN)?;
        let algorithm =
            (alg != "ES512").then(|| alg.parse::<Algorithm>()).transpose().map_err(|_| UNKNOWN)?;
        if algorithm.is_some_and(|it| it.family() == AlgorithmFamily::Hmac) {
            return Err("it must be signed with an RSA, EC or Ed25519 key");
        }
        match crit {
            Some(_) => Err("it depends on an extension that is not supported"),
            None => Ok(Self { kid, algorithm, signed, claims, signature }),
        }
    }

    /// None if none of the keys has signed it.
    pub fn verify(&self, keys: &[Key], config: &JwtConfig) -> Option<Result<Caller, &'static str>> {
        let mut named =
            keys.iter().filter(|key| self.kid.is_none() || key.id.is_none() || key.id == self.kid);
        named
            .any(|key| self.is_signed_by(key))
            .then(|| caller(decode(self.claims).ok_or(INCOMPLETE)?, config))
    }

    fn is_signed_by(&self, key: &Key) -> bool {
        let signed = self.signed.as_bytes();
        match (&key.material, self.algorithm) {
            (Material::Usual(key), Some(algorithm)) if key.family() == algorithm.family() => {
                jsonwebtoken::crypto::verify(self.signature, signed, key, algorithm)
                    .unwrap_or(false)
            }
            (Material::P521(point), None) => {
                URL_SAFE_NO_PAD.decode(self.signature).is_ok_and(|signature| {
                    UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point)
                        .verify(signed, &signature)
                        .is_ok()
                })
            }
            _ => false,
        }
    }
}

fn decode<T: DeserializeOwned>(segment: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(segment).ok()?).ok()
}

fn caller(claims: Map<String, Value>, config: &JwtConfig) -> Result<Caller, &'static str> {
    let claim = |name: &str| claims.get(name).filter(|it| !it.is_null());
    let names = |claim: &Value, wanted: &str| {
        claim == wanted || claim.as_array().is_some_and(|all| all.iter().any(|it| it == wanted))
    };
    let expires = claim("exp").and_then(Value::as_f64).ok_or(INCOMPLETE)?;
    let begins = claim("nbf").map_or(Some(0.0), Value::as_f64).ok_or("its nbf is not a time")?;
    let subject =
        claim("sub").and_then(Value::as_str).filter(|it| !it.is_empty()).ok_or(INCOMPLETE)?;
    // Cognito's access tokens have no audience, and name the client that they were issued to.
    let (issuer, audience) =
        claim("iss").zip(claim("aud").or(claim("client_id"))).ok_or(INCOMPLETE)?;
    let now = jsonwebtoken::get_current_timestamp() as f64;
    let faults = [
        (expires < now - LEEWAY_SECONDS, "it has expired"),
        (begins > now + LEEWAY_SECONDS, "it is not valid yet"),
        (!names(issuer, &config.issuer), "it is from another issuer"),
        (!names(audience, &config.audience), "it is for another audience"),
    ];
    match faults.into_iter().find(|(is_found, _)| *is_found) {
        Some((_, fault)) => Err(fault),
        None => Ok(Caller { name: format!("jwt:{}#{subject}", config.issuer), claims }),
    }
}
