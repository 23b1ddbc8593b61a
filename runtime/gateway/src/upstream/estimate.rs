//! A token count for upstreams that offer none.

use crate::json::{Object, compact, to_text};

/// What an image or a PDF is taken to cost, whatever its size.
const ATTACHMENT_TOKENS: usize = 1600;

/// The o200k tokens of the prompt's JSON.
pub(super) fn tokens(request: &Object) -> usize {
    let mut attachments = 0;
    let mut messages: Vec<Object> = request.get("messages").unwrap_or_default();
    for message in &mut messages {
        let mut blocks = without_attachments(message, &mut attachments);
        for result in blocks
            .iter_mut()
            .filter(|block| block.kind() == "tool_result")
        {
            let content = without_attachments(result, &mut attachments);
            result.set("content", &content);
        }
        message.set("content", &blocks);
    }
    let prompt = compact(&to_text(&(
        request.raw("tools"),
        request.raw("system"),
        messages,
    )));
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let mut count = attachments * ATTACHMENT_TOKENS;
    let mut rest = prompt.as_str();
    // In pieces, because the tokenizer is slow on a very long word.
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
        count += tokenizer.count_ordinary(piece);
        rest = after;
    }
    count
}

fn without_attachments(holder: &Object, attachments: &mut usize) -> Vec<Object> {
    let mut blocks = holder.blocks("content").unwrap_or_default();
    let is_attachment =
        |block: &mut Object| matches!(&*block.object("source").kind(), "base64" | "url" | "file");
    *attachments += blocks.extract_if(.., is_attachment).count();
    blocks
}
