//! The sessions API, for backends that keep their own model loop. `openapi.json` describes it.

mod answers;
mod steps;
mod tools;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::Deserialize;
use toolcell::{Call, Hit, Query, Session, Step};
use toolcell_json::{Object, compact, object, to_text};

use super::guard::{Admitted, App};
use super::query::{Params, params};
use crate::catalogs::Cached;
use crate::containers::{Container, IfInterrupted};
use crate::error::parse;
use crate::{ApiError, blocking, ids};
use tools::Tools;

const SESSION: &str = "session_";
/// The key of a session's first commit, whose "response" is its [`tools::Setup`].
const SETUP: &str = "setup";
/// How often a request is tried when other requests keep getting ahead of it.
const ATTEMPTS: u32 = 4;

type Answer = Result<Json<Object>, ApiError>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(
            "/v1/sessions",
            post(|request: Admitted| request.spawn(create)),
        )
        .route(
            "/v1/sessions/{id}",
            delete(|id, request: Admitted| request.spawn(|request| remove(id, request))).get(show),
        )
        .route(
            "/v1/sessions/{id}/cells",
            post(|id, request: Admitted| request.spawn(|request| start(id, request))),
        )
        .route(
            "/v1/sessions/{id}/bash",
            post(|id, request: Admitted| request.spawn(|request| bash(id, request))),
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cell {
    code: String,
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Command {
    command: String,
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

async fn create(request: Admitted) -> Answer {
    let gateway = &request.gateway;
    let json = Some(request.text()?).filter(|text| !text.is_empty());
    let limit = gateway.runtime.policy().limits.tools;
    let (setup, tools) = tools::read(gateway, json.unwrap_or("{}").to_owned(), limit).await?;
    let owner = &request.client.owner;
    let mut container = gateway.containers.create(SESSION, owner, SETUP).await;
    container.load(&tools.catalog, &tools.digest).await?;
    container.renew();
    container.commit(Some(&*setup)).await?;
    let created = object! {"id": container.id(), "expires_at": container.expires_at()};
    let describing = blocking::run_if_large(tools.prompt.len(), move || {
        created
            .with("prompt", &tools.prompt)
            .with("warnings", &tools.warnings)
    });
    Ok(Json(describing.await?))
}

async fn show(id: Params<String>, request: Admitted) -> Answer {
    let id = params(id)?;
    let showing = || async { steps::show(&open_and_load(&request, &id).await?).await };
    retrying(showing).await.map(Json)
}

/// A container of the Messages API can be deleted here too.
async fn remove(id: Params<String>, request: Admitted) -> Result<StatusCode, ApiError> {
    let (containers, owner) = (&request.gateway.containers, &request.client.owner);
    let existed = containers.delete(&params(id)?, owner).await?;
    existed
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(not_found)
}

async fn start(id: Params<String>, request: Admitted) -> Answer {
    let cell = read_body(&request, |json| {
        let Cell { code, id } = parse(json, "")?;
        NewCell::new(id, code, false)
    });
    run(&params(id)?, &request, cell.await?).await
}

async fn bash(id: Params<String>, request: Admitted) -> Answer {
    if request.gateway.runtime.jail().is_none() {
        return Err(ApiError::invalid(toolcell::Error::NoBash.to_string()));
    }
    let cell = read_body(&request, |json| {
        let Command { command, id } = parse(json, "")?;
        NewCell::new(id, command, true)
    });
    run(&params(id)?, &request, cell.await?).await
}

struct NewCell {
    /// Of the request.
    key: String,
    id: String,
    code: String,
    is_command: bool,
}

impl NewCell {
    fn new(id: Option<String>, code: String, is_command: bool) -> Result<Self, ApiError> {
        let id = id.unwrap_or_else(|| ids::random("srvtoolu_"));
        if id.len() > 128 || !id.chars().all(ids::is_name_character) {
            return Err(ApiError::invalid(
                "id: at most 128 letters, digits, `_` and `-` are allowed",
            ));
        }
        let key = ids::digest([if is_command { "bash" } else { "cell" }, &id, &code]);
        Ok(Self {
            key,
            id,
            code,
            is_command,
        })
    }
}

async fn run(session: &str, request: &Admitted, cell: NewCell) -> Answer {
    let mut container = open(request, session, &cell.key).await?;
    if let Some(stored) = container.take_remembered() {
        return steps::expand(&container, stored).await.map(Json);
    }
    if container.waiting_cell().is_some() {
        return Err(ApiError::conflict(
            "A cell is waiting for results. Resume or cancel it first.",
        ));
    }
    let mut container = load(request, container, IfInterrupted::CancelCell).await?;
    container
        .start_cell(&cell.id, &cell.code, cell.is_command)
        .await?;
    commit(container, &[]).await.map(Json)
}

async fn resume(id: Params<String>, request: Admitted) -> Answer {
    let (key, results) = read_body(&request, |json| {
        let Results { results } = parse(json, "")?;
        // With no results it fires timers, and is no retry of the last time that it did.
        let key = if results.is_empty() {
            ids::random("")
        } else {
            ids::digest(["resume", &compact(&to_text(&results))])
        };
        Ok((key, Arc::new(results)))
    })
    .await?;
    let id = params(id)?;
    let resuming = || async {
        let mut container = open(&request, &id, &key).await?;
        if let Some(stored) = container.take_remembered() {
            return steps::expand(&container, stored).await;
        }
        let mut container = load(&request, container, IfInterrupted::Retry).await?;
        let (before, was_waiting) = (pending(&container), container.waiting_cell().is_some());
        let calls = container.step().into_iter().flat_map(Step::answerable);
        let (calls, results) = (Vec::from_iter(calls.cloned()), results.clone());
        let audit = container.session().map(Session::audit).unwrap_or_default();
        let reading = move || answers::replies(&calls, &results, &audit);
        let reading = blocking::run_if_large(request.body.len(), reading);
        let replies = reading.await??;
        container
            .resume(|call| replies.get(&call.id).cloned())
            .await?;
        // After the end, a reply changes the outcomes in the result.
        if was_waiting || !replies.is_empty() {
            return commit(container, &before).await;
        }
        // The result is stored already.
        container.renew();
        container.commit(None::<&Object>).await?;
        steps::show(&container).await
    };
    retrying(resuming).await.map(Json)
}

async fn cancel(id: Params<String>, request: Admitted) -> Answer {
    let (containers, owner) = (&request.gateway.containers, &request.client.owner);
    let id = params(id)?;
    let cancelling = || async {
        let opening = containers.open_to_cancel(session_id(&id)?, owner, "cancel");
        let container = opening.await?.ok_or_else(not_found)?;
        let is_waiting = container.waiting_cell().is_some();
        if !is_waiting && container.session().is_none() && !container.has_outgrown_journal() {
            return steps::show_stored(&container).await;
        }
        let mut container = load(&request, container, IfInterrupted::CancelCell).await?;
        if !is_waiting {
            return steps::show(&container).await;
        }
        // Without a replay, only the store knows which calls were pending.
        let was_replayed = !pending(&container).is_empty();
        container.cancel().await?;
        container.renew();
        let mut step = steps::describe(&container).await?;
        if !was_replayed {
            step.set_some(
                "cancelled",
                steps::show_stored(&container).await?.raw("pending"),
            );
        }
        steps::commit(&mut container, &[], &step).await?;
        Ok(step)
    };
    retrying(cancelling).await.map(Json)
}

async fn search(id: Params<String>, request: Admitted) -> Answer {
    let search: Search = read_body(&request, |json| parse(json, "")).await?;
    let container = open(&request, &params(id)?, "").await?;
    let (catalog, _cached) = match container.session() {
        Some(session) => (session.tools(), None),
        None => {
            let tools = stored_tools(&request, &container).await?;
            (tools.catalog.for_owner(&request.client.owner), Some(tools))
        }
    };
    drop(container);
    let query = Query::new(search.query, search.limit.unwrap_or(5)).regex(search.regex);
    let hits = request
        .gateway
        .containers
        .catalogs()
        .search(&catalog, query)
        .await?;
    let hits = hits.map_err(|error| ApiError::invalid(format!("query: {error}")))?;
    let bytes = hits.iter().map(|hit| hit.definition.len()).sum();
    blocking::run_if_large(bytes, move || {
        let describe = |hit: &Hit| object! {"name": hit.tool.name(), "definition": hit.definition};
        Json(object! {"tools": hits.iter().map(describe).collect::<Vec<_>>()})
    })
    .await
}

async fn list_files(id: Params<String>, request: Admitted) -> Answer {
    let id = params(id)?;
    let listing = || async { open_and_load(&request, &id).await?.list_files().await };
    let files: Vec<Object> = (retrying(listing).await?.iter())
        .map(|file| object! {"path": file.path, "size": file.size})
        .collect();
    Ok(Json(object! {"files": files}))
}

async fn read_file(
    path: Params<(String, String)>,
    request: Admitted,
) -> Result<impl IntoResponse, ApiError> {
    let (id, path) = params(path)?;
    let reading = || async { open_and_load(&request, &id).await?.read_file(&path).await };
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, retrying(reading).await?))
}

async fn write_file(
    path: Params<(String, String)>,
    request: Admitted,
) -> Result<StatusCode, ApiError> {
    let (id, path) = params(path)?;
    let writing = || async {
        let mut container = open_and_load(&request, &id).await?;
        container.write_file(&path, &request.body).await?;
        container.renew();
        container.commit(None::<&Object>).await
    };
    retrying(writing).await.map(|()| StatusCode::NO_CONTENT)
}

async fn read_body<T: Send + 'static>(
    request: &Admitted,
    read: fn(&str) -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let json = request.text()?.to_owned();
    blocking::run_if_large(json.len(), move || read(&json)).await?
}

