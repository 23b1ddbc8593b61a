//! Puts the files that `image` and `document` blocks name into the prompt, as no upstream knows our ids.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use toolcell_json::{Object, object};

use crate::gateway::Gateway;
use crate::storage::File;
use crate::wire::{Block, Kind, Message, Prompt};
use crate::{ApiError, UpstreamApi, blocking};

const IMAGE_TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const DOCUMENT_TYPES: [&str; 2] = ["application/pdf", "text/plain"];
/// An image may be in a document, which is in a tool's result.
const DEEPEST: u8 = 2;

/// Given a block's type and the id of its file, returns the source that replaces it.
type Replace<'a> = dyn FnMut(&str, &str) -> Option<Object> + 'a;

pub(super) async fn inline(
    gateway: &Gateway,
    owner: &str,
    prompt: Prompt,
) -> Result<Prompt, ApiError> {
    if !prompt.messages.iter().any(may_name_file) {
        return Ok(prompt);
    }
    let (prompt, uses) = blocking::run(move || find_uses(prompt)).await??;
    let upstream_has_files = gateway.config.upstream_api == UpstreamApi::Anthropic;
    let limit_mib = gateway.config.max_body_mib;
    let (mut files, mut total) = (HashMap::<String, (File, Vec<u8>)>::new(), 0);
    for (block_type, id) in uses {
        if upstream_has_files && !File::may_have_id(&id) {
            continue;
        }
        let file = match files.get(&id) {
            Some((file, _)) => file.clone(),
            None => gateway.files.get(owner, &id).await?,
        };
        check_type(&block_type, &file)?;
        total += file.size;
        if total > u64::from(limit_mib) << 20 {
            return Err(ApiError::new(
                413,
                format!(
                    "The files of a request's `image` and `document` blocks may be {limit_mib} MiB in all. Use `container_upload` for larger ones."
                ),
            ));
        }
        if !files.contains_key(&file.id) {
            let bytes = gateway.files.read_whole(&file).await?;
            files.insert(id, (file, bytes));
        }
    }
    blocking::run(move || {
        let mut sources = HashMap::new();
        for (id, (file, bytes)) in files {
            sources.insert(id, source(&file, &bytes)?);
        }
        rewrite(prompt, &mut |_, id| sources.get(id).cloned())
    })
    .await?
}

/// A quick test, since most prompts name no file.
fn may_name_file(message: &Message) -> bool {
    let may_be_file = |block: &Block| {
        let source = block.fields().raw("source");
        source.is_some_and(|source| source.get().contains("file_id"))
    };
    message.content.iter().any(|block| match &**block {
        Kind::ToolResult(result) => result.content.iter().any(may_be_file),
        _ => may_be_file(block),
    })
}

/// The type of each block that names a file, and the file's id.
fn find_uses(prompt: Prompt) -> Result<(Prompt, Vec<(String, String)>), ApiError> {
    let mut uses = Vec::new();
    let prompt = rewrite(prompt, &mut |block_type, id| {
        uses.push((block_type.to_owned(), id.to_owned()));
        None
    })?;
    Ok((prompt, uses))
}

fn rewrite(mut prompt: Prompt, replace: &mut Replace<'_>) -> Result<Prompt, ApiError> {
    for message in prompt
        .messages
        .iter_mut()
        .filter(|message| may_name_file(message))
    {
        let mut content = message.content.clone();
        for block in &mut content {
            if let Some(fields) = rewritten(block.fields(), 0, replace) {
                *block = Block::new(fields)?;
            }
        }
        *message = message.with_content(content);
    }
    Ok(prompt)
}

/// `None` if nothing in the block changes.
fn rewritten(block: &Object, depth: u8, replace: &mut Replace<'_>) -> Option<Object> {
    let block_type = block.kind();
    if block_type == "tool_result" {
        return with_rewritten_content(block, depth, replace);
    } else if !matches!(&*block_type, "image" | "document") {
        return None;
    }
    let source = block.object("source");
    let source = if source.kind() == "file" {
        replace(&block_type, &source.text("file_id"))?
    } else {
        with_rewritten_content(&source, depth, replace)?
    };
    Some(block.clone().with("source", &source))
}

fn with_rewritten_content(holder: &Object, depth: u8, replace: &mut Replace<'_>) -> Option<Object> {
    if depth == DEEPEST {
        return None;
    }
    let (mut blocks, mut is_changed) = (holder.get::<Vec<Object>>("content")?, false);
    for block in &mut blocks {
        if let Some(changed) = rewritten(block, depth + 1, replace) {
            (*block, is_changed) = (changed, true);
        }
    }
    is_changed.then(|| holder.clone().with("content", &blocks))
}

fn check_type(block_type: &str, file: &File) -> Result<(), ApiError> {
    let allowed: &[&str] = match block_type {
        "image" => &IMAGE_TYPES,
        _ => &DOCUMENT_TYPES,
    };
    if allowed.contains(&file.mime_type.as_str()) {
        return Ok(());
    }
    Err(ApiError::invalid(format!(
        "The file {} is {}, and `{block_type}` blocks take {}. Upload it with such a type, or use `container_upload`.",
        file.id,
        file.mime_type,
        allowed.join(", ")
    )))
}

fn source(file: &File, bytes: &[u8]) -> Result<Object, ApiError> {
    let media_type = &file.mime_type;
    if media_type != "text/plain" {
        let data = STANDARD.encode(bytes);
        return Ok(object! {"type": "base64", "media_type": media_type, "data": data});
    }
    let text = str::from_utf8(bytes).map_err(|_| {
        ApiError::invalid(format!(
            "The file {} must be saved as UTF-8 to be a `document`.",
            file.id
        ))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(object! {"type": "text", "media_type": media_type, "data": text})
}
