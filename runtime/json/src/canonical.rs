//! Compares JSON values as Python does.

use serde_json::value::RawValue;

use crate::{DuplicateKeys, Tree};

/// Text that is the same for two values exactly when Python finds them equal, except that `true`
/// is not `1`. A value that [`Tree::parse`] refuses equals only the same text.
pub fn canonical(json: &RawValue) -> String {
    let mut text = String::new();
    match Tree::parse(json, DuplicateKeys::KeepLast) {
        Ok(tree) => write(&tree, &mut text),
        Err(_) => text += json.get(),
    }
    text
}

fn write(value: &Tree<'_>, text: &mut String) {
    match value {
        Tree::Null => *text += "null",
        Tree::Bool(flag) => *text += &flag.to_string(),
        Tree::String(string) => *text += &format!("{string:?}"),
        Tree::Number(digits) if *digits == "-0" || digits.contains(['.', 'e', 'E']) => {
            // Adding zero drops the sign of -0.0.
            *text += &match digits.parse::<f64>().expect("it is a JSON number") + 0.0 {
                whole if whole.fract() == 0.0 => format!("{whole:.0}"),
                float => float.to_string(),
            }
        }
        Tree::Number(digits) => *text += digits,
        Tree::Array(items) => {
            text.push('[');
            for item in items {
                write(item, text);
                text.push(',');
            }
            text.push(']');
        }
        Tree::Object(_) => {
            text.push('{');
            for (key, member) in value.sorted_members() {
                *text += &format!("{key:?}:");
                write(member, text);
                text.push(',');
            }
            text.push('}');
        }
    }
}
