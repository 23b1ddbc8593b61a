//! JSON that keeps the order of its keys and the digits of its numbers, which `serde_json::Value`
//! does not, and the escaping of other people's text for display.
//!
//! It serves toolcell's own crates, and is not a stable interface.
#![doc(hidden)]

mod canonical;
mod escape;
mod jsonc;
mod object;
#[cfg(test)]
mod tests;
mod text;
mod tree;

pub use canonical::canonical;
pub use escape::{escape_if, escape_unsafe, is_unsafe_char};
pub use jsonc::from_jsonc;
pub use object::{Members, Object};
pub use text::{compact, split_tokens, strip_whitespace, to_raw, to_text, tokens};
pub use tree::{DuplicateKeys, Member, ParseError, Tree};

/// Whether Python, pydantic and serde_json all write this float alike.
pub fn has_no_exponent(value: f64) -> bool {
    value == 0.0 || (1e-4..1e15).contains(&value.abs())
}
