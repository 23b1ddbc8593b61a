//! Recognises the tools that a query names.

use std::collections::HashMap;

use crate::Tool;

pub(super) struct Names {
    exact: HashMap<String, usize>,
    /// By the spelling that `get_user`, `getUser` and `get user` share.
    spellings: HashMap<String, Vec<usize>>,
}

impl Names {
    pub(super) fn new(tools: &[Tool]) -> Self {
        let names = || tools.iter().map(Tool::name).zip(0..);
        let short_names = names().filter_map(|(name, at)| Some((without_server(name)?, at)));
        let mut spellings = HashMap::<_, Vec<_>>::new();
        for (name, position) in names().chain(short_names) {
            spellings.entry(spelling(name)).or_default().push(position);
        }
        spellings.remove("");
        let exact = names().map(|(name, at)| (name.to_owned(), at)).collect();
        Self { exact, spellings }
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    /// The tools that the whole query names, then those that identifiers in it name. Plain words
    /// in a sentence name nothing, or "search for flights" would mean the tool `search`.
    pub(super) fn named_in(&self, query: &str) -> Vec<usize> {
        let identifiers = query
            .split(|c: char| !(c.is_ascii_alphanumeric() || "_-.".contains(c)))
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| is_identifier(word));
        let mut named = Vec::new();
        for name in [query.trim()].into_iter().chain(identifiers) {
            named.extend(self.position(name));
            named.extend(self.spellings.get(&spelling(name)).into_iter().flatten());
        }
        named
    }
}

pub(super) fn without_server(name: &str) -> Option<&str> {
    name.split_once("__").map(|(_, tool)| tool)
}

fn spelling(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn is_identifier(word: &str) -> bool {
    let has_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    word.contains(['_', '-', '.']) || word.as_bytes().windows(2).any(has_hump)
}
