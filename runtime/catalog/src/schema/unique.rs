//! `uniqueItems` in linear time. jsonschema hashes numbers as floats, so a script could make
//! every item of an array collide.

use std::collections::HashSet;

use jsonschema::{Keyword, ValidationError};
use serde_json::Value;

pub(super) struct UniqueItems;

impl<'i> Keyword<'i> for UniqueItems {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            Ok(())
        } else {
            Err(ValidationError::custom("not repeat an item"))
        }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let mut seen = HashSet::new();
        instance
            .as_array()
            .into_iter()
            .flatten()
            .all(|item| is_rounded(item) || seen.insert(item))
    }
}

/// Integers beyond 64 bits are rounded when parsed, so distinct ones may look equal.
fn is_rounded(item: &Value) -> bool {
    item.is_f64()
        && item
            .as_f64()
            .is_some_and(|number| number.abs() >= i64::MAX as f64)
}
