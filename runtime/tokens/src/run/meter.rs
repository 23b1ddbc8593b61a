//! Stands between the gateway and a model, and records every turn.

use std::sync::{Arc, Mutex, MutexGuard};

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell_gateway::ApiError;
use toolcell_gateway::embedded::Model;

use crate::cost::Turn;
use crate::messages::{Kind, Reader};
use crate::tokens;

/// A model that has not answered by then is taken to be going in circles.
const MOST_TURNS: usize = 100;

pub(super) struct Meter {
    model: Arc<dyn Model>,
    /// Whether to take the counts from the model's replies.
    is_live: bool,
    context_window: u64,
    record: Mutex<Record>,
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) turns: Vec<Turn>,
    /// A failure of the server, which says nothing about the model.
    pub(super) upstream_error: Option<String>,
    last_tools: String,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow, default)]
    tools: Vec<&'a RawValue>,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    usage: Option<ReportedUsage>,
}

#[derive(Default, Deserialize)]
struct ReportedUsage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl Meter {
    pub(super) fn new(model: Arc<dyn Model>, is_live: bool, context_window: u64) -> Self {
        Self {
            model,
            is_live,
            context_window,
            record: Mutex::default(),
        }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        toolcell::lock(&self.record)
    }

    fn before(&self, request: &str) -> Result<Turn, String> {
        let request: Request<'_> =
            serde_json::from_str(request).map_err(|error| error.to_string())?;
        let mut reader = Reader::default();
        request
            .messages
            .iter()
            .try_for_each(|message| reader.message(message))?;
        let tools = toolcell_json::to_text(&request.tools);
        let mut record = self.record();
        let unchanged = record.turns.last().filter(|_| record.last_tools == tools);
        let shared = unchanged.map_or_else(
            || request.tools.iter().map(tokens::of_json).sum(),
            |turn| turn.shared,
        );
        let turn = Turn {
            input: shared + reader.tokens(),
            output: 0,
            shared,
            continues: unchanged.is_some(),
        };
        record.last_tools = tools;
        if turn.input > self.context_window {
            return Err(format!(
                "a request of {} tokens does not fit the context window of {}",
                turn.input, self.context_window
            ));
        }
        if record.turns.len() >= MOST_TURNS {
            return Err(format!("no answer after {MOST_TURNS} turns"));
        }
        Ok(turn)
    }

    async fn ask(&self, request: &str, turn: Turn) -> Result<String, ApiError> {
        let response = self.model.complete(request).await?;
        let turn = self
            .after(turn, &response)
            .map_err(|fault| ApiError::new(502, fault))?;
        self.record().turns.push(turn);
        Ok(response)
    }

    fn after(&self, turn: Turn, response: &str) -> Result<Turn, String> {
        let response: Response<'_> =
            serde_json::from_str(response).map_err(|error| error.to_string())?;
        if !self.is_live {
            let mut reader = Reader::default();
            reader.content(Kind::Assistant, response.content)?;
            return Ok(Turn {
                output: reader.tokens(),
                ..turn
            });
        }
        let usage = response.usage.unwrap_or_default();
        let inputs = [
            usage.input_tokens,
            usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens,
        ];
        match inputs.into_iter().flatten().sum() {
            0 => Err("its reply reports no token usage".into()),
            input => Ok(Turn {
                input,
                output: usage.output_tokens.unwrap_or(0),
                ..turn
            }),
        }
    }
}

impl Model for Meter {
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let turn = self
                .before(request)
                .map_err(|failure| ApiError::new(422, failure))?;
            let answered = self.ask(request, turn).await;
            if let (Err(error), true) = (&answered, self.is_live) {
                self.record().upstream_error = Some(error.to_string());
            }
            answered
        })
    }
}
