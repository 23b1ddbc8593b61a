//! OpenAI's chat completions, as it and compatible servers speak them.

mod chunk;
mod reader;
mod request;
mod text_calls;

use std::sync::Arc;

use reqwest::RequestBuilder;
use toolcell_json::Object;

use super::api::{Api, Form, Reader};
use crate::ApiError;
use crate::client::Client;
use crate::wire::Prompt;

pub(super) struct ChatCompletions;

impl Api for ChatCompletions {
    fn endpoint(&self, base: &str) -> String {
        let root = if base.is_empty() { "/v1" } else { base };
        let root = root.trim_end_matches("/chat/completions");
        format!("{root}/chat/completions")
    }

    /// The client's key is not sent: it is for Anthropic.
    fn headers(&self, post: RequestBuilder, key: Option<&str>, _: &Client) -> RequestBuilder {
        match key {
            Some(key) => post.bearer_auth(key),
            None => post,
        }
    }

    fn request(&self, prompt: &Prompt, form: Form) -> Result<Object, ApiError> {
        let mut chat = request::translate(prompt, form.stream)?;
        if form.alternative {
            let limit = chat.remove("max_tokens");
            chat.set_some("max_completion_tokens", limit);
        }
        Ok(chat)
    }

    /// Local servers know only `max_tokens`, which OpenAI's newer models refuse.
    fn asks_for_alternative(&self, refusal: &ApiError) -> bool {
        refusal.status() == 400 && refusal.message.contains("max_completion_tokens")
    }

    fn read(&self, prompt: Arc<Prompt>) -> Box<dyn Reader> {
        Box::new(reader::ChatReader::new(prompt))
    }
}
