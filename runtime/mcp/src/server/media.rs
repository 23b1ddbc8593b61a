//! Gives the client a tool's image or audio as such when a script prints it, and not as base64.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use rmcp::model::ContentBlock;
use serde_json::value::RawValue;
use toolcell_json::Object;

/// What the session keeps of each output stream beyond the policy's limit, so that images arrive
/// here whole. The text around them is then cut to that limit.
pub(super) const EXTRA_OUTPUT_KIB: u64 = 16 << 10;
/// Models take only so many images in a request.
const MAX_ATTACHED: usize = 20;
const MAX_KNOWN: usize = 10_000;
/// No real file is shorter, and ordinary words must not pass for one.
const MIN_BASE64_BYTES: usize = 32;

/// The images and audio that tools have returned in this session.
///
/// Only these are recognised in output. Other base64, such as the start of an image that a script
/// prints to look at it, would be a broken file, and a model's API refuses the whole request for one.
#[derive(Default)]
pub(super) struct Media {
    hasher: RandomState,
    /// By the hash of the base64 text.
    mime_types: HashMap<u64, String>,
}

impl Media {
    /// Notes the media in the JSON of a tool's value: a block, a list of them, or attachments.
    pub(super) fn note(&mut self, value: &str) {
        if !value.contains("\"mimeType\"") {
            return;
        }
        let blocks = match Object::parse(value) {
            Some(object) => object.get("_attachments").unwrap_or_else(|| vec![object]),
            None => serde_json::from_str(value)
                .ok()
                .map_or_else(Vec::new, objects),
        };
        blocks.iter().for_each(|block| self.note_block(block));
    }

    fn note_block(&mut self, block: &Object) {
        let resource = block.object("resource");
        let (data, mime_type) = match resource.has("blob") {
            true => (resource.text("blob"), resource.text("mimeType")),
            false => (block.text("data"), block.text("mimeType")),
        };
        let is_media = mime_type.starts_with("image/") || mime_type.starts_with("audio/");
        if is_media && mime_type.len() < 100 {
            if self.mime_types.len() == MAX_KNOWN {
                self.mime_types.clear();
            }
            self.mime_types
                .insert(self.hasher.hash_one(&*data), mime_type.into());
        }
    }

    /// Moves the known media out of these texts, and leaves a short note in the place of each.
    pub(super) fn extract(&self, texts: [&mut String; 3]) -> Vec<ContentBlock> {
        let (mut blocks, mut attached) = (Vec::new(), Vec::new());
        let mut replace = |data: &str| {
            let hash = (data.len() >= MIN_BASE64_BYTES).then(|| self.hasher.hash_one(data))?;
            let mime_type = self.mime_types.get(&hash)?;
            if !attached.contains(&hash) && attached.len() < MAX_ATTACHED {
                attached.push(hash);
                blocks.push(match mime_type.starts_with("image/") {
                    true => ContentBlock::image(data, mime_type),
                    false => ContentBlock::audio(data, mime_type),
                });
            }
            Some(match attached.iter().position(|known| *known == hash) {
                Some(index) => format!("[attachment {}]", index + 1),
                None => format!("[left out: a result has at most {MAX_ATTACHED} attachments]"),
            })
        };
        for text in texts.into_iter().filter(|_| !self.mime_types.is_empty()) {
            let (mut kept, mut rest) = (String::new(), text.as_str());
            while let Some(start) = rest.find(is_base64_digit) {
                let after = rest[start..]
                    .trim_start_matches(is_base64_digit)
                    .trim_start_matches('=');
                let run = &rest[start..rest.len() - after.len()];
                kept.extend([&rest[..start], replace(run).as_deref().unwrap_or(run)]);
                rest = after;
            }
            *text = kept + rest;
        }
        blocks
    }
}

fn objects(items: Vec<&RawValue>) -> Vec<Object> {
    items
        .iter()
        .filter_map(|item| Object::parse(item.get()))
        .collect()
}

fn is_base64_digit(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '+' | '/')
}
