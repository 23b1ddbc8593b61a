//! Reads fields as types. A field of the wrong type is an error that gives its path.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_json::Object;

use crate::ApiError;

/// What is wrong with a value, and where it is.
#[derive(Debug)]
pub(crate) struct Invalid {
    path: String,
    reason: String,
}

impl Invalid {
    pub(crate) fn new(reason: impl Display) -> Self {
        Self {
            path: String::new(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn missing(key: &str) -> Self {
        Self::new("Field required").at(key)
    }

    /// Puts the key or index that leads to the value in front of the path.
    pub(crate) fn at(self, key: impl Display) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let path = format!("{key}{dot}{}", self.path);
        Self { path, ..self }
    }

    /// A 502, for a value that the upstream sent.
    pub(crate) fn blame_upstream(self) -> ApiError {
        ApiError::bad_upstream(format!("The upstream's response is not valid: {self}"))
    }
}

impl Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.path.is_empty() { "" } else { ": " };
        write!(formatter, "{}{colon}{}", self.path, self.reason)
    }
}

impl From<serde_json::Error> for Invalid {
    fn from(error: serde_json::Error) -> Self {
        // The position counts from the start of one value, so it would mislead.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Self::new(error.to_string().trim_end_matches(&position))
    }
}

/// A 400, for a value that the client sent.
impl From<Invalid> for ApiError {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid.to_string())
    }
}

/// A type that a JSON value can be read as.
pub(crate) trait Read: Sized {
    fn read(json: &RawValue) -> Result<Self, Invalid>;
}

macro_rules! read_with_serde {
    ($($type:ty),*) => {$(
        impl Read for $type {
            fn read(json: &RawValue) -> Result<Self, Invalid> {
                Ok(serde_json::from_str(json.get())?)
            }
        }
    )*};
}
read_with_serde!(bool, u64, i64, Object, Value, Box<RawValue>);

/// Half a surrogate pair, which JavaScript leaves when it cuts a string inside an emoji, is read as U+FFFD.
impl Read for String {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        // As bytes, serde_json accepts a lone surrogate. It writes three, of which the first is 0xED.
        struct Text;
        impl Visitor<'_> for Text {
            type Value = String;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
                let mut text = String::with_capacity(bytes.len());
                for chunk in bytes.utf8_chunks() {
                    text.push_str(chunk.valid());
                    text.extend((chunk.invalid() == [0xED]).then_some(char::REPLACEMENT_CHARACTER));
                }
                Ok(text)
            }
        }
        Ok(String::deserialize(json).or_else(|_| json.deserialize_bytes(Text))?)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let items: Vec<&RawValue> = serde_json::from_str(json.get())?;
        let read = |(index, item)| T::read(item).map_err(|invalid| invalid.at(index));
        items.into_iter().enumerate().map(read).collect()
    }
}

/// An object's fields as types. Null counts as absent, as SDKs send it for fields that are unset.
pub(crate) trait Fields {
    fn optional<T: Read>(&self, key: &str) -> Result<Option<T>, Invalid>;

    fn required<T: Read>(&self, key: &str) -> Result<T, Invalid> {
        self.optional(key)?.ok_or_else(|| Invalid::missing(key))
    }

    fn or_default<T: Read + Default>(&self, key: &str) -> Result<T, Invalid> {
        self.optional(key).map(Option::unwrap_or_default)
    }

    /// Reads the fields of the object at `key`, which counts as empty if it is absent.
    fn within<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Object) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        read(&self.or_default(key)?).map_err(|invalid| invalid.at(key))
    }
}

impl Fields for Object {
    fn optional<T: Read>(&self, key: &str) -> Result<Option<T>, Invalid> {
        let value = self.raw(key).map(T::read).transpose();
        value.map_err(|invalid| invalid.at(key))
    }
}
