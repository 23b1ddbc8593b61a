//! Objects that are read one level at a time.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::to_raw;

/// An object's members in order, borrowed from its text. Of duplicate keys, the last wins.
pub type Members<'a> = IndexMap<Cow<'a, str>, &'a RawValue>;

/// An object whose values stay text until they are asked for. Of duplicate keys, the last wins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(IndexMap<String, Box<RawValue>>);

/// Builds an [`Object`] from `"key": value` pairs, in that order.
#[macro_export]
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::Object::default()$(.with($key, &$value))*
    };
}

impl Object {
    /// `None` unless `text` is an object.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// The value at `key`. Null counts as absent, as SDKs send it for fields that are unset.
    pub fn raw(&self, key: &str) -> Option<&RawValue> {
        self.0
            .get(key)
            .map(AsRef::as_ref)
            .filter(|value| value.get() != "null")
    }

    /// Whether `key` has a value other than null.
    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    /// The value at `key`, if it is there and is a `T`.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?.get()).ok()
    }

    /// The string at `key`, or an empty one.
    pub fn text(&self, key: &str) -> Cow<'_, str> {
        self.get::<&str>(key)
            .map(Cow::Borrowed)
            .or_else(|| self.get::<String>(key).map(Cow::Owned))
            .unwrap_or_default()
    }

    /// Whether the value at `key` is `true`.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key).unwrap_or(false)
    }

    /// The object at `key`, or an empty one.
    pub fn object(&self, key: &str) -> Object {
        self.get(key).unwrap_or_default()
    }

    /// The `type` field.
    pub fn kind(&self) -> Cow<'_, str> {
        self.text("type")
    }

    /// Sets `key`. An existing key keeps its position.
    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.to_owned(), to_raw(value));
    }

    /// This object with `key` set.
    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(key, value);
        self
    }

    /// Sets `key` if there is a value.
    pub fn set_some(&mut self, key: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.set(key, &value);
        }
    }

    /// Takes the value at `key` out. Null counts as absent.
    pub fn remove(&mut self, key: &str) -> Option<Box<RawValue>> {
        self.0
            .shift_remove(key)
            .filter(|value| value.get() != "null")
    }

    /// This object less `keys`.
    pub fn without(mut self, keys: &[&str]) -> Self {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
        self
    }

    /// The members in order, nulls included.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_ref()))
    }

    /// Sets each member of `other`.
    pub fn extend(&mut self, other: Object) {
        self.0.extend(other.0);
    }

    /// Removes the members that are null.
    pub fn drop_nulls(&mut self) {
        self.0.retain(|_, value| value.get() != "null");
    }

    /// Undoes what an SDK does to a block that it echoes: reordered keys and added nulls.
    pub fn normalized(mut self) -> Self {
        self.drop_nulls();
        self.0
            .sort_by(|a, _, b, _| (a != "type", a).cmp(&(b != "type", b)));
        self
    }
}
