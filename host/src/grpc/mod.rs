//! The gRPC binding of A2A 1.0, as a spelling of its JSON-RPC binding. No I/O.

mod frames;
#[cfg(feature = "grpc")]
mod messages;
mod side;
mod status;

use http::{HeaderMap, HeaderValue};

pub use frames::{Frames, framed};
#[cfg(feature = "grpc")]
pub use messages::{from_json, to_json};
pub use side::Side;
pub use status::{error_in, trailers};

/// What stands before a method's name in a request's path.
pub const SERVICE: &str = "/lf.a2a.v1.A2AService/";

pub const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");

pub fn is_grpc(media_type: &str) -> bool {
    matches!(media_type, "application/grpc" | "application/grpc+proto")
}

/// Removes those that are about one hop of gRPC.
pub fn remove_own_headers(headers: &mut HeaderMap) {
    for name in
        Vec::from_iter(headers.keys().filter(|it| it.as_str().starts_with("grpc-")).cloned())
    {
        headers.remove(name);
    }
}

#[cfg(not(feature = "grpc"))]
pub fn to_json(_: crate::a2a::protocol::Method, _: Side, _: &[u8]) -> Result<bytes::Bytes, String> {
    Err("this build of modalgate lacks the `grpc` feature".into())
}

#[cfg(not(feature = "grpc"))]
pub use to_json as from_json;
