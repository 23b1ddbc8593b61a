//! Search by regular expression.

use std::time::{Duration, Instant};

use regex::RegexBuilder;

use super::{
    fields::{Field, Fields},
    names::without_server,
};
use crate::SearchError;

/// The limit of Anthropic's regex search tool.
pub(super) const MAX_CHARS: usize = 200;

// Matching is linear in the text but also in the compiled pattern, which `(.{30}){30}` inflates.
// Scripts choose patterns, so both factors need a bound.
const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(2);

pub(super) fn rank(pattern: &str, tools: &[Fields]) -> Result<Vec<usize>, SearchError> {
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(true)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => SearchError::CostlyPattern,
            // The last line gives the reason; those before it draw the pattern.
            error => {
                let text = error.to_string();
                let reason = text.lines().last().unwrap_or_default();
                SearchError::InvalidPattern(reason.trim_start_matches("error: ").to_owned())
            }
        })?;

    let started = Instant::now();
    let mut matches = Vec::new();
    for (position, tool) in tools.iter().enumerate() {
        if started.elapsed() > MAX_TIME {
            return Err(SearchError::CostlyPattern);
        }
        let names = || [tool.name()].into_iter().chain(without_server(tool.name()));
        let field = if names().any(|name| regex.is_match(name)) {
            Some(Field::Name)
        } else {
            let mut pieces = tool.pieces().filter(|(field, _)| *field != Field::Choice);
            pieces
                .find(|(_, text)| regex.is_match(text))
                .map(|(field, _)| field)
        };
        let is_whole = |name: &str| regex.find(name).is_some_and(|m| m.len() == name.len());
        let tier = match field {
            None => continue,
            Some(Field::Name) if names().any(is_whole) => 0,
            Some(Field::Name) => 1,
            Some(Field::Description) => 2,
            Some(_) => 3,
        };
        matches.push((tier, position));
    }
    matches.sort_unstable();
    Ok(matches.into_iter().map(|(_, position)| position).collect())
}
