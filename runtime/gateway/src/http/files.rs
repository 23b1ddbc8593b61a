//! `/v1/files`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_json::{Object, object};

use super::form::{Form, Limits, Unread, Upload};
use super::guard::{Admitted, App};
use super::query::{Params, Query, next_page, params};
use crate::ApiError;
use crate::storage::{Blob, File, Label, MAX_FILE_BYTES, Page, date};

/// It selects the older shape of the list.
const OLD_BETA: &str = "files-api-2025-04-14";
const EXPIRY_SECONDS: RangeInclusive<u32> = 3600..=7_776_000;
const MAX_IDS: usize = 100;
const ESCAPED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

type Reply = Result<Json<Object>, ApiError>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(
            "/v1/files",
            get(list).post(|Upload { request, body }: Upload| {
                request.spawn(|request| upload(request, body))
            }),
        )
        .route(
            "/v1/files/{id}",
            get(metadata)
                .delete(|path, request: Admitted| request.spawn(|request| delete(path, request))),
        )
        .route("/v1/files/{id}/content", get(download))
}

async fn upload(request: Admitted, body: Unread) -> Reply {
    let limits = Limits {
        // The form's own lines count too.
        bytes: MAX_FILE_BYTES + (64 << 10),
        parts: 8,
        too_large: File::too_large(),
    };
    let (form, mut received) = (body.form(limits).await?, None);
    let read = read_form(&request, form, &mut received).await;
    let gateway = &request.gateway;
    match (read, received) {
        (Ok(seconds), Some((label, blob))) => {
            let owner = &request.client.owner;
            let file = gateway
                .files
                .add_upload(owner, label, &blob, seconds)
                .await?;
            Ok(Json(describe(&file)))
        }
        (Ok(_), None) => Err(ApiError::invalid("file: Field required")),
        (Err(error), received) => {
            if let Some((_, blob)) = received {
                gateway.blobs.discard(&blob.id).await;
            }
            Err(error)
        }
    }
}

/// Stores the file in `received`, and returns `expires_in_seconds`, which may come before or after it.
async fn read_form(
    request: &Admitted,
    mut form: Form,
    received: &mut Option<(Label, Blob)>,
) -> Result<Option<u32>, ApiError> {
    let mut seconds = None;
    while let Some(part) = form.next().await? {
        match part.name().as_str() {
            "file" if received.is_some() => {
                return Err(ApiError::invalid("file: a request uploads one file"));
            }
            "file" => {
                let name = part.field.file_name().unwrap_or_default();
                let label = Label::given(name, part.field.content_type())?;
                let (files, owner) = (&request.gateway.files, &request.client.owner);
                *received = Some((label, files.receive(owner, part.into_chunks()).await?));
            }
            "expires_in_seconds" => seconds = Some(expiry(&part.text().await?)?),
            _ if part.field.file_name().is_some() => {
                return Err(ApiError::invalid(
                    "file: the file's part must be named `file`",
                ));
            }
            _ => drop(part.text().await?),
        }
    }
    Ok(seconds)
}

fn expiry(text: &str) -> Result<u32, ApiError> {
    let seconds = text.trim().parse::<u32>().ok();
    seconds
        .filter(|seconds| EXPIRY_SECONDS.contains(seconds))
        .ok_or_else(|| {
            let (least, most) = EXPIRY_SECONDS.into_inner();
            ApiError::invalid(format!(
                "expires_in_seconds: expected a number from {least} to {most}"
            ))
        })
}

