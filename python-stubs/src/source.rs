//! Writes values and other people's text into Python source, where they must stay data.

use toolcell_json::{Tree, escape_unsafe, is_unsafe_char};

fn push_printable(source: &mut String, character: char) {
    match character {
        '\t' => source.push_str("\\t"),
        _ if is_unsafe_char(character) => {
            source.push_str(&escape_unsafe(character.encode_utf8(&mut [0; 4])))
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

pub(crate) fn literal(value: &Tree<'_>) -> String {
    match value {
        Tree::Null => "None".to_owned(),
        Tree::Bool(true) => "True".to_owned(),
        Tree::Bool(false) => "False".to_owned(),
        Tree::Number(digits) => (*digits).to_owned(),
        Tree::String(text) => string(text),
        Tree::Array(items) => format!("[{}]", join(items.iter().map(literal), ", ")),
        Tree::Object(_) => {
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
        && !text.contains(|character| is_unsafe_char(character) && !is_layout(character));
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
