//! A prompt as a chat completions request.

use serde_json::json;
use toolcell_json::{Object, object};

use super::content::{Part, joined, part, parts, result_parts, unsupported};
use super::shared::{self, CallIds};
use super::state::{self, Extras};
use crate::upstream::api::Form;
use crate::upstream::remedy::Remedy;
use crate::wire::{Block, Invalid, Kind, Prompt, Role};

/// Fields of a message that have no counterpart. All others pass through.
const ANTHROPIC_MESSAGE_FIELDS: [&str; 3] = ["cache_control", "clear_at", "output_config"];

pub(super) fn translate(prompt: &Prompt, form: &Form) -> Result<Object, Invalid> {
    let mut chat = shared::other_parameters(prompt);
    chat.set_some("stream", form.stream.then_some(true));
    chat.set("messages", &messages(prompt, form)?);
    shared::set_tools(&mut chat, prompt, None, |function| {
        object! {"type": "function", "function": function}
    })?;
    chat.set_some("stop", prompt.parameters.fields().raw("stop_sequences"));
    chat.set_some("user", shared::user(prompt)?);
    if !form.has(Remedy::NoReasoningOptions) {
        chat.set_some("reasoning_effort", shared::effort(prompt)?);
    }
    if let Some(schema) = shared::output_schema(prompt)? {
        let format = object! {"type": "json_schema", "json_schema": schema};
        chat.set("response_format", &format);
    }
    if form.stream {
        chat.set("stream_options", &object! {"include_usage": true});
    }
    if form.has(Remedy::RenameMaxTokens) {
        let limit = chat.remove("max_tokens");
        chat.set_some("max_completion_tokens", limit);
    }
    if form.has(Remedy::NoReasoningWithTools) && !prompt.tools.is_empty() {
        chat.set("reasoning_effort", "none");
    }
    Ok(chat)
}

fn messages(prompt: &Prompt, form: &Form) -> Result<Vec<Object>, Invalid> {
    let (mut messages, mut ids) = (Vec::new(), CallIds::default());
    if let Some(system) = &prompt.parameters.system {
        messages.push(message(Role::System, &parts(system)?, "\n\n"));
    }
    for given in &prompt.messages {
        let mut translated = match given.role {
            Role::Assistant => {
                Vec::from_iter(assistant_message(&given.content, prompt, form, &mut ids)?)
            }
            Role::System if form.has(Remedy::SystemAsUser) && !messages.is_empty() => {
                input_messages(Role::User, &given.content, &ids)?
            }
            role => input_messages(role, &given.content, &ids)?,
        };
        // A client may have put a whole response in its history, with the provider's fields.
        let is_bare = given.role == Role::Assistant && form.has(Remedy::OnlyOwnReasoning);
        if let Some(last) = translated.last_mut().filter(|_| !is_bare) {
            last.extend(given.other_fields(&ANTHROPIC_MESSAGE_FIELDS));
        }
        for next in translated {
            let is_input = |last: &Object| matches!(&*last.text("role"), "user" | "tool");
            if form.has(Remedy::AlternateRoles)
                && next.text("role") == "user"
                && messages.last().is_some_and(is_input)
            {
                messages.push(object! {"role": "assistant", "content": "OK."});
            }
            messages.push(next);
        }
    }
    Ok(messages)
}

