//! Skims a script's text for calls of tools whose arguments may not fit.
//!
//! It spares most scripts the guest's exact look at the syntax tree, which is far slower. So it may
//! raise a doubt in vain, as for a call inside a comment.

use std::collections::HashSet;

use toolcell_json::to_text;

use crate::{Arguments, Convention, Stubs};

/// Calls inside calls are read again. Past this many readings of the whole text, it is in doubt.
const MOST_READINGS: usize = 8;
/// So is a text with more ways of calling than this, since each may take a reading of a schema.
const MOST_OUTLINES: usize = 64;

impl Stubs {
    /// Whether [`Stub::misfit`](crate::Stub::misfit) may find fault with a call in `code`.
    #[doc(hidden)]
    pub fn may_misfit(&self, code: &str, convention: Convention) -> bool {
        let mut allowance = MOST_READINGS * code.len();
        let mut seen = HashSet::new();
        code.match_indices('(').any(|(at, _)| {
            let before = code[..at].trim_end_matches(' ');
            let name = &before[before.trim_end_matches(is_in_name).len()..];
            let Some(stub) = self.get(name) else {
                return false;
            };
            let Some((written, length)) = items(&code[at + 1..]) else {
                return true;
            };
            allowance = allowance.saturating_sub(length);
            allowance == 0
                || outline(&written).is_some_and(|outline| {
                    let misfits = |it: Arguments<'_>| stub.misfit(&it, convention).is_some();
                    seen.insert((name, outline.clone()))
                        && (seen.len() > MOST_OUTLINES
                            || Arguments::parse(&outline).is_ok_and(misfits))
                })
        })
    }
}

fn is_in_name(character: char) -> bool {
    character == '_' || character.is_alphanumeric()
}

/// The arguments as `misfit` takes them, unless some are unpacked.
fn outline(written: &[&str]) -> Option<String> {
    let (mut positional, mut keywords) = (Vec::new(), Vec::new());
    for argument in written {
        let rest = argument.trim_start_matches(is_in_name);
        let name = &argument[..argument.len() - rest.len()];
        let rest = rest.trim_start();
        if argument.starts_with('*') {
            return None;
        } else if rest.starts_with('=') && !rest.starts_with("==") {
            keywords.push(format!("{}:0", to_text(name)));
        } else if let Some(keys) = argument.strip_prefix('{').and_then(dict_keys) {
            positional.push(format!("{{{}}}", keys.join(",")));
        } else {
            let is_literal = rest.starts_with(['"', '\''])
                || argument.starts_with(|first: char| first.is_ascii_digit() || first == '[')
                || matches!(name, "True" | "False" | "None");
            positional.push(if is_literal { "0" } else { "null" }.to_owned());
        }
    }
    Some(format!(
        "[[{}],{{{}}}]",
        positional.join(","),
        keywords.join(",")
    ))
}

/// The members of a dict's outline, if all of its keys are strings.
fn dict_keys(after_brace: &str) -> Option<Vec<String>> {
    let member = |entry: &str| {
        let (key, _) = entry.strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
        Some(format!("{}:0", to_text(key)))
    };
    items(after_brace)?.0.into_iter().map(member).collect()
}

/// What stands between the commas, and the length up to the bracket that closes `text`.
fn items(text: &str) -> Option<(Vec<&str>, usize)> {
    let bytes = text.as_bytes();
    let (mut items, mut start, mut depth, mut at) = (Vec::new(), None, 0, 0);
    loop {
        let byte = *bytes.get(at)?;
        match byte {
            b'#' => at += text[at..].find('\n')?,
            b',' | b')' | b']' | b'}' if depth == 0 => {
                items.extend(start.take().map(|start| &text[start..at]));
                if byte != b',' {
                    return Some((items, at));
                }
            }
            _ if byte.is_ascii_whitespace() => {}
            _ => {
                start.get_or_insert(at);
                match byte {
                    b'(' | b'[' | b'{' => depth += 1,
                    b')' | b']' | b'}' => depth -= 1,
                    b'"' | b'\'' => at += string_length(&bytes[at..])? - 1,
                    _ => {}
                }
            }
        }
        at += 1;
    }
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let quotes = &bytes[..if bytes.starts_with(&[bytes[0]; 3]) {
        3
    } else {
        1
    }];
    let mut at = quotes.len();
    while !bytes.get(at..)?.starts_with(quotes) {
        at += if *bytes.get(at)? == b'\\' { 2 } else { 1 };
    }
    Some(at + quotes.len())
}
