//! A `multipart/form-data` body, read as it arrives.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::header::CONTENT_LENGTH;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use super::guard::{Admitted, App};
use crate::ApiError;

/// How long a client may send nothing. A large upload has no limit on its whole time.
const SILENCE: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read, so that its client gets the answer and not a reset.
const DRAIN_TIME: Duration = Duration::from_secs(20);
/// The parser holds whatever it cannot yet place, such as a header that never ends.
const MAX_UNPARSED: usize = 4 << 20;
const MAX_TEXT: usize = 4 << 10;

/// A request that has been let in, and whose body is still to come.
pub(super) struct Upload {
    pub(super) request: Admitted,
    pub(super) body: Unread,
}

pub(super) struct Unread {
    request: Request<Incoming>,
    declared: Option<u64>,
}

/// What one kind of form may hold.
pub(super) struct Limits {
    pub(super) bytes: u64,
    pub(super) parts: usize,
    pub(super) too_large: ApiError,
}

pub(super) struct Form {
    multipart: Multipart,
    progress: Arc<Progress>,
    parts_left: usize,
}

pub(super) struct Part<'a> {
    pub(super) field: Field<'a>,
    progress: &'a Progress,
}

/// What the two sides of the parser tell each other.
#[derive(Default)]
struct Progress {
    /// Bytes that have gone in since any came out.
    unparsed: AtomicUsize,
    /// Why the body ended early.
    failure: OnceLock<ApiError>,
}

/// A body that is read to its end when it is dropped.
struct Incoming(Option<BodyDataStream>);

impl FromRequest<App> for Upload {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let (mut parts, body) = request.into_parts();
        let incoming = Incoming(Some(body.into_data_stream()));
        let declared = parts.headers.remove(CONTENT_LENGTH);
        let declared = declared.and_then(|length| length.to_str().ok()?.parse().ok());
        let bodiless = Request::from_parts(parts.clone(), Body::empty());
        Ok(Self {
            request: Admitted::from_request(bodiless, app).await?,
            body: Unread {
                request: Request::from_parts(parts, incoming),
                declared,
            },
        })
    }
}

impl Unread {
    pub(super) async fn form(self, limits: Limits) -> Result<Form, ApiError> {
        if self.declared.is_some_and(|length| length > limits.bytes) {
            return Err(limits.too_large);
        }
        let (progress, parts_left) = (Arc::new(Progress::default()), limits.parts);
        let request = self.request.map(|incoming| {
            let feed = Feed {
                incoming,
                limits,
                received: 0,
                progress: progress.clone(),
            };
            Body::from_stream(stream::try_unfold(feed, Feed::step))
        });
        let multipart = Multipart::from_request(request, &()).await.map_err(|_| {
            ApiError::invalid("The content type must be multipart/form-data, with a boundary.")
        })?;
        Ok(Form {
            multipart,
            progress,
            parts_left,
        })
    }
}

/// The body on its way into the parser.
struct Feed {
    incoming: Incoming,
    limits: Limits,
    received: u64,
    progress: Arc<Progress>,
}

impl Feed {
    async fn step(mut self) -> Result<Option<(Bytes, Self)>, ApiError> {
        match self.next().await {
            Ok(chunk) => Ok(chunk.map(|chunk| (chunk, self))),
            Err(error) => Err(self.progress.failure.get_or_init(|| error).clone()),
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        // The parser takes in chunks for as long as one is ready, which a fast client can make the whole body.
        tokio::task::yield_now().await;
        let Some(chunks) = &mut self.incoming.0 else {
            return Ok(None);
        };
        let chunk = tokio::time::timeout(SILENCE, chunks.next()).await;
        let chunk =
            chunk.map_err(|_| ApiError::new(408, "The request body took too long to arrive."))?;
        let Some(chunk) = chunk else {
            self.incoming.0 = None;
            return Ok(None);
        };
        let chunk = chunk.map_err(|_| ApiError::invalid("The request body was cut short."))?;
        self.received += chunk.len() as u64;
        if self.received > self.limits.bytes {
            return Err(self.limits.too_large.clone());
        }
        if self.progress.unparsed.fetch_add(chunk.len(), Relaxed) > MAX_UNPARSED {
            return Err(malformed("a boundary or the end of a header is missing"));
        }
        Ok(Some(chunk))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some((chunks, runtime)) = self
            .0
            .take()
            .zip(tokio::runtime::Handle::try_current().ok())
        {
            let rest = chunks.take_while(|chunk| std::future::ready(chunk.is_ok()));
            runtime.spawn(async move { tokio::time::timeout(DRAIN_TIME, rest.count()).await });
        }
    }
}

impl Form {
    /// The part before must have been read to its end.
    pub(super) async fn next(&mut self) -> Result<Option<Part<'_>>, ApiError> {
        let progress = &*self.progress;
        let field = self.multipart.next_field().await;
        let Some(field) = field.map_err(|error| progress.explain(&error))? else {
            return Ok(None);
        };
        let left = self.parts_left.checked_sub(1);
        self.parts_left = left.ok_or_else(|| malformed("it has too many parts"))?;
        progress.unparsed.store(0, Relaxed);
        Ok(Some(Part { field, progress }))
    }
}

impl<'a> Part<'a> {
    pub(super) fn name(&self) -> String {
        self.field.name().unwrap_or_default().to_owned()
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        let chunk = self.field.chunk().await;
        self.progress.unparsed.store(0, Relaxed);
        chunk.map_err(|error| self.progress.explain(&error))
    }

    /// Each error holds an [`ApiError`].
    pub(super) fn into_chunks(self) -> BoxStream<'a, io::Result<Bytes>> {
        stream::try_unfold(self, Self::step).boxed()
    }

    async fn step(mut self) -> io::Result<Option<(Bytes, Part<'a>)>> {
        let chunk = self.chunk().await.map_err(io::Error::other)?;
        Ok(chunk.map(|chunk| (chunk, self)))
    }

    /// All its bytes, which only the form's limit bounds.
    pub(super) async fn bytes(mut self) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// A short value.
    pub(super) async fn text(mut self) -> Result<String, ApiError> {
        let (name, mut bytes) = (self.name(), Vec::new());
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_TEXT {
                return Err(ApiError::invalid(format!("{name}: the value is too long")));
            }
        }
        String::from_utf8(bytes)
            .map_err(|_| ApiError::invalid(format!("{name}: the value is not UTF-8")))
    }
}

impl Progress {
    fn explain(&self, error: &MultipartError) -> ApiError {
        let failure = self.failure.get().cloned();
        failure.unwrap_or_else(|| malformed(&error.body_text()))
    }
}

fn malformed(reason: &str) -> ApiError {
    ApiError::invalid(format!("The form cannot be read: {reason}."))
}