/// `None` for a turn with neither content nor a call, which some servers refuse.
fn assistant_message(
    blocks: &[Block],
    prompt: &Prompt,
    form: &Form,
    ids: &mut CallIds,
) -> Result<Option<Object>, Invalid> {
    let (mut extras, mut call_extras) = turn_state(blocks, form);
    let (mut parts, mut calls) = (Vec::new(), Vec::new());
    for block in blocks {
        match &**block {
            Kind::Text(text) => parts.push(Part::Text(text.clone())),
            Kind::ToolUse(call) => {
                let mut extras = call_extras.next().unwrap_or_default();
                ids.keep(&call.id, extras.get("id"));
                let mut function = shared::function_call(&call.name, block);
                function.extend(extras.object("function"));
                if form.has(Remedy::StandInSignature)
                    && calls.is_empty()
                    && !extras.has("extra_content")
                {
                    let google = object! {"thought_signature": "skip_thought_signature_validator"};
                    extras.set("extra_content", &object! {"google": google});
                }
                let mut made =
                    object! {"id": ids.get(&call.id), "type": "function", "function": function};
                made.extend(extras.without(&["function"]));
                calls.push(made);
            }
            _ if block.is_thinking() => {}
            // A content part that the client was given as a block.
            Kind::Other(_) => parts.push(Part::Other(block.fields().clone())),
            other => return Err(unsupported("block", other.name())),
        }
    }
    if parts.is_empty() && calls.is_empty() {
        return Ok(None);
    }
    // Thinking that came as a content part. Once it is turned off, only that before a call matters.
    if let Some(thought) = extras.remove("content")
        && (prompt.parameters.asks_for_thinking || !calls.is_empty())
    {
        let texts = [object! {"type": "text", "text": thought}];
        parts.insert(
            0,
            Part::Other(object! {"type": "thinking", "thinking": texts}),
        );
    }
    if form.has(Remedy::BlankReasoning) {
        extras.entry("reasoning_content").or_insert(" ".into());
    }
    let mut message = message(Role::Assistant, &parts, "");
    for (key, value) in &extras {
        if key.starts_with("reasoning") || !form.has(Remedy::OnlyOwnReasoning) {
            message.set(key, value);
        }
    }
    message.set_some("tool_calls", (!calls.is_empty()).then_some(calls));
    Ok(Some(message))
}

/// The fields that go back on a turn's message, and those for each of its calls in order.
fn turn_state(blocks: &[Block], form: &Form) -> (Extras, std::vec::IntoIter<Object>) {
    let (mut extras, mut calls) = (Extras::new(), Vec::new());
    for block in blocks {
        let carried = block.state().unwrap_or_default();
        // Another provider's. OpenRouter's is the one form that chat completions have for it.
        if block.name() == "redacted_thinking"
            && block.is_signed()
            && !form.has(Remedy::OnlyOwnReasoning)
        {
            let entry = json!({"type": "reasoning.encrypted", "data": block.fields().text("data")});
            state::join(&mut extras, state::one("reasoning_details", vec![entry]));
        }
        if let Kind::Thinking(text) = &**block
            && !text.is_empty()
            && (carried.has("field") || !form.has(Remedy::OnlyOwnReasoning))
        {
            let field: Option<String> = carried.get("field");
            let field = field.as_deref().unwrap_or("reasoning_content");
            state::join(&mut extras, state::one(field, text.as_str()));
        }
        state::join(&mut extras, carried.get("message").unwrap_or_default());
        calls.extend(carried.get::<Vec<Object>>("calls").unwrap_or_default());
    }
    (extras, calls.into_iter())
}

/// Tool results become messages of their own. They hold only text, so their images follow them.
fn input_messages(role: Role, blocks: &[Block], ids: &CallIds) -> Result<Vec<Object>, Invalid> {
    let (mut messages, mut rest) = (Vec::new(), Vec::new());
    for block in blocks {
        let Kind::ToolResult(result) = &**block else {
            rest.push(part(block)?);
            continue;
        };
        let content = result_parts(result)?;
        let (id, text) = (ids.get(&result.call_id), joined(&content, "\n"));
        messages.push(object! {"role": "tool", "tool_call_id": id, "content": text});
        rest.extend(content.into_iter().filter(|part| part.text().is_none()));
    }
    messages.extend((!rest.is_empty()).then(|| message(role, &rest, "\n\n")));
    Ok(messages)
}

fn message(role: Role, parts: &[Part], separator: &str) -> Object {
    let content = Part::write_all(parts, separator, |part| match part {
        Part::Text(text) => object! {"type": "text", "text": text},
        Part::Image(url) => object! {"type": "image_url", "image_url": object! {"url": url}},
        Part::File(file) => object! {"type": "file", "file": file},
        Part::Other(fields) => fields.clone(),
    });
    object! {"role": role.name(), "content": content}
}
