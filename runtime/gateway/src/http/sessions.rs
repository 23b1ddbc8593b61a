//! The sessions API, for backends that keep their own model loop. `openapi.json` describes it.

use std::collections::HashMap;
use std::time::Instant;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell::{Call, Catalog, Convention, Session, Step};

use super::App;
use super::guard::Admitted;
use crate::containers::Container;
use crate::error::parse;
use crate::json::{Object, compact, object, to_text};
use crate::{ApiError, ids};

const SESSION: &str = "session_";
/// The key of a session's first step, whose "response" is its [`Setup`].
const SETUP: &str = "setup";

type Answer = Result<Json<Object>, ApiError>;
type Params<T> = Result<Path<T>, PathRejection>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(
            "/v1/sessions",
            post(|request: Admitted| request.spawn(create)),
        )
        .route("/v1/sessions/{id}", get(show).delete(delete))
        .route(
            "/v1/sessions/{id}/cells",
            post(|id, request: Admitted| request.spawn(|request| start(id, request))),
        )
        .route(
            "/v1/sessions/{id}/resume",
            post(|id, request: Admitted| request.spawn(|request| resume(id, request))),
        )
        .route(
            "/v1/sessions/{id}/cancel",
            post(|id, request: Admitted| request.spawn(|request| cancel(id, request))),
        )
        .route("/v1/sessions/{id}/search", post(search))
        .route("/v1/sessions/{id}/files", get(list_files))
        .route(
            "/v1/sessions/{id}/files/{*path}",
            get(read_file)
                .put(|path, request: Admitted| request.spawn(|request| write_file(path, request))),
        )
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    tools: Option<Box<RawValue>>,
    convention: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cell {
    code: String,
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Results {
    results: Vec<Object>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    limit: Option<usize>,
    #[serde(default)]
    regex: bool,
}

impl Setup {
    fn catalog(&self) -> Result<Catalog, ApiError> {
        let convention = self
            .convention
            .as_deref()
            .map(str::parse::<Convention>)
            .transpose();
        let convention =
            convention.map_err(|error| ApiError::invalid(format!("convention: {error}")))?;
        let catalog = Catalog::from_json(self.tools.as_deref().map_or("[]", RawValue::get));
        let catalog = catalog.map_err(|error| ApiError::invalid(format!("tools: {error}")))?;
        Ok(catalog.with_convention(convention.unwrap_or_default()))
    }
}

async fn create(request: Admitted) -> Answer {
    let setup: Setup = parse(
        Some(request.text()?)
            .filter(|text| !text.is_empty())
            .unwrap_or("{}"),
        "",
    )?;
    let (catalog, limit) = (
        setup.catalog()?,
        request.gateway.runtime.policy().limits.tools,
    );
    if catalog.tools().len() as u64 > limit {
        return Err(ApiError::invalid(format!(
            "tools: at most {limit} tools are allowed"
        )));
    }
    let mut container = request
        .gateway
        .containers
        .create(SESSION, &request.client.owner, SETUP)
        .await;
    container.load(&catalog, SETUP).await?;
    container.renew();
    container.commit(Some(&setup)).await?;
    let prompt = session(&container).tools().prompt();
    Ok(Json(
        object! {"id": container.id(), "expires_at": container.expires_at(), "prompt": prompt, "warnings": catalog.warnings()},
    ))
}

async fn show(id: Params<String>, request: Admitted) -> Answer {
    let container = load(open(&request, &params(id)?, "").await?).await?;
    Ok(Json(describe(&container, false)))
}

async fn delete(id: Params<String>, request: Admitted) -> Result<StatusCode, ApiError> {
    // A container of the Messages API can be deleted here too.
    let container = request
        .gateway
        .containers
        .open(&params(id)?, &request.client.owner, "")
        .await?;
    container.ok_or_else(not_found)?.delete().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn start(id: Params<String>, request: Admitted) -> Answer {
    let Cell { code, id: cell } = parse(request.text()?, "")?;
    let cell = cell.unwrap_or_else(|| ids::random("srvtoolu_"));
    if cell.len() > 128 || !cell.chars().all(ids::is_name_character) {
        return Err(ApiError::invalid(
            "id: at most 128 letters, digits, `_` and `-` are allowed",
        ));
    }
    let container = open(&request, &params(id)?, &ids::digest(["cell", &cell, &code])).await?;
    if let Some(step) = container.remembered()? {
        return Ok(Json(step));
    }
    if container.waiting_cell().is_some() {
        return Err(ApiError::conflict(
            "A cell is waiting for results. Resume or cancel it first.",
        ));
    }
    let mut container = load(container).await?;
    container.start(&cell, &code).await?;
    commit(container).await
}

async fn resume(id: Params<String>, request: Admitted) -> Answer {
    let Results { results } = parse(request.text()?, "")?;
    // With no results it fires timers, and is no retry of the last time that it did.
    let key = if results.is_empty() {
        ids::random("")
    } else {
        ids::digest(["resume", &compact(&to_text(&results))])
    };
    let container = open(&request, &params(id)?, &key).await?;
    if let Some(step) = container.remembered()? {
        return Ok(Json(step));
    }
    let mut container = load(container).await?;
    let mut replies = HashMap::new();
    for (index, result) in results.iter().enumerate() {
        let refuse = |message: String| ApiError::invalid(format!("results.{index}: {message}"));
        let id: String = result
            .get("tool_use_id")
            .ok_or_else(|| refuse("`tool_use_id` is required".into()))?;
        if let Some(call) = container
            .step()
            .and_then(|step| step.pending.iter().find(|call| call.id == id))
        {
            replies
                .entry(id)
                .or_insert(reply(call, result).map_err(refuse)?);
        }
    }
    container
        .resume(|call| replies.get(&call.id).cloned())
        .await?;
    commit(container).await
}

fn reply(call: &Call, result: &Object) -> Result<toolcell::Reply, String> {
    let value = result.entries().find(|(key, _)| *key == "value");
    match (value, result.get::<String>("content")) {
        (Some((_, value)), None) if !result.flag("is_error") => call.reply_json(value.get()).map_err(|error| error.to_string()),
        (None, Some(text)) if result.flag("is_error") => Ok(call.fail(text)),
        (None, Some(text)) => Ok(call.reply_text(text)),
        _ => Err("give either `value`, which is any JSON, or `content`, which is a string and may have `is_error`".into()),
    }
}

async fn cancel(id: Params<String>, request: Admitted) -> Answer {
    let mut container = load(open(&request, &params(id)?, "cancel").await?).await?;
    if container.waiting_cell().is_none() {
        return Ok(Json(describe(&container, false)));
    }
    container.cancel().await?;
    commit(container).await
}

async fn search(id: Params<String>, request: Admitted) -> Answer {
    let Search {
        query,
        limit,
        regex,
    } = parse(request.text()?, "")?;
    let catalog = session(&load(open(&request, &params(id)?, "").await?).await?).tools();
    let limit = limit.unwrap_or(5);
    let found = tokio::task::spawn_blocking(move || {
        let hits = if regex {
            catalog.search_regex(&query, limit)
        } else {
            catalog.search(&query, limit)
        };
        let hits = hits.map_err(|error| ApiError::invalid(format!("query: {error}")))?;
        let describe = |name| object! {"name": name, "definition": catalog.definition(name)};
        Ok(Json(
            object! {"tools": hits.iter().map(|hit| describe(hit.tool.name())).collect::<Vec<_>>()},
        ))
    });
    found
        .await
        .map_err(|_| ApiError::new(500, "The search failed."))?
}

async fn list_files(id: Params<String>, request: Admitted) -> Answer {
    let container = load(open(&request, &params(id)?, "").await?).await?;
    let files = session(&container).list_files().await?;
    let files: Vec<Object> = files
        .iter()
        .map(|file| object! {"path": file.path, "size": file.size})
        .collect();
    Ok(Json(object! {"files": files}))
}

async fn read_file(
    path: Params<(String, String)>,
    request: Admitted,
) -> Result<impl IntoResponse, ApiError> {
    let (id, path) = params(path)?;
    let container = load(open(&request, &id, "").await?).await?;
    let contents = session(&container)
        .read_file(&path)
        .await
        .map_err(|error| match error {
            toolcell::Error::File { .. } => ApiError::new(404, error.to_string()),
            error => error.into(),
        })?;
    Ok((
        [
            (CONTENT_TYPE, "application/octet-stream"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ],
        contents,
    ))
}

async fn write_file(
    path: Params<(String, String)>,
    request: Admitted,
) -> Result<StatusCode, ApiError> {
    let (id, path) = params(path)?;
    let mut container = load(open(&request, &id, "").await?).await?;
    container.change().write_file(&path, &request.body).await?;
    container.renew();
    container.commit(None::<&Object>).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn open<'a>(request: &'a Admitted, id: &str, key: &str) -> Result<Container<'a>, ApiError> {
    let container = request
        .gateway
        .containers
        .open(id, &request.client.owner, key)
        .await?;
    container
        .filter(|_| id.starts_with(SESSION))
        .ok_or_else(not_found)
}

async fn load(mut container: Container<'_>) -> Result<Container<'_>, ApiError> {
    if container.session().is_some() {
        return Ok(container);
    }
    let setup: Setup = container.recall(SETUP).await?.ok_or_else(not_found)?;
    match container.load(&setup.catalog()?, SETUP).await? {
        Some(loss) => {
            container.delete().await?;
            Err(ApiError::new(404, format!("The session is lost: {loss}.")))
        }
        None => Ok(container),
    }
}

async fn commit(mut container: Container<'_>) -> Answer {
    container.renew();
    let step = describe(&container, true);
    container.commit(Some(&step)).await?;
    Ok(Json(step))
}

/// `is_new` is false for a look at a step that an earlier response has reported.
fn describe(container: &Container<'_>, is_new: bool) -> Object {
    let step = container.step();
    let blocks = |calls: fn(&Step) -> &[Call], wanted: bool| -> Vec<Object> {
        let block = |call: &Call| {
            Object::parse(&to_text(call))
                .unwrap_or_default()
                .with("needs_approval", &call.needs_approval)
        };
        step.filter(|_| wanted)
            .map_or(&[][..], calls)
            .iter()
            .map(block)
            .collect()
    };
    let deadline = step.and_then(|step| step.deadline);
    object! {
        "id": container.id(),
        "expires_at": container.expires_at(),
        "calls": blocks(|step| &step.calls, is_new),
        "pending": blocks(|step| &step.pending, true),
        "cancelled": blocks(|step| &step.cancelled, is_new),
        "deadline_seconds": deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_secs_f64()),
        "result": step.and_then(|step| step.result.as_ref()),
    }
}

fn session<'a>(container: &'a Container<'_>) -> &'a Session {
    container.session().expect("the container was loaded")
}

fn params<T>(params: Params<T>) -> Result<T, ApiError> {
    params
        .map(|Path(params)| params)
        .map_err(|rejection| ApiError::invalid(rejection.body_text()))
}

fn not_found() -> ApiError {
    ApiError::new(
        404,
        "The session was not found: it has expired, was deleted, or belongs to another API key.",
    )
}
