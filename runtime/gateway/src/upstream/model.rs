//! A model in the gateway's own process.

use futures::future::BoxFuture;

use crate::ApiError;

/// A model that takes and gives the JSON of Anthropic's Messages API.
pub trait Model: Send + Sync {
    /// Answers one request with a whole message.
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>>;
}
