//! State that travels in the client's history, so that it outlives a pause and a restart.
//!
//! Typed clients drop unknown fields of a block, so it is put in the two opaque fields that all of
//! them return: the `signature` of `thinking` and the `data` of `redacted_thinking`. It is not
//! secret, and is trusted no more than the rest of a history.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use toolcell_json::{Object, object, to_text};

use super::block::Block;

/// Tells our state from a provider's, which is plain base64.
const MARK: &str = "toolcell:";

pub(crate) fn encode_state(state: &Object) -> String {
    format!("{MARK}{}", BASE64_STANDARD.encode(to_text(state)))
}

impl Block {
    pub(crate) fn carrying(state: &Object) -> Self {
        Self::ours(object! {"type": "redacted_thinking", "data": encode_state(state)})
    }

    /// What the gateway put in this block, if it wrote it. Damaged state counts as empty.
    pub(crate) fn state(&self) -> Option<Object> {
        let json = BASE64_STANDARD.decode(self.opaque()?.strip_prefix(MARK)?);
        Some(serde_json::from_slice(&json.unwrap_or_default()).unwrap_or_default())
    }

    pub(crate) fn is_thinking(&self) -> bool {
        self.opaque().is_some()
    }

    /// Whether it is thinking that the upstream may have bound to everything before it.
    pub(crate) fn is_signed(&self) -> bool {
        self.opaque()
            .is_some_and(|opaque| !opaque.is_empty() && !opaque.starts_with(MARK))
    }

    fn opaque(&self) -> Option<Cow<'_, str>> {
        match self.name() {
            "thinking" => Some(self.fields().text("signature")),
            "redacted_thinking" => Some(self.fields().text("data")),
            _ => None,
        }
    }
}
