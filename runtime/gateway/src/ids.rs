//! Identifiers and digests.

use sha2::{Digest, Sha256};

const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// Starts the id of every call that a script makes, so that its result is kept from the model
/// even when a client strips `caller` from the history.
pub(crate) const PROGRAMMATIC: &str = "toolu_code_";

/// Starts the id of a search that follows signed thinking. Its id says so for good, even if the
/// client later leaves that thinking out.
pub(crate) const SEARCH_AFTER_THINKING: &str = "srvtoolu_ref_";

/// An unguessable id: 130 random bits after the prefix.
pub(crate) fn random(prefix: &str) -> String {
    let mut bytes = [0; 26];
    getrandom::fill(&mut bytes).expect("the system supplies random bytes");
    format!("{prefix}{}", spell(&bytes))
}

/// Whether `id` has the form that [`random`] gives. Those of Anthropic's API are shorter.
pub(crate) fn is_random(id: &str) -> bool {
    let (_, end) = id.rsplit_once('_').unwrap_or_default();
    end.len() == 26 && end.bytes().all(|byte| ALPHABET.contains(&byte))
}

/// A 160-bit digest in letters and digits.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    spell(&hasher.finalize())
}

pub(crate) fn digest_of_bytes(bytes: &[u8]) -> String {
    spell(&Sha256::digest(bytes))
}

pub(crate) fn programmatic(call_id: &str) -> String {
    format!("{PROGRAMMATIC}{}", call_id.trim_start_matches("toolu_"))
}

/// A call's id as the model knows it. The API takes no `tool_result` for a server tool's id.
pub(crate) fn for_model(id: &str) -> &str {
    id.strip_prefix("srv")
        .or_else(|| id.strip_prefix("mcp"))
        .filter(|id| id.starts_with("toolu_"))
        .unwrap_or(id)
}

/// A name that every model API accepts: at most 64 letters, digits, `_` and `-`.
/// One that had to change ends in a digest, so two names never merge.
pub(crate) fn portable_name(name: &str) -> String {
    if name.len() <= 64 && name.chars().all(is_name_character) {
        return name.to_owned();
    }
    let readable = name
        .chars()
        .take(55)
        .map(|c| if is_name_character(c) { c } else { '_' });
    format!("{}_{}", readable.collect::<String>(), &digest([name])[..8])
}

/// Whether the text could be one of our ids. Other text is never looked up, as a database may refuse it.
pub(crate) fn is_id(text: &str) -> bool {
    text.len() <= 64 && text.chars().all(is_name_character)
}

pub(crate) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn spell(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte % 32)]))
        .collect()
}
