//! The two tool search tools.

use toolcell::Catalog;

use super::transcript::ServerTool;
use crate::json::{Object, object};

/// The name of a search's text field, and its greatest length in characters.
fn field(tool: ServerTool) -> (&'static str, usize) {
    if tool == ServerTool::Regex {
        ("pattern", 200)
    } else {
        ("query", 500)
    }
}

pub(super) fn definition(tool: ServerTool, name: &str) -> Object {
    let description = match tool {
        ServerTool::Regex => {
            "Find and load more tools by a case-insensitive regex over their names and descriptions."
        }
        _ => "Find and load more tools by keywords. Many are not listed yet.",
    };
    let (field, _) = field(tool);
    let properties = Object::default()
        .with(field, &object! {"type": "string"})
        .with("limit", &object! {"type": "integer", "default": 5});
    let schema = object! {"type": "object", "properties": properties, "required": [field]};
    object! {"name": name, "description": description, "input_schema": schema}
}

pub(crate) fn keyword_search_tool() -> Object {
    definition(ServerTool::Bm25, "tool_search_tool_bm25")
}

/// The result block of a search call.
pub(super) async fn run(tool: ServerTool, call: &Object, catalog: &Catalog) -> Object {
    let (input, catalog) = (call.object("input"), catalog.clone());
    let error = |code: &str, message: &str| {
        object! {"type": "tool_search_tool_result_error", "error_code": code, "error_message": message}
    };
    // The first search of a catalog builds its index.
    let content = match tokio::task::spawn_blocking(move || find(tool, &input, &catalog)).await {
        Ok(Ok(references)) => {
            object! {"type": "tool_search_tool_search_result", "tool_references": references}
        }
        Ok(Err(message)) => error("invalid_tool_input", &message),
        Err(_) => error("unavailable", "The search failed."),
    };
    object! {"type": "tool_search_tool_result", "tool_use_id": call.text("id"), "content": content}
}

fn find(tool: ServerTool, input: &Object, catalog: &Catalog) -> Result<Vec<Object>, String> {
    let (field, longest) = field(tool);
    let text = input
        .get::<String>(field)
        .filter(|text| text.chars().count() <= longest);
    let text =
        text.ok_or_else(|| format!("`{field}` must be a string of at most {longest} characters"))?;
    let limit = if input.has("limit") {
        input.get("limit")
    } else {
        Some(5)
    };
    let limit = limit
        .filter(|limit| (1..=10_000).contains(limit))
        .ok_or("`limit` must be from 1 to 10000")?;
    let hits = if tool == ServerTool::Regex {
        catalog.search_regex(&text, limit)
    } else {
        catalog.search(&text, limit)
    };
    let hits = hits.map_err(|error| error.to_string())?;
    Ok(hits
        .iter()
        .map(|hit| object! {"type": "tool_reference", "tool_name": hit.tool.name()})
        .collect())
}
