//! `/v1/messages`, whole and streamed.

use std::time::Duration;

use axum::Json;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use toolcell_json::{Object, compact, object, to_text};

use super::guard::Admitted;
use crate::messages::{self, Recipient, Request};
use crate::{ApiError, blocking};

/// How long a stream's headers wait for its first event, so that an early error keeps its status.
const HEADER_WAIT: Duration = Duration::from_secs(60);

pub(super) async fn create(admitted: Admitted) -> Result<Response, ApiError> {
    let request = admitted.read(Request::parse).await?;
    let (streamed, request_id) = (request.stream, admitted.client.request_id.clone());
    let (sender, mut events) = mpsc::unbounded_channel();
    let recipient = Recipient {
        events: streamed.then_some(sender),
        ..Recipient::default()
    };
    let on_disconnect = recipient.gone.clone().drop_guard();
    let outcome = admitted.spawn(|admitted| async move {
        messages::create(&admitted.gateway, &admitted.client, request, &recipient).await
    });
    if !streamed {
        return Ok(Json(outcome.await?).into_response());
    }
    let first = match tokio::time::timeout(HEADER_WAIT, events.recv()).await {
        Ok(Some(event)) => event,
        Ok(None) => return outcome.await.map(|message| Json(message).into_response()),
        Err(_) => ping(),
    };
    let failure = outcome.into_stream().filter_map(move |outcome| {
        // The response body owns the guard, and is dropped when the client disconnects.
        let _ = &on_disconnect;
        let error = outcome.err().inspect(|error| {
            tracing::warn!(request_id, status = error.status(), "a stream failed")
        });
        std::future::ready(error.map(|error| error.body(&request_id)))
    });
    let events = stream::iter([first])
        .chain(stream::poll_fn(move |context| events.poll_recv(context)))
        .chain(failure);
    let events = events.then(|body| {
        let bytes = body.entries().map(|(_, value)| value.get().len()).sum();
        blocking::run_if_large(bytes, move || event(&body))
    });
    Ok(Sse::new(events)
        .keep_alive(KeepAlive::new().event(event(&ping())))
        .into_response())
}

pub(super) async fn count_tokens(admitted: Admitted) -> Result<Response, ApiError> {
    let request = admitted.read(Request::parse).await?;
    let (count, is_estimate) =
        messages::count_tokens(&admitted.gateway, &admitted.client, request).await?;
    Ok((
        AppendHeaders(is_estimate.then_some(("toolcell-estimate", "true"))),
        Json(count),
    )
        .into_response())
}

fn ping() -> Object {
    object! {"type": "ping"}
}

fn event(body: &Object) -> Event {
    // Values from the upstream keep their spacing, and an event's data is one line.
    Event::default()
        .event(body.kind())
        .data(compact(&to_text(body)))
}
