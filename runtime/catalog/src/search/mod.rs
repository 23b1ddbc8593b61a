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

pub use self::ranker::{Fused, Ranker};
use self::{bm25::Bm25, fields::Fields, names::Names};
use crate::{SearchError, Tool, ToolList};

const MAX_QUERY_CHARS: usize = 20_000;

/// What to search for, and how many tools to give at most.
#[derive(Clone, Debug)]
pub struct Query {
    text: String,
    limit: usize,
    is_regex: bool,
    only_from_code: bool,
}

impl Query {
    /// A query in plain words, over all tools.
    pub fn new(text: impl Into<String>, limit: usize) -> Self {
        Self {
            text: text.into(),
            limit,
            is_regex: false,
            only_from_code: false,
        }
    }

    /// Sets whether the text is a case-insensitive regular expression.
    #[must_use]
    pub fn regex(self, is_regex: bool) -> Self {
        Self { is_regex, ..self }
    }

    /// Finds only tools that scripts can call. The others do not count towards the limit.
    #[must_use]
    pub fn callable_from_code(self) -> Self {
        Self {
            only_from_code: true,
            ..self
        }
    }
}

/// An index over the names, descriptions and parameters of a list of tools.
pub struct SearchIndex {
    tools: ToolList,
    fields: Vec<Fields>,
    names: Names,
    bm25: Bm25,
    memory_bytes: usize,
}

impl SearchIndex {
    /// Indexes every tool of the list, deferred or not.
    pub fn new(tools: &ToolList) -> Self {
        let fields: Vec<_> = tools.tools().iter().map(Fields::of).collect();
        let bm25 = Bm25::new(&fields);
        // `Names` holds each name up to three times.
        let tool_bytes = |tool: &Fields| tool.memory_bytes() + 3 * tool.name().len() + 250;
        Self {
            memory_bytes: bm25.memory_bytes() + fields.iter().map(tool_bytes).sum::<usize>(),
            names: Names::new(tools.tools()),
            bm25,
            fields,
            tools: tools.clone(),
        }
    }

    /// The best `limit` tools for a query in plain words, by BM25.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<&Tool>, SearchError> {
        self.find(&Query::new(query, limit), None)
    }

    /// The best `limit` tools in the order of `ranker`, fused with BM25's if it asks for that.
    pub fn search_with(
        &self,
        ranker: &dyn Ranker,
        query: &str,
        limit: usize,
    ) -> Result<Vec<&Tool>, SearchError> {
        self.find(&Query::new(query, limit), Some(ranker))
    }

    /// The first `limit` tools that a case-insensitive regular expression matches: by name, then
    /// by description, then by parameter.
    pub fn search_regex(&self, pattern: &str, limit: usize) -> Result<Vec<&Tool>, SearchError> {
        self.find(&Query::new(pattern, limit).regex(true), None)
    }

    /// The best tools for `query`. A regular expression ignores the ranker.
    #[doc(hidden)]
    pub fn find(
        &self,
        query: &Query,
        ranker: Option<&dyn Ranker>,
    ) -> Result<Vec<&Tool>, SearchError> {
        let (text, tools) = (query.text.as_str(), self.tools.tools());
        let is_wanted =
            |position: usize| !query.only_from_code || tools[position].callable_from_code();
        let (named, ranking) = if query.is_regex {
            check_length("pattern", text, pattern::MAX_CHARS)?;
            (
                Vec::from_iter(self.names.position(text)),
                pattern::rank(text, &self.fields)?,
            )
        } else {
            check_length("query", text, MAX_QUERY_CHARS)?;
            (
                self.names.named_in(text),
                self.rank(text, query.limit, ranker, &is_wanted)?,
            )
        };
        let wanted = named
            .into_iter()
            .chain(ranking)
            .filter(|&position| is_wanted(position));
        Ok(distinct(wanted)
            .take(query.limit)
            .map(|position| &tools[position])
            .collect())
    }

    fn rank(
        &self,
        text: &str,
        limit: usize,
        ranker: Option<&dyn Ranker>,
        is_wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<usize>, SearchError> {
        let Some(ranker) = ranker else {
            return Ok(self.bm25.rank(text, limit, is_wanted));
        };
        let names = ranker
            .rank(text, self.tools.tools())
            .map_err(SearchError::Ranker)?;
        let positions = names.iter().filter_map(|name| self.names.position(name));
        let ranking = distinct(positions.filter(|&position| is_wanted(position)));
        if !ranker.is_fused() {
            return Ok(ranking.collect());
        }
        let depth = limit.max(ranker::FUSION_DEPTH);
        Ok(ranker::fuse([
            ranking.take(depth).collect(),
            self.bm25.rank(text, depth, is_wanted),
        ]))
    }

    /// Roughly the memory that the index takes, without the tools.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

fn distinct(positions: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    let mut seen = HashSet::new();
    positions.filter(move |position| seen.insert(*position))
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
