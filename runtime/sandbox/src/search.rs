//! Search over a [`Catalog`], with hits that a model can use at once.

use std::sync::Arc;

use toolcell_catalog::{Query, Ranker, SearchError, Tool};

use crate::{Catalog, text::add_lines};

/// A tool that a search found.
#[derive(Clone)]
#[non_exhaustive]
pub struct Hit {
    /// The tool itself.
    pub tool: Tool,
    /// What scripts call it, unless they cannot.
    pub python_name: Option<String>,
    /// Its signature, documentation and examples as the prompt would show them, or its JSON
    /// definition if scripts cannot call it. If it has no output schema and has answered a script,
    /// a last comment gives the keys and types that it returned.
    pub definition: String,
}

impl Catalog {
    /// The best tools for `query`, deferred or not.
    ///
    /// A tool that the query names comes first, and a query with nothing relevant finds nothing.
    /// The first search builds the index, so async code should call this where it may block.
    pub fn find(&self, query: Query) -> Result<Vec<Hit>, SearchError> {
        let tools = self.index().find(&query, self.ranker.as_deref())?;
        Ok(tools.into_iter().map(|tool| self.hit(tool)).collect())
    }

    /// [`find`](Self::find), for a query in plain words.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, SearchError> {
        self.find(Query::new(query, limit))
    }

    /// The first `limit` tools that a case-insensitive regular expression matches: by name, then
    /// by description, then by parameter. A custom ranker plays no part.
    pub fn search_regex(&self, pattern: &str, limit: usize) -> Result<Vec<Hit>, SearchError> {
        self.find(Query::new(pattern, limit).regex(true))
    }

    /// This catalog with `ranker` behind [`search`](Self::search) and scripts' `search_tools`.
    /// Wrap it in [`Fused`](crate::Fused) to merge its order with BM25's.
    #[must_use]
    pub fn with_ranker(&self, ranker: impl Ranker + 'static) -> Catalog {
        let mut catalog = self.clone();
        catalog.ranker = Some(Arc::new(ranker));
        catalog
    }

    fn hit(&self, tool: &Tool) -> Hit {
        let seen = (self.shapes.get(tool.name())).filter(|_| tool.output_schema().is_none());
        let mut definition = self.definition(tool.name());
        if let (Some(text), Some(seen)) = (&mut definition, seen) {
            let shape = seen.describe(self.convention());
            add_lines(text, &format!("# It has returned {shape}\n"));
        }
        Hit {
            python_name: self.python_name(tool.name()).map(str::to_owned),
            definition: definition.unwrap_or_else(|| toolcell_json::to_text(tool)),
            tool: tool.clone(),
        }
    }
}
