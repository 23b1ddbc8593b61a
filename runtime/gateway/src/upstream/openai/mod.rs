//! Translation to and from OpenAI-compatible chat completions.

mod reader;
mod request;
mod text_calls;

pub(super) use reader::Reader;
pub(super) use request::chat_request;
