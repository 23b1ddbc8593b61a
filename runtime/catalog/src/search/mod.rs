//! Finds tools by words, by pattern or with a ranker of the user's.
//!
//! However tools are ranked, one that the query names comes first, and ties keep catalog order.

mod bm25;
mod fields;
mod names;
mod pattern;
mod ranker;
#[cfg(test)]
mod tests;
mod tokens;
mod vocabulary;

use std::collections::HashSet;

pub use self::ranker::{Fused, Ranker, RankerError};
use self::{bm25::Bm25, fields::Fields, names::Names};
use crate::{Tool, ToolList};

const MAX_QUERY_CHARS: usize = 20_000;

/// A search that could not be run. Finding nothing is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// The query or pattern is past its limit.
    #[error("the {what} has {length} characters, and the limit is {limit}")]
    TooLong {
        /// "query" or "pattern".
        what: &'static str,
        /// Its length in characters.
        length: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The pattern does not parse, or uses what cannot be matched in linear time.
    #[error("invalid regular expression: {0}")]
    InvalidPattern(String),
    /// The pattern's counted repetitions make it too large or too slow.
    #[error("the regular expression is too costly; use smaller counts in {{n,m}} repetitions")]
    CostlyPattern,
    /// The custom ranker failed.
    #[error("the ranker failed: {0}")]
    Ranker(RankerError),
}

/// An index over the names, descriptions and parameters of a list of tools.
pub struct SearchIndex {
    tools: ToolList,
    fields: Vec<Fields>,
    names: Names,
    bm25: Bm25,
}

impl SearchIndex {
    /// Indexes every tool of the list, deferred or not.
    pub fn new(tools: &ToolList) -> Self {
        let fields: Vec<_> = tools.tools().iter().map(Fields::of).collect();
        Self {
            names: Names::new(tools.tools()),
            bm25: Bm25::new(&fields),
            fields,
            tools: tools.clone(),
        }
    }

    /// The best `limit` tools for a query in plain words, by BM25.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<&Tool>, SearchError> {
        check_length("query", query, MAX_QUERY_CHARS)?;
        Ok(self.best(query, self.bm25.rank(query, limit), limit))
    }

    /// The best `limit` tools in the order of `ranker`, fused with BM25's if it asks for that.
    pub fn search_with(
        &self,
        ranker: &dyn Ranker,
        query: &str,
        limit: usize,
    ) -> Result<Vec<&Tool>, SearchError> {
        check_length("query", query, MAX_QUERY_CHARS)?;
        let names = ranker
            .rank(query, self.tools.tools())
            .map_err(SearchError::Ranker)?;
        let mut ranking = distinct(names.iter().filter_map(|name| self.names.position(name)));
        if ranker.is_fused() {
            let depth = limit.max(ranker::FUSION_DEPTH);
            ranking.truncate(depth);
            ranking = ranker::fuse([ranking, self.bm25.rank(query, depth)]);
        }
        Ok(self.best(query, ranking, limit))
    }

    /// The first `limit` tools that a case-insensitive regular expression matches: by name, then
    /// by description, then by parameter.
    pub fn search_regex(&self, pattern: &str, limit: usize) -> Result<Vec<&Tool>, SearchError> {
        check_length("pattern", pattern, pattern::MAX_CHARS)?;
        let ranking = pattern::rank(pattern, &self.fields, limit)?;
        let ranking = self.names.position(pattern).into_iter().chain(ranking);
        Ok(self.take(ranking, limit))
    }

    fn best(&self, query: &str, ranking: Vec<usize>, limit: usize) -> Vec<&Tool> {
        self.take(self.names.named_in(query).into_iter().chain(ranking), limit)
    }

    fn take(&self, ranking: impl Iterator<Item = usize>, limit: usize) -> Vec<&Tool> {
        let tools = self.tools.tools();
        let best = distinct(ranking).into_iter().take(limit);
        best.map(|position| &tools[position]).collect()
    }
}

fn distinct(positions: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut seen = HashSet::new();
    positions
        .filter(|position| seen.insert(*position))
        .collect()
}

fn check_length(what: &'static str, text: &str, limit: usize) -> Result<(), SearchError> {
    match text.chars().count() {
        length if length > limit => Err(SearchError::TooLong {
            what,
            length,
            limit,
        }),
        _ => Ok(()),
    }
}
