//! Quotes other people's text in messages.

use std::fmt::Display;

use toolcell_json::is_unsafe_char;

/// One line with no unsafe characters, cut at `limit` characters.
pub(crate) fn shorten_to(text: impl Display, limit: usize) -> String {
    let mut short = String::new();
    for (count, character) in text.to_string().chars().enumerate() {
        if count == limit {
            return short + "...";
        } else if is_unsafe_char(character) {
            short.extend(character.escape_default());
        } else {
            short.push(character);
        }
    }
    short
}

pub(crate) fn shorten(text: impl Display) -> String {
    shorten_to(text, 100)
}
