//! The request that the model is sent.

use indexmap::IndexSet;

use super::Request;
use super::mcp::model_name;
use super::toolset::Toolset;
use super::transcript::{Exchange, ServerTool, Transcript};
use crate::json::{Object, object};
use crate::{ApiError, Config};

pub(super) fn build(
    config: &Config,
    request: &Request,
    tools: &Toolset,
    transcript: &Transcript,
) -> Object {
    let mut writer = Writer {
        tools,
        by_reference: config.upstream_defers_tools,
        found: IndexSet::new(),
        notes: Vec::new(),
    };
    let messages: Vec<Object> = transcript
        .exchanges()
        .flat_map(|exchange| writer.messages(exchange))
        .collect();

    let mut choice = request.fields.object("tool_choice");
    let forced = (choice.kind() == "tool").then(|| choice.text("name").into_owned());
    let mut declared = tools.declared.clone();
    if writer.by_reference {
        let marked = |(name, tool): (&String, &Object)| {
            tool.clone()
                .with("defer_loading", &(Some(name) != forced.as_ref()))
        };
        declared.extend(tools.deferred.iter().map(marked));
    } else {
        // In order of discovery, so that each list starts with the one before it.
        writer.found.extend(forced);
        declared.extend(
            writer
                .found
                .iter()
                .filter_map(|name| tools.deferred.get(name))
                .cloned(),
        );
    }

    let mut prompt = request
        .fields
        .clone()
        .without(&["tools", "tool_choice", "mcp_servers"]);
    prompt.set_some("model", config.upstream_model.as_ref());
    if !declared.is_empty() {
        prompt.set("tools", &declared);
        // A forced call has been made. Forcing it again would never let the model answer.
        if transcript.ends_with_server_result() && matches!(&*choice.kind(), "any" | "tool") {
            choice = choice.without(&["name"]).with("type", "auto");
        }
        prompt.set_some("tool_choice", choice.has("type").then_some(choice));
    }
    prompt.with("messages", &messages)
}

/// Refuses a history that refers to a tool which the request does not have.
pub(super) fn check_references(tools: &Toolset, transcript: &Transcript) -> Result<(), ApiError> {
    let mut names = transcript
        .exchanges()
        .flat_map(|exchange| &exchange.results)
        .flat_map(references);
    match names.find(|name| !tools.names.contains(name)) {
        Some(name) => Err(ApiError::invalid(format!(
            "Tool reference '{name}' not found in available tools"
        ))),
        None => Ok(()),
    }
}

/// The tools that a search found, whether it was ours or the client's.
fn references(result: &Object) -> Vec<String> {
    let blocks: Option<Vec<Object>> = match &*result.kind() {
        "tool_search_tool_result" => result.object("content").get("tool_references"),
        _ => result.get("content"),
    };
    let references = blocks
        .into_iter()
        .flatten()
        .filter(|block| block.kind() == "tool_reference");
    references
        .map(|reference| reference.text("tool_name").into_owned())
        .collect()
}

struct Writer<'a> {
    tools: &'a Toolset,
    by_reference: bool,
    found: IndexSet<String>,
    /// Text that could not share a result with references, and follows the results instead.
    notes: Vec<Object>,
}

