//! The two tool search tools, which look among the tools marked `defer_loading`.

use toolcell::{Catalog, Query};
use toolcell_json::{Object, object};

use super::failure::Failure;
use crate::catalogs::Catalogs;
use crate::wire::{Block, Fields, Invalid, Tool, inner_content};

pub(crate) const RESULT: &str = "tool_search_tool_result";
pub(crate) const NO_MATCH: &str = "No tools match. Try other words.";
const DEFAULT_LIMIT: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    Keywords,
    Regex,
}

impl Search {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Keywords => "tool_search_tool_bm25",
            Self::Regex => "tool_search_tool_regex",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Keywords, Self::Regex]
            .into_iter()
            .find(|search| search.name() == name)
    }

    /// The date may be left out.
    pub(super) fn of_type(kind: &str) -> Option<Self> {
        Self::named(kind.trim_end_matches("_20251119"))
    }

    /// The name of its text field, and the field's greatest length in characters.
    fn field(self) -> (&'static str, usize) {
        match self {
            Self::Keywords => ("query", 500),
            Self::Regex => ("pattern", 200),
        }
    }

    pub(crate) fn definition(self) -> Tool {
        let description = match self {
            Self::Keywords => "Find and load more tools by keywords. Many are not listed yet.",
            Self::Regex => {
                "Find and load more tools by a case-insensitive regex over their names and descriptions."
            }
        };
        let (field, _) = self.field();
        let properties = Object::default()
            .with(field, &object! {"type": "string"})
            .with(
                "limit",
                &object! {"type": "integer", "default": DEFAULT_LIMIT},
            );
        let schema = object! {"type": "object", "properties": properties, "required": [field]};
        Tool::ours(
            object! {"name": self.name(), "description": description, "input_schema": schema},
        )
    }

    /// The call's result block.
    pub(crate) async fn run(
        self,
        catalogs: &Catalogs,
        searchable: &Catalog,
        id: &str,
        call: &Block,
    ) -> Block {
        let content = match self.find(catalogs, searchable, call).await {
            Ok(found) => {
                object! {"type": "tool_search_tool_search_result", "tool_references": found}
            }
            Err(failure) => failure.content(RESULT),
        };
        Block::server_result(RESULT, id, &content)
    }

    async fn find(
        self,
        catalogs: &Catalogs,
        searchable: &Catalog,
        call: &Block,
    ) -> Result<Vec<Block>, Failure> {
        let invalid = |message| Failure::new("invalid_tool_input", Some(message));
        let query = self.query(&call.input().unwrap_or_default());
        let searched = catalogs.search(searchable, query.map_err(invalid)?).await;
        let hits = searched
            .map_err(|_| Failure::new("unavailable", Some("The search failed.".into())))?
            .map_err(|error| invalid(error.to_string()))?;
        Ok(hits
            .iter()
            .map(|hit| Block::tool_reference(hit.tool.name()))
            .collect())
    }

    fn query(self, input: &Object) -> Result<Query, String> {
        let (field, longest) = self.field();
        let text = input
            .get::<String>(field)
            .filter(|text| text.chars().count() <= longest)
            .ok_or_else(|| format!("`{field}` must be a string of at most {longest} characters"))?;
        let limit = input.optional("limit");
        match limit.map(|limit| limit.unwrap_or(DEFAULT_LIMIT)) {
            Ok(limit @ 1..=10_000) => {
                Ok(Query::new(text, limit as usize).regex(self == Self::Regex))
            }
            _ => Err("`limit` must be from 1 to 10000".into()),
        }
    }
}

/// The `tool_result` that a client's own search would give. The prompt treats both alike.
pub(super) fn result_for_model(id: &str, result: &Object) -> Result<Block, Invalid> {
    result.within("content", |content| {
        if let Some(failure) = Failure::read(content)? {
            return Ok(failure.for_model(id, None));
        }
        let mut found = inner_content(content, "tool_references")?.unwrap_or_default();
        found.retain(|block| block.as_reference().is_some());
        if found.is_empty() {
            return Ok(Block::tool_result(id, NO_MATCH, false));
        }
        Block::new(object! {"type": "tool_result", "content": found, "tool_use_id": id})
    })
}
