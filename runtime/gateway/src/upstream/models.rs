//! The upstream's models, in the shape of Anthropic's Models API.

use std::time::Duration;

use reqwest::Url;
use toolcell_json::{Object, object};

use super::errors;
use super::http::HttpUpstream;
use crate::ApiError;
use crate::client::Client;

const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which part of the list a client asks for.
pub(crate) struct Page<'a> {
    pub(crate) limit: usize,
    pub(crate) after_id: Option<&'a str>,
    pub(crate) before_id: Option<&'a str>,
}

impl Page<'_> {
    /// This part of a whole list.
    pub(crate) fn of(&self, models: &[Object]) -> Result<Object, ApiError> {
        let limit = self.limit;
        let position = |id: &str| {
            let found = models.iter().position(|model| model.text("id") == id);
            found.ok_or_else(|| not_found(id))
        };
        let (data, has_more) = match (self.before_id, self.after_id) {
            (Some(id), _) => {
                let end = position(id)?;
                (&models[end.saturating_sub(limit)..end], end > limit)
            }
            (None, after) => {
                let after = after.map(position).transpose()?;
                let rest = &models[after.map_or(0, |at| at + 1)..];
                (&rest[..limit.min(rest.len())], rest.len() > limit)
            }
        };
        let (first, last) = (data.first(), data.last());
        Ok(object! {
            "data": data,
            "has_more": has_more,
            "first_id": first.and_then(|model| model.raw("id")),
            "last_id": last.and_then(|model| model.raw("id")),
        })
    }
}

impl HttpUpstream {
    /// `query` is the client's, from which `page` was read.
    pub(crate) async fn models(
        &self,
        query: &str,
        page: &Page<'_>,
        client: &Client,
    ) -> Result<Object, ApiError> {
        let list = self.get_object(self.list_url(query), client).await?;
        let models = described_list(&list)?;
        // Only Anthropic's own API has pages.
        if list.has("has_more") {
            return Ok(list.with("data", &models));
        }
        page.of(&models)
    }

    /// Many servers have only the list, and only the endpoint for one model resolves an alias.
    pub(crate) async fn model(&self, id: &str, client: &Client) -> Result<Object, ApiError> {
        let url = self.list_url("limit=1000");
        let models = described_list(&self.get_object(url, client).await?)?;
        if let Some(model) = models.into_iter().find(|model| model.text("id") == id) {
            return Ok(model);
        }
        let mut url = self.models_url();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.push(id);
        }
        let model = self.get_object(url, client).await?;
        let model = model.has("id").then(|| described(model));
        model.ok_or_else(|| not_found(id))
    }

    /// The organisation and workspace of the client's key. `None` if the upstream refuses the key
    /// or does not say.
    pub(crate) async fn account(
        &self,
        client: &Client,
    ) -> Result<Option<(String, Option<String>)>, ApiError> {
        // Every response names the account, and this request is free.
        let asking = self.get(self.list_url("limit=1"), client);
        let answer = tokio::time::timeout(ACCOUNT_TIMEOUT, asking).await;
        let silent = |_| ApiError::new(504, "The upstream did not say whose token this is.");
        let response = match answer.map_err(silent)? {
            Ok(response) => response,
            // A guess now would make the client's containers seem lost.
            Err(error) if matches!(error.status(), 408 | 429 | 500 | 502..) => return Err(error),
            Err(_) => return Ok(None),
        };
        let header = |name: &str| {
            let value = response.headers().get(name)?.to_str().ok()?;
            (!value.is_empty()).then(|| value.to_owned())
        };
        let organisation = header("anthropic-organization-id");
        Ok(organisation.map(|id| (id, header("anthropic-workspace-id"))))
    }

    fn list_url(&self, query: &str) -> Url {
        let mut url = self.models_url();
        if self.is_anthropic() && !query.is_empty() {
            let both: Vec<&str> = url.query().into_iter().chain([query]).collect();
            let both = both.join("&");
            url.set_query(Some(&both));
        }
        url
    }

    async fn get_object(&self, url: Url, client: &Client) -> Result<Object, ApiError> {
        let text = self.get(url, client).await?.text().await;
        let text = text.map_err(errors::transport)?;
        // Some servers send the list bare.
        match serde_json::from_str::<Vec<Object>>(&text) {
            Ok(models) => Ok(object! {"data": models}),
            Err(_) => errors::object(&text),
        }
    }
}

fn described_list(list: &Object) -> Result<Vec<Object>, ApiError> {
    // Ollama's `data` is null while it has no models.
    let is_empty = !list.has("data") && list.text("object") == "list";
    let models = list.get::<Vec<Object>>("data").or(is_empty.then(Vec::new));
    let models =
        models.ok_or_else(|| ApiError::bad_upstream("The upstream did not send a list of models."));
    Ok(models?.into_iter().map(described).collect())
}

/// Adds the fields that Anthropic's clients require and the model lacks.
pub(crate) fn described(model: Object) -> Object {
    let created = jiff::Timestamp::from_second(model.get("created").unwrap_or(0));
    let required = object! {
        "display_name": model.raw("name").or(model.raw("id")),
        "created_at": created.unwrap_or_default().to_string(),
        "lifecycle": "active",
    };
    let mut model = model.with("type", "model");
    for (key, value) in required.entries() {
        if !model.has(key) {
            model.set(key, value);
        }
    }
    model
}

fn not_found(id: &str) -> ApiError {
    ApiError::new(404, format!("model: {id}"))
}
