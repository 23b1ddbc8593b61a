//! A prompt as a chat completions request.

use serde_json::value::RawValue;
use toolcell_json::{Object, compact, object};

use crate::ids::{digest, portable_name};
use crate::wire::{
    Block, Choice, Fields, Invalid, Kind, Prompt, Role, Tool, ToolChoice, inner_content,
};

/// Parameters that are translated below or have no counterpart. All others pass through.
const ANTHROPIC_PARAMETERS: [&str; 12] = [
    "cache_control",
    "context_management",
    "diagnostics",
    "inference_geo",
    "metadata",
    "output_config",
    "output_format",
    "service_tier",
    "speed",
    "stop_sequences",
    "system",
    "thinking",
];
/// Fields of a message that have no counterpart. All others pass through.
const ANTHROPIC_MESSAGE_FIELDS: [&str; 3] = ["cache_control", "clear_at", "output_config"];

pub(super) fn translate(prompt: &Prompt, stream: bool) -> Result<Object, Invalid> {
    let parameters = prompt.parameters.fields();
    let mut chat = parameters.clone().without(&ANTHROPIC_PARAMETERS);
    chat.set_some("stream", stream.then_some(true));
    chat.set("messages", &messages(prompt)?);
    if !prompt.tools.is_empty() {
        let functions: Result<Vec<_>, _> = prompt.tools.iter().map(function).collect();
        chat.set("tools", &functions?);
        if let Some(choice) = &prompt.tool_choice {
            set_tool_choice(&mut chat, choice);
        }
    }
    chat.set_some("stop", parameters.raw("stop_sequences"));
    let metadata: Object = parameters.or_default("metadata")?;
    chat.set_some("user", metadata.raw("user_id"));
    let output: Object = parameters.or_default("output_config")?;
    chat.set_some("reasoning_effort", output.raw("effort"));
    let format = parameters.within("output_config", |output| output.optional("format"))?;
    if let Some(format) = format.or(parameters.optional::<Object>("output_format")?) {
        let schema = object! {"name": "output", "schema": format.raw("schema")};
        let format = object! {"type": "json_schema", "json_schema": schema};
        chat.set("response_format", &format);
    }
    chat.set_some(
        "stream_options",
        stream.then(|| object! {"include_usage": true}),
    );
    Ok(chat)
}

fn messages(prompt: &Prompt) -> Result<Vec<Object>, Invalid> {
    let mut messages = Vec::new();
    if let Some(system) = &prompt.parameters.system {
        messages.push(message(Role::System, &parts(system)?, "\n\n"));
    }
    for given in &prompt.messages {
        let mut translated = match given.role {
            Role::Assistant => vec![assistant_message(&given.content)?],
            role => input_messages(role, &given.content)?,
        };
        if let Some(last) = translated.last_mut() {
            last.extend(given.other_fields(&ANTHROPIC_MESSAGE_FIELDS));
        }
        messages.append(&mut translated);
    }
    Ok(messages)
}

fn function(tool: &Tool) -> Result<Object, Invalid> {
    let fields = tool.fields();
    let schema = fields.raw("input_schema");
    let schema = schema.ok_or_else(|| unsupported("tool", &tool.kind))?;
    let mut description = tool.description.clone();
    for example in fields.or_default::<Vec<Box<RawValue>>>("input_examples")? {
        description += &format!("\nExample input: {}", compact(example.get()));
    }
    let name = portable_name(&tool.name);
    let mut function =
        object! {"name": name, "description": description.trim_start(), "parameters": schema};
    function.set_some("strict", fields.raw("strict"));
    Ok(object! {"type": "function", "function": function})
}

fn set_tool_choice(chat: &mut Object, given: &ToolChoice) {
    match &given.choice {
        Choice::Auto => chat.set("tool_choice", "auto"),
        Choice::None => chat.set("tool_choice", "none"),
        Choice::Any => chat.set("tool_choice", "required"),
        Choice::Tool(name) => {
            let function = object! {"name": portable_name(name)};
            let choice = object! {"type": "function", "function": function};
            chat.set("tool_choice", &choice);
        }
        Choice::Other => {}
    }
    if given.disable_parallel_tool_use {
        chat.set("parallel_tool_calls", &false);
    }
}

