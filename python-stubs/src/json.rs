//! JSON that keeps the order of its keys and the digits of its numbers.

use indexmap::IndexMap;
use serde_json::value::RawValue;

pub(crate) enum Json {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(IndexMap<String, Json>),
}

impl Json {
    /// Reads a tool's schema or example, whose depth and text the catalog has checked.
    pub(crate) fn parse(raw: &RawValue) -> Json {
        let text = raw.get();
        let parsed = match text.as_bytes()[0] {
            b'{' => serde_json::from_str::<IndexMap<String, &RawValue>>(text).map(|members| {
                Json::Object(
                    members
                        .into_iter()
                        .map(|(key, raw)| (key, Json::parse(raw)))
                        .collect(),
                )
            }),
            b'[' => serde_json::from_str::<Vec<&RawValue>>(text)
                .map(|items| Json::Array(items.into_iter().map(Json::parse).collect())),
            b'"' => serde_json::from_str(text).map(Json::String),
            b'n' => Ok(Json::Null),
            b't' | b'f' => Ok(Json::Bool(text == "true")),
            _ => Ok(Json::Number(text.to_owned())),
        };
        parsed.expect("the catalog has parsed it")
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Json> {
        match self {
            Json::Object(members) => members.get(key),
            _ => None,
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Json::String(text) => Some(text),
            _ => None,
        }
    }

    /// The member `key`, if it is a string.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// The items of the member `key`; none unless it is an array.
    pub(crate) fn list(&self, key: &str) -> &[Json] {
        match self.get(key) {
            Some(Json::Array(items)) => items,
            _ => &[],
        }
    }

    /// None unless this is an object.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &Json)> {
        let members = match self {
            Json::Object(members) => Some(members),
            _ => None,
        };
        members
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value))
    }

    /// Roughly the length of its text.
    pub(crate) fn size(&self) -> usize {
        2 + match self {
            Json::Number(text) | Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(Json::size).sum(),
            _ => self
                .members()
                .map(|(key, value)| key.len() + value.size())
                .sum(),
        }
    }

    /// The target of a reference such as `#/$defs/Item`, and the last step of its path.
    pub(crate) fn resolve(&self, reference: &str) -> Option<(&Json, String)> {
        let pointer = reference
            .strip_prefix('#')
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
        pointer
            .split('/')
            .skip(1)
            .try_fold((self, String::new()), |(parent, _), step| {
                let step = step.replace("~1", "/").replace("~0", "~");
                let child = match parent {
                    Json::Array(items) => items.get(step.parse::<usize>().ok()?),
                    _ => parent.get(&step),
                };
                Some((child?, step))
            })
    }
}
