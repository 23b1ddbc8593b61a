//! The keys and types of tools' results, never their values, and a catalog's memory of them.

mod keys;
mod shape;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;
use serde::de::IgnoredAny;
use toolcell_checkpoint::ReplyKind;
use toolcell_json::Object;

use self::shape::Shape;
use crate::{Convention, Tool, lock};

const MEMORY_BYTES: usize = 1 << 20;
const TOOL_BYTES: usize = 32 << 10;
const SHOWN_BYTES: usize = 1000;
/// After this many results of a tool, only failures add to its shape.
const LESSONS: u32 = 8;
/// Reading more would cost a run more than a memory that ends with it is worth.
const BRIEF_MEMORY_RESULT_BYTES: usize = 16 << 10;

/// What some results of one tool had in them.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    shape: Shape,
    /// Whether the shape is that of JSON inside a text.
    is_in_text: bool,
}

impl Seen {
    /// `results` are successful replies.
    pub(crate) fn of<'a>(
        tool: &Tool,
        results: impl IntoIterator<Item = (ReplyKind, &'a str)>,
    ) -> Self {
        let (mut seen, mut reader) = (Self::default(), shape::Reader::default());
        for (kind, text) in results {
            let holds_json = || {
                text.trim_ascii_start().starts_with(['{', '['])
                    && serde_json::from_str::<IgnoredAny>(text).is_ok()
            };
            let is_json = kind == ReplyKind::Json || holds_json();
            seen.is_in_text |= is_json && kind != ReplyKind::Json;
            reader.add(&mut seen.shape, if is_json { text } else { r#""""# });
        }
        keys::hide_data(&mut seen.shape, tool);
        seen
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.is_in_text |= other.is_in_text;
        self.shape.merge(other.shape);
    }

    /// As a script under this convention gets it, on one short line.
    pub(crate) fn describe(mut self, convention: Convention) -> String {
        (self.shape).cut_until(|shape| shape.to_string().len() <= SHOWN_BYTES);
        let mut text = self.shape.to_string();
        if text.len() > SHOWN_BYTES {
            text.replace_range(text.floor_char_boundary(SHOWN_BYTES).., "...");
        }
        if text != "str" && (self.is_in_text || convention == Convention::Hosted) {
            return format!("a str, whose json.loads is {text}");
        }
        text
    }

    /// Under `hosted` an output schema describes the JSON in the text.
    pub(crate) fn schema(&self, convention: Convention) -> Object {
        let schema = self.shape.schema();
        if self.is_in_text && convention != Convention::Hosted {
            return toolcell_json::object! {"type": "string", "contentMediaType": "application/json", "contentSchema": schema};
        }
        schema
    }
}

/// One owner's view of a catalog's memory.
#[derive(Clone, Default)]
pub(crate) struct Shapes {
    memory: Arc<Mutex<Memory>>,
    pub owner: Arc<str>,
    /// Whether the memory ends with one session.
    pub is_brief: bool,
}

#[derive(Default)]
struct Memory {
    /// By owner and tool, the least recently taught first.
    tools: LinkedHashMap<(Arc<str>, String), Remembered>,
    bytes: usize,
}

struct Remembered {
    seen: Seen,
    lessons: u32,
    bytes: usize,
}

impl Shapes {
    fn key(&self, tool: &str) -> (Arc<str>, String) {
        (self.owner.clone(), tool.to_owned())
    }

    pub(crate) fn get(&self, tool: &str) -> Option<Seen> {
        Some(lock(&self.memory).tools.get(&self.key(tool))?.seen.clone())
    }

    /// Whether a result of this size is worth reading.
    pub(crate) fn wants(&self, tool: &str, bytes: usize) -> bool {
        let memory = lock(&self.memory);
        let known = memory.tools.get(&self.key(tool));
        known.is_none_or(|known| known.lessons < LESSONS)
            && (!self.is_brief || bytes <= BRIEF_MEMORY_RESULT_BYTES)
    }

    pub(crate) fn learn(&self, tool: &str, mut seen: Seen) {
        let (key, mut lessons) = (self.key(tool), 1);
        let mut memory = lock(&self.memory);
        if let Some(earlier) = memory.tools.remove(&key) {
            memory.bytes -= earlier.bytes;
            lessons = earlier.lessons.saturating_add(1);
            seen.merge(earlier.seen);
        }
        seen.shape.cut_until(|shape| shape.bytes() <= TOOL_BYTES);
        let bytes = seen.shape.bytes() + key.0.len() + key.1.len() + 2 * size_of::<Remembered>();
        let remembered = Remembered {
            seen,
            lessons,
            bytes,
        };
        memory.tools.insert(key, remembered);
        memory.bytes += bytes;
        while memory.bytes > MEMORY_BYTES
            && let Some((_, oldest)) = memory.tools.pop_front()
        {
            memory.bytes -= oldest.bytes;
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        lock(&self.memory).bytes
    }
}
