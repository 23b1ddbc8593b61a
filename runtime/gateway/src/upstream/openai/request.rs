//! A Messages request as a chat completions request.

use serde_json::value::RawValue;

use crate::ApiError;
use crate::ids::{digest, portable_name};
use crate::json::{Object, compact, object};

/// Fields that are translated below or have no counterpart. All others pass through.
const ANTHROPIC_FIELDS: [&str; 15] = [
    "cache_control",
    "context_management",
    "diagnostics",
    "inference_geo",
    "messages",
    "metadata",
    "output_config",
    "output_format",
    "service_tier",
    "speed",
    "stop_sequences",
    "system",
    "thinking",
    "tool_choice",
    "tools",
];

pub(in crate::upstream) fn chat_request(request: &Object) -> Result<Object, ApiError> {
    let mut messages = Vec::new();
    if let Some(system) = request.blocks("system") {
        messages.push(object! {"role": "system", "content": joined(&system, "text", "\n\n")});
    }
    for message in request.get::<Vec<Object>>("messages").unwrap_or_default() {
        let blocks = message.blocks("content").unwrap_or_default();
        match &*message.text("role") {
            "assistant" => messages.push(assistant_message(&blocks)?),
            role => add_input(role, blocks, &mut messages)?,
        }
    }
    let mut chat = request
        .clone()
        .without(&ANTHROPIC_FIELDS)
        .with("messages", &messages);
    let tools: Vec<Object> = request.get("tools").unwrap_or_default();
    if !tools.is_empty() {
        chat.set(
            "tools",
            &tools.iter().map(function).collect::<Result<Vec<_>, _>>()?,
        );
        set_tool_choice(&mut chat, &request.object("tool_choice"));
    }
    chat.set_some("stop", request.raw("stop_sequences"));
    chat.set_some("user", request.object("metadata").raw("user_id"));
    let output = request.object("output_config");
    chat.set_some("reasoning_effort", output.raw("effort"));
    if let Some(format) = output
        .get::<Object>("format")
        .or_else(|| request.get("output_format"))
    {
        let schema = object! {"name": "output", "schema": format.raw("schema")};
        chat.set(
            "response_format",
            &object! {"type": "json_schema", "json_schema": schema},
        );
    }
    if request.flag("stream") {
        chat.set("stream_options", &object! {"include_usage": true});
    }
    Ok(chat)
}

fn function(tool: &Object) -> Result<Object, ApiError> {
    let schema = tool
        .raw("input_schema")
        .ok_or_else(|| unsupported("tool", &tool.kind()))?;
    let mut description = tool.text("description").into_owned();
    for example in tool
        .get::<Vec<&RawValue>>("input_examples")
        .unwrap_or_default()
    {
        description += &format!("\nExample input: {}", compact(example.get()));
    }
    let name = portable_name(&tool.text("name"));
    let mut function =
        object! {"name": name, "description": description.trim_start(), "parameters": schema};
    function.set_some("strict", tool.raw("strict"));
    Ok(object! {"type": "function", "function": function})
}

fn set_tool_choice(chat: &mut Object, choice: &Object) {
    match &*choice.kind() {
        "any" => chat.set("tool_choice", "required"),
        "tool" => {
            let function = object! {"name": portable_name(&choice.text("name"))};
            chat.set(
                "tool_choice",
                &object! {"type": "function", "function": function},
            );
        }
        kind @ ("auto" | "none") => chat.set("tool_choice", kind),
        _ => {}
    }
    if choice.flag("disable_parallel_tool_use") {
        chat.set("parallel_tool_calls", &false);
    }
}

fn assistant_message(blocks: &[Object]) -> Result<Object, ApiError> {
    let mut calls = Vec::new();
    for block in blocks {
        match &*block.kind() {
            "text" | "thinking" | "redacted_thinking" => {}
            "tool_use" => {
                let arguments = compact(block.raw("input").map_or("{}", RawValue::get));
                let function =
                    object! {"name": portable_name(&block.text("name")), "arguments": arguments};
                calls.push(object! {"id": call_id(&block.text("id")), "type": "function", "function": function});
            }
            other => return Err(unsupported("block", other)),
        }
    }
    let mut message = object! {"role": "assistant", "content": joined(blocks, "text", "")};
    message.set_some(
        "reasoning_content",
        Some(joined(blocks, "thinking", "")).filter(|text| !text.is_empty()),
    );
    message.set_some("tool_calls", Some(calls).filter(|calls| !calls.is_empty()));
    Ok(message)
}

/// Tool results become messages of their own. They hold only text, so their images follow them.
fn add_input(role: &str, blocks: Vec<Object>, messages: &mut Vec<Object>) -> Result<(), ApiError> {
    let mut parts = Vec::new();
    for block in blocks {
        if block.kind() != "tool_result" {
            parts.push(part(&block)?);
            continue;
        }
        let content = block.blocks("content").unwrap_or_default();
        let content = content.iter().map(part).collect::<Result<Vec<_>, _>>()?;
        let mark = if block.flag("is_error") || block.text("status") == "failed" {
            "Error: "
        } else {
            ""
        };
        let text = format!("{mark}{}", joined(&content, "text", "\n"));
        messages.push(object! {"role": "tool", "tool_call_id": call_id(&block.text("tool_use_id")), "content": text});
        parts.extend(content.into_iter().filter(|part| part.kind() != "text"));
    }
    if parts.iter().any(|part| part.kind() != "text") {
        messages.push(object! {"role": role, "content": parts});
    } else if !parts.is_empty() {
        messages.push(object! {"role": role, "content": joined(&parts, "text", "\n\n")});
    }
    Ok(())
}

fn part(block: &Object) -> Result<Object, ApiError> {
    let source = block.object("source");
    let text = |text: &str| object! {"type": "text", "text": text};
    let image = |url: &str| object! {"type": "image_url", "image_url": object! {"url": url}};
    let data_url = || {
        format!(
            "data:{};base64,{}",
            source.text("media_type"),
            source.text("data")
        )
    };
    Ok(match (&*block.kind(), &*source.kind()) {
        ("text", _) => text(&block.text("text")),
        ("image", "base64") => image(&data_url()),
        ("image", "url") => image(&source.text("url")),
        ("document", "text") => text(&source.text("data")),
        ("document", "content") => text(&joined(
            &source.blocks("content").unwrap_or_default(),
            "text",
            "\n",
        )),
        ("document", "base64") => {
            object! {"type": "file", "file": object! {"filename": "document.pdf", "file_data": data_url()}}
        }
        ("search_result", _) => {
            let body = joined(&block.blocks("content").unwrap_or_default(), "text", "\n");
            text(&format!(
                "{} ({})\n{body}",
                block.text("title"),
                block.text("source")
            ))
        }
        (kind, "") => return Err(unsupported("block", kind)),
        (kind, source) => return Err(unsupported(&format!("{kind} source"), source)),
    })
}

/// The text of all blocks of one kind, which is also the name of their text field.
fn joined(blocks: &[Object], kind: &str, separator: &str) -> String {
    let texts: Vec<_> = blocks
        .iter()
        .filter(|block| block.kind() == kind)
        .map(|block| block.text(kind))
        .collect();
    texts.join(separator)
}

/// Mistral's chat templates demand exactly nine letters and digits, and no server minds them.
fn call_id(id: &str) -> String {
    digest([id])[..9].to_owned()
}

fn unsupported(what: &str, kind: &str) -> ApiError {
    ApiError::invalid(format!(
        "The {what} type `{kind}` is not available with an OpenAI-compatible upstream."
    ))
}
