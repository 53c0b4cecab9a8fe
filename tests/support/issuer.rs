//! An issuer of JWTs, with keys that openssl makes when the test runs.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::routing::get;
use axum::{Json, Router};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::{Value, json, run, serve};

pub const ISSUER: &str = "https://id.example.com";

pub struct Key {
    id: String,
    algorithm: Algorithm,
    private: EncodingKey,
}

impl Key {
    pub fn new(id: &str, algorithm: Algorithm) -> Self {
        let der = |pipeline: &str| {
            run(Command::new("sh").args(["-c", &format!("{pipeline} -outform DER")]))
        };
        let private = match algorithm {
            Algorithm::RS256 => {
                EncodingKey::from_rsa_der(&der("openssl genrsa 2048 | openssl rsa -traditional"))
            }
            Algorithm::ES256 => EncodingKey::from_ec_der(&der(
                "openssl ecparam -name prime256v1 -genkey -noout | openssl pkcs8 -topk8 -nocrypt",
            )),
            Algorithm::EdDSA => {
                EncodingKey::from_ed_der(&der("openssl genpkey -algorithm ed25519"))
            }
            _ => EncodingKey::from_secret(b"a secret that issuer and proxy would share").unwrap(),
        };
        Self { id: id.into(), algorithm, private }
    }

    /// A sound token for `bob`, but for `changes`. A null removes a claim.
    pub fn sign(&self, changes: Value) -> String {
        let exp = jsonwebtoken::get_current_timestamp() + 3600;
        let mut claims = json!({ "iss": ISSUER, "aud": "agents", "sub": "bob", "exp": exp });
        let claims = claims.as_object_mut().unwrap();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, value| !value.is_null());
        let mut header = Header::new(self.algorithm);
        header.kid = Some(self.id.clone());
        jsonwebtoken::encode(&header, claims, &self.private).unwrap()
    }
}

pub struct Issuer {
    url: String,
    keys: Arc<Mutex<Vec<Jwk>>>,
}

impl Issuer {
    pub async fn publishing(keys: &[&Key]) -> Self {
        let published = Arc::<Mutex<Vec<Jwk>>>::default();
        let shared = published.clone();
        let route = get(async move || Json(json!({ "keys": *shared.lock().unwrap() })));
        let issuer =
            Self { url: serve(Router::new().route("/keys", route)).await, keys: published };
        issuer.publish(keys);
        issuer
    }

    pub fn publish(&self, keys: &[&Key]) {
        let public = keys.iter().map(|key| {
            let mut jwk = Jwk::from_encoding_key(&key.private, key.algorithm).unwrap();
            jwk.common.key_id = Some(key.id.clone());
            jwk
        });
        *self.keys.lock().unwrap() = public.collect();
    }

    /// The `[auth.jwt]` table, left open for more keys.
    pub fn config(&self) -> String {
        format!(
            "[auth.jwt]\nissuer = {ISSUER:?}\naudience = 'agents'\njwks_url = '{}/keys'\n",
            self.url
        )
    }
}
