//! The model behind the gateway. Requests and turns are in the shape of Anthropic's Messages API,
//! with only ordinary tools; `openai` translates at the edge.

mod anthropic;
mod estimate;
mod http;
mod openai;
mod turn;

use std::sync::Arc;

pub(crate) use http::HttpUpstream;
pub(crate) use turn::{ModelTurn, Progress, TurnBuilder};

use crate::ApiError;
use crate::client::Client;
use crate::embedded::Model;
use crate::json::{Object, compact, object, to_text};

pub(crate) enum Upstream {
    Http(HttpUpstream),
    Embedded(Arc<dyn Model>),
}

impl Upstream {
    /// Asks for one turn. With `progress`, its leading blocks are reported as they arrive.
    pub(crate) async fn complete(
        &self,
        request: Object,
        client: &Client,
        progress: Option<&mut dyn Progress>,
    ) -> Result<ModelTurn, ApiError> {
        match self {
            Self::Http(upstream) => upstream.turn(request, client, progress).await,
            Self::Embedded(model) => {
                let message = model.complete(&compact(&to_text(&request))).await?;
                anthropic::read_whole(&message, TurnBuilder::new(progress))
            }
        }
    }

    /// The body of a `count_tokens` response, and whether it is an estimate.
    pub(crate) async fn count_tokens(
        &self,
        request: Object,
        client: &Client,
    ) -> Result<(Object, bool), ApiError> {
        if let Self::Http(upstream) = self
            && let Some(count) = upstream.count_tokens(&request, client).await?
        {
            return Ok((count, false));
        }
        let estimate = tokio::task::spawn_blocking(move || estimate::tokens(&request)).await;
        let estimate = estimate.map_err(|_| ApiError::new(500, "Counting tokens failed."))?;
        Ok((object! {"input_tokens": estimate}, true))
    }
}
