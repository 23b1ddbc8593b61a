//! A token count for upstreams that offer none.

use toolcell_json::{Object, compact, to_text};

use crate::wire::{Block, Kind, Prompt};

/// What an image or a PDF is taken to cost, whatever its size.
const ATTACHMENT_TOKENS: usize = 1600;

/// The o200k tokens of the prompt's JSON.
pub(super) fn tokens(prompt: &Prompt) -> usize {
    let mut attachments = 0;
    let mut messages = Vec::new();
    for message in &prompt.messages {
        let content = without_attachments(&message.content, &mut attachments);
        messages.push(message.fields().clone().with("content", &content));
    }
    let tools = Some(&prompt.tools).filter(|tools| !tools.is_empty());
    let system = prompt.parameters.fields().raw("system");
    let json = compact(&to_text(&(tools, system, messages)));
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let mut count = attachments * ATTACHMENT_TOKENS;
    let mut rest = json.as_str();
    // In pieces, because the tokenizer is slow on a very long word.
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
        count += tokenizer.count_ordinary(piece);
        rest = after;
    }
    count
}

fn without_attachments(blocks: &[Block], attachments: &mut usize) -> Vec<Object> {
    let mut kept = Vec::new();
    for block in blocks {
        let fields = block.fields();
        if let Kind::ToolResult(result) = &**block {
            let content = without_attachments(&result.content, attachments);
            kept.push(fields.clone().with("content", &content));
        } else if matches!(&*fields.object("source").kind(), "base64" | "url" | "file") {
            *attachments += 1;
        } else if let Some(state) = block.state() {
            kept.push(state.with("thinking", &fields.raw("thinking")));
        } else {
            kept.push(fields.clone());
        }
    }
    kept
}
