//! A call's arguments as the script passed them, and the record of how they became an input.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use toolcell_catalog::Conversions;

use crate::names;

/// The positional and keyword arguments of one call. Their values are never parsed.
#[derive(Debug)]
pub struct Arguments<'a> {
    pub(crate) positional: Vec<&'a RawValue>,
    pub(crate) keywords: Vec<Entry<'a>>,
}

pub(crate) type Entry<'a> = (String, &'a RawValue);

impl<'a> Arguments<'a> {
    /// Reads `[[positional, ...], {"keyword": value, ...}]`, which may be hostile.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let (positional, Entries(keywords)) = serde_json::from_str(text).map_err(unreadable)?;
        Ok(Arguments {
            positional,
            keywords,
        })
    }

    /// The entries of the only positional argument, if there is one and it is a dict.
    pub(crate) fn lone_dict(&self) -> Result<Option<Vec<Entry<'a>>>, String> {
        match self.positional[..] {
            [value] if value.get().starts_with('{') => serde_json::from_str(value.get())
                .map(|Entries(entries)| Some(entries))
                .map_err(unreadable),
            _ => Ok(None),
        }
    }
}

/// serde_json quotes a misplaced string in full, however long.
fn unreadable(error: serde_json::Error) -> String {
    format!("the arguments cannot be read: {:.200}", error.to_string())
}

/// An object's members in order, with any duplicates, so that those can be refused.
struct Entries<'a>(Vec<Entry<'a>>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// How arguments became an input. It does not refer to a schema, so a replay can repeat it after
/// the tool has changed or gone.
///
/// Its fields are part of the checkpoint format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// Whether the entries of the lone positional dict are the arguments.
    pub(crate) spread: bool,
    /// The input's key for each argument in order, or `None` for one that was left out.
    pub(crate) keys: Vec<Option<String>>,
    /// The values that were converted to fit.
    #[serde(default, skip_serializing_if = "Conversions::is_empty")]
    pub(crate) conversions: Conversions,
}

impl Binding {
    /// The input that [`Stub::bind`](crate::Stub::bind) made of these arguments, or `None` if they
    /// cannot be the ones that it bound.
    pub fn apply(&self, arguments: &Arguments<'_>) -> Option<Box<RawValue>> {
        let (positional, entries) = match self.spread {
            true => (&[][..], arguments.lone_dict().ok()??),
            false => (&arguments.positional[..], Vec::new()),
        };
        let named = || entries.iter().chain(&arguments.keywords);
        let values = || {
            positional
                .iter()
                .copied()
                .chain(named().map(|(_, value)| *value))
        };
        let may_become = |name: &str, key: &str| name == key || names::identifier(key) != key;
        let fits = values().count() == self.keys.len()
            && values()
                .zip(&self.keys)
                .all(|(value, key)| key.is_some() || value.get() == "null")
            && named()
                .zip(&self.keys[positional.len()..])
                .all(|((name, _), key)| key.as_deref().is_none_or(|key| may_become(name, key)));
        let input = fits.then(|| self.input(values()))?;
        match self.conversions.is_empty() {
            true => Some(input),
            false => self.conversions.apply(&input),
        }
    }

    /// The object of `values` under this binding's keys.
    pub(crate) fn input<'a>(&self, values: impl Iterator<Item = &'a RawValue>) -> Box<RawValue> {
        let mut text = String::from('{');
        for (key, value) in self.keys.iter().zip(values) {
            let Some(key) = key else { continue };
            let separator = if text.len() > 1 { "," } else { "" };
            text.extend([
                separator,
                &serde_json::to_string(key).expect("a string is JSON"),
                ":",
            ]);
            // A line break in JSON is only ever spacing, and would let a script forge a JSON line.
            text.extend(value.get().split('\n').flat_map(|line| line.split('\r')));
        }
        RawValue::from_string(text + "}").expect("it is made of whole JSON values")
    }
}
