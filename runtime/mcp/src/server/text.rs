//! What the server says to the model.

use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock};
use toolcell::{Catalog, CellResult, Hit, NO_OUTPUT, Tool};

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

const ABOUT_CHARS: usize = 160;
/// Far more than any real server says.
const INSTRUCTIONS_CHARS: usize = 50_000;

/// An `Err` is a failed call, which the model sees, and not a protocol error.
pub(super) fn response(
    outcome: Result<String, String>,
    attachments: impl IntoIterator<Item = ContentBlock>,
) -> CallToolResponse {
    let content = |text| {
        [ContentBlock::text(text)]
            .into_iter()
            .chain(attachments)
            .collect()
    };
    match outcome {
        Ok(text) => CallToolResult::success(content(text)).into(),
        Err(text) => CallToolResult::error(content(text)).into(),
    }
}

/// The servers come first because some clients cut long descriptions short.
pub(super) fn run_python(servers: &[Overview], catalog: &Catalog) -> String {
    let is_defined_here = |tool: &Tool| !tool.defer_loading() && catalog.get(tool.name()).is_some();
    let instructions = instructions(servers, is_defined_here).map(|text| format!("\n{text}\n"));
    format!(
        "Run a script that calls the tools of these MCP servers, as functions named server__tool. \
         Look them up with search_tools first. To see an image that a tool returns, print it.\n{}\n{}{}",
        summary(servers, catalog),
        catalog.prompt(),
        instructions.collect::<String>(),
    )
}

/// The instructions of the servers that have such a tool, unless the summary has all of them.
fn instructions(
    servers: &[Overview],
    is_shown: impl Fn(&Tool) -> bool,
) -> impl Iterator<Item = String> {
    let says_more = |server: &&Overview| {
        let text = &server.instructions;
        !text.is_empty()
            && (*text != server.about || text.contains('\n') || text.len() > ABOUT_CHARS)
    };
    servers
        .iter()
        .filter(says_more)
        .filter(move |server| server.tools.iter().flatten().any(&is_shown))
        .map(|server| {
            format!(
                "The server {} says:\n{:.INSTRUCTIONS_CHARS$}",
                server.name, server.instructions
            )
        })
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
            None if server.is_starting => "starting".to_owned(),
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
    } else {
        let is_hit = |tool: &Tool| hits.iter().any(|hit| hit.tool.name() == tool.name());
        parts.extend(instructions(servers, is_hit));
        let starting = never_started(servers).filter(|server| server.is_starting);
        parts.extend(starting.filter_map(|server| server.outage.clone()));
    }
    parts.join("\n\n")
}

/// `Err` if the script failed.
pub(super) fn outcome(
    result: &CellResult,
    servers: &[Overview],
    note: Option<&str>,
) -> Result<String, String> {
    let mut text = match &*result.text {
        NO_OUTPUT => PRINTED_NOTHING.to_owned(),
        text => text.to_owned(),
    };
    let mut add = |part: &str| {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += part;
    };
    note.into_iter().for_each(&mut add);
    // Such a server has no functions, so all that the script saw is a NameError.
    let missed = never_started(servers).filter(|server| mentions(&result.stderr, &server.name));
    missed
        .filter_map(|server| server.outage.as_deref())
        .for_each(add);
    if result.return_code == 0 {
        Ok(text)
    } else {
        Err(text)
    }
}

/// Whether a script or a traceback names a function of this server.
pub(super) fn mentions(text: &str, server: &str) -> bool {
    text.contains(&(server.replace(|c: char| !c.is_alphanumeric(), "_") + "__"))
}

/// Whether `text` has these whole words, in any case and with any punctuation.
pub(super) fn has_words(text: &str, words: &str) -> bool {
    let spaced = |text: &str| {
        format!(
            " {} ",
            text.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), " ")
        )
    };
    spaced(text).contains(&spaced(words))
}

fn never_started(servers: &[Overview]) -> impl Iterator<Item = &Overview> {
    servers.iter().filter(|server| server.tools.is_none())
}
