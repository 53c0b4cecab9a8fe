//! The JSON Schema of `modalgate.toml`, and those of the values that have no type of their own here.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// Editors' TOML support knows no later draft than 7.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(drop_nulls));
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// TOML has no null. An optional key is left out.
fn drop_nulls(schema: &mut Schema) {
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    for key in ["type", "anyOf", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|it| !it.is_null() && it != "null" && it["type"] != "null");
            if let ("type", [only]) = (key, &choices[..]) {
                let only = only.clone();
                schema.insert(key.into(), only);
            }
        }
    }
}

macro_rules! values {
    ($($name:ident: $schema:tt,)*) => {$(
        pub enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}

values! {
    Duration: {
        "description": "A time with its unit, such as \"250ms\", \"30s\" or \"1h 30m\".",
        "type": "string",
        "pattern": "^\\s*(0\\s*$|[0-9].*[A-Za-z])",
    },
    Size: {
        "description": "A number of bytes, or a size with its unit, such as \"32MiB\".",
        "type": ["string", "integer"],
        "pattern": "^[0-9]",
        "minimum": 0,
    },
    Protocol: {
        "enum": ["1.0", "1.0-rest", "0.3", "0.3-rest", "0.3-rest-python", "0.1", "0.1-flat", "grpc", "1.0-grpc", "rest", "0.2"],
    },
    ServedProtocol: { "enum": ["1.0", "1.0-rest", "0.3", "0.1", "grpc", "1.0-grpc", "rest", "0.2"] },
    GuardStage: { "enum": ["request", "forward", "reply"] },
    Segment: {
        "type": "string",
        "pattern": "^(modality|priority|agent|(header|metadata|claim):.+)$",
    },
    TranscoderByModality: {
        "type": "object",
        "propertyNames": { "enum": ["audio", "image", "video", "file", "data"] },
        "additionalProperties": { "type": "string" },
    },
}

/// A policy's own, which only that policy can check.
pub type Settings = Map<String, Value>;
