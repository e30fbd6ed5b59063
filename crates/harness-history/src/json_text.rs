//! A serde adapter that stores a value as JSON text. postcard cannot decode a type that has
//! optional fields or contains arbitrary JSON.

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&serde_json::to_string(value).map_err(S::Error::custom)?)
}

pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let mut parser = serde_json::Deserializer::from_str(<&str>::deserialize(deserializer)?);
    // The depth was limited when the value was first parsed, and wrapping it can have added levels.
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).map_err(D::Error::custom)
}
