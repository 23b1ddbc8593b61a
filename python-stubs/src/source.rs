//! Writes values and other people's text into Python source, where they must stay data.

use crate::json::Json;

/// Characters that end a line for some reader, or that reorder or hide what is around them.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn push_printable(source: &mut String, character: char) {
    match character {
        '\n' => source.push_str("\\n"),
        '\r' => source.push_str("\\r"),
        '\t' => source.push_str("\\t"),
        _ if is_unprintable(character) => {
            source.push_str(&format!("\\u{:04x}", u32::from(character)))
        }
        _ => source.push(character),
    }
}

pub(crate) fn string(text: &str) -> String {
    let mut source = String::from('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\') {
            source.push('\\');
        }
        push_printable(&mut source, character);
    }
    source + "\""
}

pub(crate) fn literal(value: &Json) -> String {
    match value {
        Json::Null => "None".to_owned(),
        Json::Bool(true) => "True".to_owned(),
        Json::Bool(false) => "False".to_owned(),
        Json::Number(digits) => digits.clone(),
        Json::String(text) => string(text),
        Json::Array(items) => format!("[{}]", join(items.iter().map(literal), ", ")),
        Json::Object(_) => {
            let members = value
                .members()
                .map(|(key, value)| format!("{}: {}", string(key), literal(value)));
            format!("{{{}}}", join(members, ", "))
        }
    }
}

/// A comment of one line.
pub(crate) fn comment(text: &str) -> String {
    let line = one_line(text);
    // Type checkers obey comments that start with these.
    let is_directive = ["type:", "mypy:", "pyright:"]
        .iter()
        .any(|start| line.starts_with(start));
    let mut source = String::from(if is_directive { "# - " } else { "# " });
    line.chars()
        .for_each(|character| push_printable(&mut source, character));
    source
}

/// A docstring whose lines after the first start with `indent`.
pub(crate) fn docstring(text: &str, indent: &str) -> String {
    let lines = text
        .trim()
        .lines()
        .map(str::trim_end)
        .enumerate()
        .map(|(index, line)| {
            if index == 0 || line.is_empty() {
                line.to_owned()
            } else {
                format!("{indent}{line}")
            }
        });
    let text = join(lines, "\n");
    let is_layout = |character| matches!(character, '\n' | '\t');
    let fits_raw = !text.contains("\"\"\"")
        && !text.ends_with(['"', '\\'])
        && !text.contains(|character| is_unprintable(character) && !is_layout(character));
    if fits_raw {
        return format!(
            "{}\"\"\"{text}\"\"\"",
            if text.contains('\\') { "r" } else { "" }
        );
    }
    let mut source = String::from("\"\"\"");
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => source.push_str("\\\\"),
            '"' if characters.peek().is_none_or(|next| *next == '"') => source.push_str("\\\""),
            _ if is_layout(character) => source.push(character),
            _ => push_printable(&mut source, character),
        }
    }
    source + "\"\"\""
}

pub(crate) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

pub(crate) fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}
