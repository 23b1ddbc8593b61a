//! The content of a server tool's result when the tool could not run.

use toolcell_json::{Object, object};

use crate::wire::{Block, Fields, Invalid};

pub(super) struct Failure {
    pub(super) code: String,
    pub(super) message: Option<String>,
}

impl Failure {
    pub(super) fn new(code: &str, message: Option<String>) -> Self {
        let code = code.to_owned();
        Self { code, message }
    }

    /// `None` if the content is that of a tool that ran.
    pub(super) fn read(content: &Object) -> Result<Option<Self>, Invalid> {
        let message = content.optional("error_message")?;
        let code = content.optional("error_code")?;
        Ok(code.map(|code| Self { code, message }))
    }

    /// `result_type` is the type of the block that it goes in.
    pub(super) fn content(&self, result_type: &str) -> Object {
        let mut content = object! {"type": format!("{result_type}_error"), "error_code": self.code};
        content.set_some("error_message", self.message.as_ref());
        content
    }

    /// `meaning` explains the code if there is no message.
    pub(super) fn for_model(&self, call_id: &str, meaning: Option<&str>) -> Block {
        let reason = self.message.as_deref().or(meaning);
        let text = format!("{}: {}", self.code, reason.unwrap_or("the call failed"));
        Block::tool_result(call_id, &text, true)
    }
}
