//! `/v1/models`, which clients read to offer a choice.

use axum::Json;
use axum::extract::RawQuery;
use toolcell_json::{Object, object};

use super::guard::Admitted;
use super::query::{Params, Query, params};
use crate::ApiError;
use crate::upstream::{Page, described};

pub(super) async fn list(
    given: Query,
    RawQuery(query): RawQuery,
    request: Admitted,
) -> Result<Json<Object>, ApiError> {
    let page = Page {
        limit: given.limit()?,
        after_id: given.get("after_id"),
        before_id: given.get("before_id"),
    };
    let upstream = request.gateway.http_upstream()?;
    if let Some(model) = only_model(&request) {
        return page.of(&[model]).map(Json);
    }
    let query = query.unwrap_or_default();
    let models = upstream.models(&query, &page, &request.client).await;
    models.map(Json)
}

pub(super) async fn show(id: Params<String>, request: Admitted) -> Result<Json<Object>, ApiError> {
    let id = params(id)?;
    let upstream = request.gateway.http_upstream()?;
    match only_model(&request) {
        Some(model) => Ok(Json(model)),
        None => upstream.model(&id, &request.client).await.map(Json),
    }
}

/// With `upstream_model`, every name is an alias of that model.
fn only_model(request: &Admitted) -> Option<Object> {
    let id = request.gateway.config.upstream_model.as_ref()?;
    Some(described(object! {"id": id}))
}
