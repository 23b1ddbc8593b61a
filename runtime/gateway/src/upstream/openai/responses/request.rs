//! A prompt as a request of the Responses API.

use toolcell_json::{Object, object};

use crate::upstream::api::Form;
use crate::upstream::openai::content::{Part, joined, part, parts, result_parts, unsupported};
use crate::upstream::openai::shared::{self, CallIds};
use crate::upstream::remedy::Remedy;
use crate::wire::{Block, Invalid, Kind, Prompt, Role};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) fn translate(prompt: &Prompt, form: &Form) -> Result<Object, Invalid> {
    let parameters = &prompt.parameters;
    let mut request = shared::other_parameters(prompt).without(&["max_tokens", "top_k"]);
    // Left out, `strict` would make every optional parameter required.
    shared::set_tools(&mut request, prompt, Some(false), |function| {
        function.with("type", "function")
    })?;
    if let Some(schema) = shared::output_schema(prompt)? {
        let format = schema.with("type", "json_schema").with("strict", &false);
        request.set("text", &request.object("text").with("format", &format));
    }
    let reasons = !form.has(Remedy::NoReasoningOptions);
    let effort = shared::effort(prompt)?;
    let summary = parameters.asks_for_thinking && !form.has(Remedy::NoReasoningSummary);
    if reasons && (summary || effort.is_some()) {
        let mut reasoning = request.object("reasoning");
        reasoning.set_some("effort", effort);
        reasoning.set_some("summary", summary.then_some("auto"));
        request.set("reasoning", &reasoning);
    }
    if !form.is_count {
        let limit = parameters.max_tokens;
        let limit = limit.map(|limit| limit.max(MIN_OUTPUT_TOKENS));
        request.set_some("max_output_tokens", limit);
        request.set_some("user", shared::user(prompt)?);
        request.set_some("stream", form.stream.then_some(true));
        request.set("store", &false);
        let mut include: Vec<String> = request.get("include").unwrap_or_default();
        include.extend(reasons.then(|| "reasoning.encrypted_content".to_owned()));
        request.set("include", &include);
    }

    let (mut input, mut ids) = (Vec::new(), CallIds::default());
    let system = parts(parameters.system.as_deref().unwrap_or_default())?;
    if system.iter().any(|part| part.text().is_none()) {
        input.push(object! {"role": "system", "content": content(&system, "")});
    } else if !system.is_empty() {
        request.set("instructions", &joined(&system, "\n\n"));
    }
    for message in &prompt.messages {
        input.extend(match message.role {
            Role::Assistant => output_items(&message.content, &mut ids)?,
            role => input_items(role, &message.content, &ids)?,
        });
    }
    Ok(request.with("input", &input))
}

fn input_items(role: Role, blocks: &[Block], ids: &CallIds) -> Result<Vec<Object>, Invalid> {
    let (mut items, mut rest) = (Vec::new(), Vec::new());
    for block in blocks {
        let Kind::ToolResult(result) = &**block else {
            rest.push(part(block)?);
            continue;
        };
        let (id, output) = (ids.get(&result.call_id), result_parts(result)?);
        let output = content(&output, "\n");
        items.push(object! {"type": "function_call_output", "call_id": id, "output": output});
    }
    if !rest.is_empty() {
        items.push(object! {"role": role.name(), "content": content(&rest, "\n\n")});
    }
    Ok(items)
}

fn content(parts: &[Part], separator: &str) -> Box<serde_json::value::RawValue> {
    Part::write_all(parts, separator, |part| match part {
        Part::Text(text) => object! {"type": "input_text", "text": text},
        Part::Image(url) => object! {"type": "input_image", "image_url": url, "detail": "auto"},
        Part::File(file) => file.clone().with("type", "input_file"),
        Part::Other(fields) => fields.clone(),
    })
}

/// A turn of the model: the items of its state, filled in from its blocks, and then any blocks left.
fn output_items(blocks: &[Block], ids: &mut CallIds) -> Result<Vec<Object>, Invalid> {
    let (mut kept, mut texts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for block in blocks {
        match &**block {
            Kind::Text(text) => texts.push(text),
            Kind::ToolUse(call) => calls.push((call, block)),
            _ if block.is_thinking() => {
                let state = block.state().unwrap_or_default();
                kept.extend(state.get::<Vec<Object>>("items").unwrap_or_default());
            }
            other => return Err(unsupported("block", other.name())),
        }
    }
    let places = |kind: &str| kept.iter().filter(|item| item.kind() == kind).count();
    let (messages, functions) = (places("message"), places("function_call"));
    let phase = if calls.is_empty() {
        "final_answer"
    } else {
        "commentary"
    };
    let message = object! {"type": "message", "role": "assistant", "phase": phase};
    kept.extend((messages..texts.len()).map(|_| message.clone()));
    kept.extend((functions..calls.len()).map(|_| object! {"type": "function_call"}));

    let (mut texts, mut calls) = (texts.into_iter(), calls.into_iter());
    let fill = |mut item: Object| {
        if item.kind() == "message" {
            let text = texts.next()?;
            // The API has one shape for a message that it wrote, and one for any other.
            if !item.has("id") {
                return Some(item.with("content", text));
            }
            let part = object! {"type": "output_text", "text": text, "annotations": [(); 0]};
            item = item.with("status", "completed").with("content", &[part]);
        } else if item.kind() == "function_call" {
            let (call, block) = calls.next()?;
            ids.keep(&call.id, item.get("call_id"));
            item.set("call_id", &ids.get(&call.id));
            item.extend(shared::function_call(&call.name, block));
        }
        Some(item)
    };
    let mut items: Vec<Object> = kept.into_iter().filter_map(fill).collect();
    // The API refuses reasoning that nothing follows.
    while items.pop_if(|item| item.kind() == "reasoning").is_some() {}
    Ok(items)
}
