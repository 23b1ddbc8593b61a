//! OpenAI's Responses API, with nothing stored there: each request holds the whole history.
//!
//! A turn's state is its list of `items`. Reasoning and unknown items are in it whole. Messages and
//! calls are in it without what their own blocks hold, to keep their place and their other fields.

mod reader;
mod request;
mod stops;

use std::sync::Arc;

use reqwest::RequestBuilder;
use toolcell_json::Object;

use super::ChatCompletions;
use crate::ApiError;
use crate::client::Client;
use crate::upstream::api::{Api, Form, Reader};
use crate::upstream::remedy::{Remedies, Remedy};
use crate::wire::Prompt;

pub(crate) struct Responses;

impl Api for Responses {
    fn endpoint(&self, base: &str) -> String {
        super::endpoint(base, "/responses")
    }

    fn count_suffix(&self) -> Option<&'static str> {
        Some("/input_tokens")
    }

    fn headers(&self, post: RequestBuilder, key: Option<&str>, client: &Client) -> RequestBuilder {
        ChatCompletions.headers(post, key, client)
    }

    fn request(&self, prompt: &Prompt, form: &Form) -> Result<Object, ApiError> {
        Ok(request::translate(prompt, form)?)
    }

    fn remedies(&self) -> Remedies {
        &[
            (Remedy::NoReasoningSummary, &["reasoning", "summar"]),
            (
                Remedy::NoReasoningOptions,
                &["unsupported parameter", "reasoning"],
            ),
            (
                Remedy::NoReasoningOptions,
                &["encrypted content is not supported"],
            ),
        ]
    }

    fn read(&self, prompt: Arc<Prompt>) -> Box<dyn Reader> {
        Box::new(reader::ResponseReader::new(prompt))
    }
}
