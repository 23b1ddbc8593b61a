//! What differs between the APIs that an upstream can speak.

use std::sync::Arc;

use reqwest::RequestBuilder;
use toolcell_json::Object;

use super::remedy::{Remedies, Remedy};
use super::turn::TurnBuilder;
use crate::ApiError;
use crate::client::Client;
use crate::wire::{Invalid, Prompt};

pub(super) trait Api: Sync {
    /// The path to post to. `base` is the path of the operator's URL, without a last slash: a base
    /// URL as the vendor's SDK takes it, or the endpoint itself.
    fn endpoint(&self, base: &str) -> String;

    /// What to add to the endpoint's path to have a prompt's tokens counted, if the API can.
    fn count_suffix(&self) -> Option<&'static str> {
        None
    }

    /// `key` is the operator's.
    fn headers(&self, post: RequestBuilder, key: Option<&str>, client: &Client) -> RequestBuilder;

    /// The body to post.
    fn request(&self, prompt: &Prompt, form: &Form) -> Result<Object, ApiError>;

    /// The other forms that servers of this API may ask for.
    fn remedies(&self) -> Remedies;

    /// A reader for the response to `prompt`.
    fn read(&self, prompt: Arc<Prompt>) -> Box<dyn Reader>;
}

#[derive(Clone, Default)]
pub(super) struct Form {
    pub(super) stream: bool,
    /// Whether the prompt is only to be counted.
    pub(super) is_count: bool,
    pub(super) remedies: Vec<Remedy>,
}

impl Form {
    pub(super) fn has(&self, remedy: Remedy) -> bool {
        self.remedies.contains(&remedy)
    }
}

/// Builds a turn from one response.
pub(super) trait Reader: Send {
    fn whole(&mut self, body: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid>;

    /// Applies one event of a stream. True if it is the last.
    fn event(&mut self, event: Object, turn: &mut TurnBuilder<'_>) -> Result<bool, Invalid>;

    /// Whether the turn is whole even if the stream closes without its last event.
    fn has_enough(&self) -> bool {
        false
    }

    /// Adds what can be known only at the end.
    fn finish(&mut self, _turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        Ok(())
    }
}