fn assistant_message(blocks: &[Block]) -> Result<Object, Invalid> {
    let (mut parts, mut calls) = (Vec::new(), Vec::new());
    let (mut reasoning, mut encrypted) = (String::new(), Vec::new());
    for block in blocks {
        let fields = block.fields();
        match &**block {
            Kind::Text(text) => parts.push(Part::Text(text.clone())),
            Kind::Thinking(text) => reasoning += text,
            Kind::ToolUse(call) => {
                let arguments = compact(fields.raw("input").map_or("{}", RawValue::get));
                let function = object! {"name": portable_name(&call.name), "arguments": arguments};
                calls.push(
                    object! {"id": call_id(&call.id), "type": "function", "function": function},
                );
            }
            // OpenRouter's is the one form that chat completions have for it.
            Kind::Other(name) if name == "redacted_thinking" => {
                encrypted.push(object! {"type": "reasoning.encrypted", "data": fields.raw("data")});
            }
            // A content part that the client was given as a block.
            Kind::Other(_) => parts.push(Part::Other(fields.clone())),
            other => return Err(unsupported("block", other.name())),
        }
    }
    let mut message = message(Role::Assistant, &parts, "");
    message.set_some(
        "reasoning_content",
        (!reasoning.is_empty()).then_some(reasoning),
    );
    message.set_some(
        "reasoning_details",
        (!encrypted.is_empty()).then_some(encrypted),
    );
    message.set_some("tool_calls", (!calls.is_empty()).then_some(calls));
    Ok(message)
}

/// Tool results become messages of their own. They hold only text, so their images follow them.
fn input_messages(role: Role, blocks: &[Block]) -> Result<Vec<Object>, Invalid> {
    let (mut messages, mut rest) = (Vec::new(), Vec::new());
    for block in blocks {
        let Kind::ToolResult(result) = &**block else {
            rest.push(part(block)?);
            continue;
        };
        let content = parts(&result.content)?;
        let mark = if result.failed() { "Error: " } else { "" };
        let (id, text) = (call_id(&result.call_id), joined(&content, "\n"));
        messages
            .push(object! {"role": "tool", "tool_call_id": id, "content": format!("{mark}{text}")});
        rest.extend(content.into_iter().filter(|part| part.text().is_none()));
    }
    messages.extend((!rest.is_empty()).then(|| message(role, &rest, "\n\n")));
    Ok(messages)
}

/// Text alone is sent as one string, which every server takes.
fn message(role: Role, parts: &[Part], separator: &str) -> Object {
    if parts.iter().all(|part| part.text().is_some()) {
        return object! {"role": role.name(), "content": joined(parts, separator)};
    }
    let written = |part: &Part| match part {
        Part::Text(text) => object! {"type": "text", "text": text},
        Part::Other(fields) => fields.clone(),
    };
    object! {"role": role.name(), "content": parts.iter().map(written).collect::<Vec<_>>()}
}

enum Part {
    Text(String),
    Other(Object),
}

impl Part {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Other(_) => None,
        }
    }
}

fn parts(blocks: &[Block]) -> Result<Vec<Part>, Invalid> {
    blocks.iter().map(part).collect()
}

fn part(block: &Block) -> Result<Part, Invalid> {
    let fields = block.fields();
    match &**block {
        Kind::Text(text) => Ok(Part::Text(text.clone())),
        kind if kind.name() == "search_result" => {
            let title: String = fields.or_default("title")?;
            let source: String = fields.or_default("source")?;
            let body = inner_text(fields)?;
            Ok(Part::Text(format!("{title} ({source})\n{body}")))
        }
        kind => attachment(kind.name(), &fields.or_default("source")?),
    }
}

fn attachment(kind: &str, source: &Object) -> Result<Part, Invalid> {
    let text = |key| {
        let text = source.or_default::<String>(key);
        text.map_err(|invalid| invalid.at(format!("{kind}.source")))
    };
    let image = |url| Part::Other(object! {"type": "image_url", "image_url": object! {"url": url}});
    let data_url = || {
        Ok::<_, Invalid>(format!(
            "data:{};base64,{}",
            text("media_type")?,
            text("data")?
        ))
    };
    Ok(match (kind, text("type")?.as_str()) {
        ("image", "base64") => image(data_url()?),
        ("image", "url") => image(text("url")?),
        ("document", "text") => Part::Text(text("data")?),
        ("document", "content") => Part::Text(inner_text(source)?),
        ("document", "base64") => {
            let file = object! {"filename": "document.pdf", "file_data": data_url()?};
            Part::Other(object! {"type": "file", "file": file})
        }
        (_, "") => return Err(unsupported("block", kind)),
        (_, source) => return Err(unsupported(&format!("{kind} source"), source)),
    })
}

fn inner_text(holder: &Object) -> Result<String, Invalid> {
    let blocks = inner_content(holder, "content")?.unwrap_or_default();
    let texts: Vec<&str> = blocks.iter().filter_map(|block| block.as_text()).collect();
    Ok(texts.join("\n"))
}

fn joined(parts: &[Part], separator: &str) -> String {
    let texts: Vec<&str> = parts.iter().filter_map(Part::text).collect();
    texts.join(separator)
}

/// Mistral's chat templates demand exactly nine letters and digits, and no server minds them.
fn call_id(id: &str) -> String {
    digest([id])[..9].to_owned()
}

fn unsupported(what: &str, kind: &str) -> Invalid {
    Invalid::new(format!(
        "The {what} type `{kind}` is not available with an OpenAI-compatible upstream."
    ))
}
