//! Keeps other people's text from changing how the text around it is displayed.

use std::borrow::Cow;

/// Control characters, Unicode's line separators, the overrides that reorder text on screen, and
/// the invisible byte order mark.
pub fn is_unsafe_char(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// `text` on one line, with every [unsafe character](is_unsafe_char) escaped.
pub fn escape_unsafe(text: &str) -> Cow<'_, str> {
    escape_if(text, is_unsafe_char)
}

/// Writes the chosen characters as `\n`, `\r` or `\uXXXX`, which JSON and Python both read.
pub fn escape_if(text: &str, must_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&must_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if !must_escape(character) => escaped.push(character),
            '\n' => escaped += "\\n",
            '\r' => escaped += "\\r",
            _ => escaped += &format!("\\u{:04x}", u32::from(character)),
        }
    }
    escaped.into()
}
