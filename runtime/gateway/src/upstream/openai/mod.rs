//! OpenAI's two APIs. This file has chat completions, as it and compatible servers speak them.

mod chunk;
mod content;
mod reader;
mod request;
mod responses;
mod shared;
mod state;
mod text_calls;

use std::sync::Arc;

use reqwest::RequestBuilder;
use toolcell_json::Object;

pub(super) use responses::Responses;

use super::api::{Api, Form, Reader};
use super::remedy::{Remedies, Remedy};
use crate::ApiError;
use crate::client::Client;
use crate::wire::Prompt;

pub(super) struct ChatCompletions;

impl Api for ChatCompletions {
    fn endpoint(&self, base: &str) -> String {
        endpoint(base, "/chat/completions")
    }

    /// The client's key is not sent: it is for Anthropic.
    fn headers(&self, post: RequestBuilder, key: Option<&str>, _: &Client) -> RequestBuilder {
        match key {
            Some(key) => post.bearer_auth(key),
            None => post,
        }
    }

    fn request(&self, prompt: &Prompt, form: &Form) -> Result<Object, ApiError> {
        Ok(request::translate(prompt, form)?)
    }

    fn remedies(&self) -> Remedies {
        &[
            // OpenAI
            (Remedy::RenameMaxTokens, &["max_completion_tokens"]),
            (Remedy::NoReasoningWithTools, &["reasoning_effort", "tools"]),
            (Remedy::OnlyOwnReasoning, &["unknown parameter", "messages"]),
            (
                Remedy::NoReasoningOptions,
                &["unsupported parameter", "reasoning_effort"],
            ),
            (
                Remedy::NoReasoningOptions,
                &["unrecognized", "reasoning_effort"],
            ),
            // Ollama
            (Remedy::NoReasoningOptions, &["does not support thinking"]),
            // Chat templates, such as Qwen's and Gemma's
            (Remedy::SystemAsUser, &["system message", "beginning"]),
            (Remedy::SystemAsUser, &["roles must alternate"]),
            (Remedy::AlternateRoles, &["roles must alternate"]),
            // Mistral
            (Remedy::SystemAsUser, &["unexpected role 'system'"]),
            (Remedy::SystemAsUser, &["expected last role", "system"]),
            (Remedy::AlternateRoles, &["after role 'tool'"]),
            (Remedy::OnlyOwnReasoning, &["extra_forbidden"]),
            // Cerebras and Groq
            (Remedy::OnlyOwnReasoning, &["property", "is unsupported"]),
            // DeepSeek and Kimi
            (
                Remedy::BlankReasoning,
                &["reasoning_content", "passed back"],
            ),
            (Remedy::BlankReasoning, &["reasoning_content", "missing"]),
            // Gemini
            (Remedy::StandInSignature, &["missing", "thought_signature"]),
        ]
    }

    fn read(&self, prompt: Arc<Prompt>) -> Box<dyn Reader> {
        Box::new(reader::ChatReader::new(prompt))
    }
}

fn endpoint(base: &str, path: &str) -> String {
    let root = if base.is_empty() { "/v1" } else { base };
    format!("{}{path}", root.trim_end_matches(path))
}
