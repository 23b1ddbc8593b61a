//! What the server says to the model.

use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock};
use toolcell::{Catalog, CellResult, Hit};

use crate::client::Overview;

pub(super) const INSTRUCTIONS: &str = "The tools of several MCP servers are available as Python functions. \
    Find the ones you need with search_tools, then call them from a script with run_python.";

pub(super) const SEARCH_TOOLS: &str = "Find tools of the servers that run_python lists. \
    Gives the Python signature, documentation and examples of each. Call them with run_python.";

pub(super) const CANCELLED: &str = "The script was cancelled.";

pub(super) const NO_LONGER_WAITING: &str = "This script is no longer waiting for approval: it has been answered \
    already, or a later script has stopped it. Calls that it had made are not undone.";

const PRINTED_NOTHING: &str =
    "The script ran without error and printed nothing. Use print() for what you want to see.";

const CANNOT_ASK: &str = "The policy wants the user's approval for a call, and this MCP client cannot ask for it \
    (it has no elicitation). Do not retry: tell the user.";

const ABOUT_CHARS: usize = 160;

/// An `Err` is a failed call, which the model sees, and not a protocol error.
pub(super) fn response(outcome: Result<String, String>) -> CallToolResponse {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
        Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]).into(),
    }
}

/// The servers come first because some clients cut long descriptions short.
pub(super) fn run_python(servers: &[Overview], catalog: &Catalog) -> String {
    format!(
        "Run a script that calls the tools of these MCP servers, as functions named server__tool. \
         Look them up with search_tools first.\n{}\n{}",
        summary(servers, catalog),
        catalog.prompt()
    )
}

/// A line a server. A restart does not change it.
fn summary(servers: &[Overview], catalog: &Catalog) -> String {
    let line = |server: &Overview| {
        let permitted = server.tools.as_ref().map(|tools| {
            tools
                .iter()
                .filter_map(|tool| catalog.get(tool.name()))
                .count()
        });
        let state = match permitted {
            None => "unavailable".to_owned(),
            Some(1) => "1 tool".to_owned(),
            Some(count) => format!("{count} tools"),
        };
        let mut lines = server
            .about
            .lines()
            .map(|line| line.trim_start_matches('#').trim());
        let about = lines
            .find(|line| !line.is_empty())
            .map(|line| format!(": {line:.ABOUT_CHARS$}"));
        format!("- {} ({state}){}\n", server.name, about.unwrap_or_default())
    };
    servers.iter().map(line).collect()
}

pub(super) fn hits(hits: &[Hit], servers: &[Overview], catalog: &Catalog) -> String {
    let definition = |hit: &Hit| match hit.python_name.as_deref() == Some(hit.tool.name()) {
        true => hit.definition.trim_end().to_owned(),
        false => format!(
            "# {}\n{}",
            hit.tool.name().escape_debug(),
            hit.definition.trim_end()
        ),
    };
    let mut parts: Vec<_> = hits.iter().map(definition).collect();
    if parts.is_empty() {
        parts.push(format!(
            "No tool matches. Try other words, or a server's name:\n{}",
            summary(servers, catalog)
        ));
        parts.extend(never_started(servers).filter_map(|server| server.outage.clone()));
    }
    parts.join("\n\n")
}

/// `Err` if the script failed. `could_not_ask` says that a call was refused for want of elicitation.
pub(super) fn outcome(
    result: &CellResult,
    servers: &[Overview],
    could_not_ask: bool,
) -> Result<String, String> {
    let mut text = result.to_text(PRINTED_NOTHING);
    let mut add = |part: &str| {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += part;
    };
    if could_not_ask {
        add(CANNOT_ASK);
    }
    // Such a server has no functions, so all that the script saw is a NameError.
    for server in never_started(servers) {
        let prefix = server.name.replace(|c: char| !c.is_alphanumeric(), "_") + "__";
        if let Some(outage) = server
            .outage
            .as_ref()
            .filter(|_| result.stderr.contains(&prefix))
        {
            add(outage);
        }
    }
    if result.return_code == 0 {
        Ok(text)
    } else {
        Err(text)
    }
}

fn never_started(servers: &[Overview]) -> impl Iterator<Item = &Overview> {
    servers.iter().filter(|server| server.tools.is_none())
}