/// Tries again when a cancel, or a request on another replica, got ahead of this one.
async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.lost_race => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

async fn open<'a>(request: &'a Admitted, id: &str, key: &str) -> Result<Container<'a>, ApiError> {
    let (containers, owner) = (&request.gateway.containers, &request.client.owner);
    let container = containers.open(session_id(id)?, owner, key).await?;
    container.ok_or_else(not_found)
}

/// Refuses the id of a Messages API container.
fn session_id(id: &str) -> Result<&str, ApiError> {
    id.starts_with(SESSION).then_some(id).ok_or_else(not_found)
}

async fn open_and_load<'a>(request: &'a Admitted, id: &str) -> Result<Container<'a>, ApiError> {
    load(request, open(request, id, "").await?, IfInterrupted::Retry).await
}

async fn load<'a>(
    request: &Admitted,
    mut container: Container<'a>,
    if_interrupted: IfInterrupted,
) -> Result<Container<'a>, ApiError> {
    container.set_tracer(&request.client.tracer, str::to_owned);
    if container.session().is_some() {
        return Ok(container);
    }
    // Another replica may still have such a session.
    let may_exist_elsewhere = container.has_outgrown_journal();
    let tools = stored_tools(request, &container).await?;
    let loading = container.load_or(if_interrupted, &tools.catalog, &tools.digest);
    let Some(loss) = loading.await? else {
        return Ok(container);
    };
    if !may_exist_elsewhere {
        container.delete().await?;
    }
    Err(ApiError::new(404, format!("The session is lost: {loss}.")))
}

async fn stored_tools(
    request: &Admitted,
    container: &Container<'_>,
) -> Result<Arc<Cached<Tools>>, ApiError> {
    let setup = container
        .responses(1, 1)
        .await?
        .pop()
        .ok_or_else(not_found)?;
    // Its files can still be read if the policy has come to allow fewer tools.
    Ok(tools::read(&request.gateway, setup, u64::MAX).await?.1)
}

fn pending(container: &Container<'_>) -> Vec<Call> {
    container
        .step()
        .map_or_else(Vec::new, |step| step.pending.clone())
}

/// Commits and describes the container's new step. `before` were pending in the step before.
async fn commit(mut container: Container<'_>, before: &[Call]) -> Result<Object, ApiError> {
    container.renew();
    let step = steps::describe(&container).await?;
    steps::commit(&mut container, before, &step).await?;
    Ok(step)
}

fn not_found() -> ApiError {
    ApiError::new(
        404,
        "The session was not found: it has expired, was deleted, or belongs to another API key.",
    )
}