async fn list(query: Query, request: Admitted) -> Reply {
    let (files, owner) = (&request.gateway.files, &request.client.owner);
    let mut paging = query.paging()?;
    let (after, before) = (time_of(&query, "after_id")?, time_of(&query, "before_id")?);
    let page = match (after, before) {
        (Some(_), Some(_)) => {
            return Err(ApiError::invalid(
                "`after_id` and `before_id` cannot be used together",
            ));
        }
        _ if query.get("ids").is_some() => by_ids(&query, &request).await?,
        (_, Some(time)) => files.list_newer(owner, time, paging).await?,
        _ => {
            paging.before = after.unwrap_or(paging.before);
            files.list(owner, paging).await?
        }
    };
    let data: Vec<Object> = page.items.iter().map(describe).collect();
    let is_old = after.or(before).is_some() || request.client.has_beta(OLD_BETA);
    Ok(Json(if is_old {
        let [first, last] =
            [page.items.first(), page.items.last()].map(|file| Some(file?.id.as_str()));
        object! {"data": data, "first_id": first, "last_id": last, "has_more": page.has_more}
    } else {
        object! {"data": data, "next_page": next_page(&page, |file| file.created_at)}
    }))
}

fn time_of(query: &Query, name: &str) -> Result<Option<i64>, ApiError> {
    let invalid = || ApiError::invalid(format!("{name}: expected the id of a file"));
    let time = query
        .get(name)
        .map(|id| File::time_in(id).ok_or_else(invalid));
    time.transpose()
}

async fn by_ids(query: &Query, request: &Admitted) -> Result<Page<File>, ApiError> {
    let ids = BTreeSet::from_iter(query.all("ids"));
    if query.get("limit").or(query.get("page")).is_some() {
        return Err(ApiError::invalid(
            "ids: cannot be used with `limit` or `page`",
        ));
    } else if ids.len() > MAX_IDS {
        return Err(ApiError::invalid(format!(
            "ids: at most {MAX_IDS} are allowed"
        )));
    }
    let mut items: Vec<File> = Vec::new();
    for id in ids {
        let found = request
            .gateway
            .files
            .find(&request.client.owner, id)
            .await?;
        items.extend(found);
    }
    items.sort_by_key(|file| Reverse(file.created_at));
    Ok(Page {
        items,
        has_more: false,
    })
}

async fn metadata(path: Params<String>, request: Admitted) -> Reply {
    let (files, owner) = (&request.gateway.files, &request.client.owner);
    Ok(Json(describe(
        &files.describe(owner, &params(path)?).await?,
    )))
}

async fn download(path: Params<String>, request: Admitted) -> Result<Response, ApiError> {
    let (files, owner) = (&request.gateway.files, &request.client.owner);
    let file = files.get(owner, &params(path)?).await?;
    if !file.downloadable {
        let message =
            "Only files that code execution made can be downloaded, and this one is an upload.";
        return Err(ApiError::invalid(message).with_code("file_not_downloadable"));
    }
    let body = axum::body::Body::from_stream(files.read(&file).await?);
    Ok(attachment(&file.filename, &file.mime_type, file.size, body))
}

/// A response that a browser behind some proxy saves, and never shows.
pub(super) fn attachment(
    name: &str,
    mime_type: &str,
    size: u64,
    body: axum::body::Body,
) -> Response {
    let name = utf8_percent_encode(name, ESCAPED_IN_NAME);
    let headers = [
        (CONTENT_TYPE, mime_type.to_owned()),
        (CONTENT_LENGTH, size.to_string()),
        (
            CONTENT_DISPOSITION,
            format!("attachment; filename*=UTF-8''{name}"),
        ),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    (headers, body).into_response()
}

async fn delete(path: Params<String>, request: Admitted) -> Reply {
    let id = params(path)?;
    request
        .gateway
        .files
        .delete(&request.client.owner, &id)
        .await?;
    Ok(Json(object! {"id": id, "type": "file_deleted"}))
}

fn describe(file: &File) -> Object {
    object! {
        "type": "file",
        "id": file.id,
        "filename": file.filename,
        "mime_type": file.mime_type,
        "size_bytes": file.size,
        "created_at": date(file.created_at),
        "downloadable": file.downloadable,
        "expires_at": date(file.expires_at),
    }
}