impl Writer<'_> {
    fn messages(&mut self, exchange: &Exchange) -> Vec<Object> {
        // A model may write an empty text block, but the API refuses to be sent one.
        let is_empty = |block: &&Object| block.kind() == "text" && block.text("text").is_empty();
        let model: Vec<Object> = exchange
            .model
            .iter()
            .filter(|block| !is_empty(block))
            .map(model_block)
            .collect();
        let mut user: Vec<Object> = exchange
            .results
            .iter()
            .map(|result| self.result(result))
            .collect();
        user.extend(
            exchange
                .unanswered()
                .map(|call| tool_result(&call.text("id"), "The call was not completed.", true)),
        );
        user.append(&mut self.notes);
        user.extend(exchange.user.iter().cloned().map(Object::normalized));
        let spoken = [("assistant", model), ("user", user)]
            .into_iter()
            .filter(|(_, blocks)| !blocks.is_empty());
        let messages = spoken.map(|(role, blocks)| object! {"role": role, "content": blocks});
        messages.chain(exchange.system.iter().cloned()).collect()
    }

    fn result(&mut self, result: &Object) -> Object {
        let (id, content, found) = (
            result.text("tool_use_id"),
            result.object("content"),
            references(result),
        );
        let mut block = match &*result.kind() {
            _ if content.has("error_code") && result.kind() != "tool_result" => {
                tool_result(&id, &error_text(&content), true)
            }
            "code_execution_tool_result" => tool_result(
                &id,
                &output_text(&content),
                content
                    .get("return_code")
                    .is_some_and(|code: i64| code != 0),
            ),
            "tool_search_tool_result" => {
                self.with_found(tool_result(&id, "", false), found, Vec::new())
            }
            "mcp_tool_result" => result
                .clone()
                .with("type", "tool_result")
                .with("tool_use_id", &model_id(&id)),
            _ if found.is_empty() => result.clone(),
            _ => {
                let mut others = result.blocks("content").unwrap_or_default();
                others.retain(|block| block.kind() != "tool_reference");
                self.with_found(result.clone(), found, others)
            }
        };
        block.set_some("cache_control", result.raw("cache_control"));
        block.normalized()
    }

    /// Direct tools join the request's tools. Those for scripts are defined right here, once.
    fn with_found(
        &mut self,
        result: Object,
        names: Vec<String>,
        mut others: Vec<Object>,
    ) -> Object {
        let (mut direct, mut lines) = (Vec::new(), Vec::new());
        for name in &names {
            let catalog = &self.tools.catalog;
            let is_new = self.found.insert(name.clone())
                && catalog.get(name).is_some_and(|tool| tool.defer_loading());
            match catalog.python_name(name) {
                Some(_) if is_new => lines.extend(catalog.definition(name)),
                Some(function) => lines.push(format!("# {function} is defined above")),
                None => {}
            }
            if catalog
                .get(name)
                .is_none_or(|tool| tool.callable_directly())
                && self.tools.is_shown(name)
            {
                direct.push(name.as_str());
            }
        }
        if !lines.is_empty() {
            lines.insert(0, "In code_execution:".into());
        }
        let text = |lines: &[String]| object! {"type": "text", "text": lines.join("\n")};
        if self.by_reference && !direct.is_empty() {
            self.notes.append(&mut others);
            self.notes.extend((!lines.is_empty()).then(|| text(&lines)));
            let reference = |name| object! {"type": "tool_reference", "tool_name": name};
            return result.with(
                "content",
                &direct.into_iter().map(reference).collect::<Vec<_>>(),
            );
        }
        if !direct.is_empty() {
            lines.insert(0, format!("Loaded: {}", direct.join(", ")));
        } else if lines.is_empty() {
            lines.push("No tools match. Try other words.".into());
        }
        if others.is_empty() {
            return result.with("content", &lines.join("\n"));
        }
        others.push(text(&lines));
        result.with("content", &others)
    }
}

fn model_block(block: &Object) -> Object {
    let Some(tool) = ServerTool::of(block) else {
        return block
            .clone()
            .without(&["caller", "parsed_output"])
            .normalized();
    };
    let mut call = block
        .clone()
        .without(&["caller", "server_name"])
        .with("type", "tool_use");
    if tool == ServerTool::Mcp {
        call.set(
            "name",
            &model_name(&block.text("server_name"), &block.text("name")),
        );
    }
    call.with("id", &model_id(&block.text("id"))).normalized()
}

/// The API takes no `tool_result` for a server tool's id.
fn model_id(id: &str) -> &str {
    id.strip_prefix("srv")
        .or_else(|| id.strip_prefix("mcp"))
        .filter(|id| id.starts_with("toolu_"))
        .unwrap_or(id)
}

pub(super) fn tool_result(id: &str, text: &str, failed: bool) -> Object {
    let mut result = object! {"type": "tool_result", "content": text, "tool_use_id": model_id(id)};
    result.set_some("is_error", failed.then_some(true));
    result
}

fn output_text(result: &Object) -> String {
    let mut text = result.text("stdout").into_owned();
    let mut add = |section: String| {
        let separator = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        text += &format!("{separator}{section}");
    };
    if !result.text("stderr").is_empty() {
        add(format!("[stderr]\n{}", result.text("stderr")));
    }
    if let Some(code) = result.get::<i64>("return_code").filter(|code| *code != 0) {
        add(format!("[exit code {code}]"));
    }
    if text.trim().is_empty() {
        "[no output]".into()
    } else {
        text
    }
}

fn error_text(error: &Object) -> String {
    let code = error.text("error_code");
    let reason = error.get::<String>("error_message").unwrap_or_else(|| match &*code {
        "invalid_tool_input" => "the input must be a JSON object whose `code` is a string of Python".into(),
        "unavailable" => "the sandbox was lost with its variables and files; calls already made have taken effect".into(),
        _ => "the call failed".into(),
    });
    format!("{code}: {reason}")
}
