//! Converts exact JSON to the values that JSON Schema compares.

use serde_json::{Number, Value};
use toolcell_json::Tree;

pub(super) fn to_value(tree: &Tree<'_>) -> Value {
    match tree {
        Tree::Null => Value::Null,
        Tree::Bool(flag) => (*flag).into(),
        Tree::Number(digits) => number(digits).into(),
        Tree::String(text) => (**text).into(),
        Tree::Array(items) => items.iter().map(to_value).collect(),
        Tree::Object(_) => tree
            .sorted_members()
            .map(|(key, value)| (key, to_value(value)))
            .collect(),
    }
}

/// `1.0` becomes `1`, which it equals in JSON Schema. Beyond the range of `f64`, the largest one
/// stands in: it is whole, and past any bound.
pub(super) fn number(digits: &str) -> Number {
    if let Ok(integer) = digits.parse::<i64>() {
        return integer.into();
    }
    let Ok(number) = digits.parse::<Number>() else {
        let largest = if digits.starts_with('-') {
            f64::MIN
        } else {
            f64::MAX
        };
        return Number::from_f64(largest).expect("it is finite");
    };
    match number.as_f64().filter(|_| number.is_f64()) {
        Some(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
            (float as i64).into()
        }
        _ => number,
    }
}
