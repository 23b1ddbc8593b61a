//! Limits the memory that the other side of a connection can make us hold.
//!
//! rmcp starts a task for each request that arrives and for each answer that waits to be written,
//! however many there are.

use std::sync::Arc;

use rmcp::{
    ErrorData,
    model::{GetExtensions, JsonRpcMessage},
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
    transport::Transport,
};
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A request that arrives while this much is being handled is refused. It cannot be left unread,
/// since those before it may be waiting for a message behind it, such as an approval.
const MAX_HANDLED_BYTES: usize = 32 << 20;
/// Nothing is read while this much of our answers waits to be written.
const MAX_UNWRITTEN_BYTES: usize = 8 << 20;
/// Counted for each message beside its text, for its task and buffers.
const MESSAGE_OVERHEAD_BYTES: usize = 16 << 10;

/// A transport within those limits.
pub(crate) struct Bounded<T> {
    inner: T,
    handled: watch::Sender<usize>,
    unwritten: watch::Sender<usize>,
    /// Cancelled when the other side has closed its end.
    pub(crate) input_ended: CancellationToken,
}

impl<T> Bounded<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self {
            inner,
            handled: watch::Sender::default(),
            unwritten: watch::Sender::default(),
            input_ended: CancellationToken::new(),
        }
    }
}

impl<R: ServiceRole, T: Transport<R> + 'static> Transport<R> for Bounded<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_answer = matches!(
            message,
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
        );
        let counted = is_answer.then(|| Counted::new(&self.unwritten, &message));
        let sending = self.inner.send(message);
        async move {
            let _counted = counted;
            sending.await
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        loop {
            let mut unwritten = self.unwritten.subscribe();
            let has_room = |bytes: &usize| *bytes < MAX_UNWRITTEN_BYTES;
            unwritten.wait_for(has_room).await.ok()?;
            let mut request = match self.inner.receive().await {
                Some(JsonRpcMessage::Request(request)) => request,
                Some(other) => return Some(other),
                None => {
                    self.input_ended.cancel();
                    return None;
                }
            };
            if *self.handled.borrow() < MAX_HANDLED_BYTES {
                // rmcp gives the extensions to the handler, which drops them when it ends.
                let counted = Arc::new(Counted::new(&self.handled, &request));
                request.request.extensions_mut().insert(counted);
                return Some(JsonRpcMessage::Request(request));
            }
            let refusal = ErrorData::internal_error("too many requests at once", None);
            tokio::spawn(self.send(JsonRpcMessage::error(refusal, Some(request.id))));
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

/// A message's size, which is part of a total until this is dropped.
struct Counted {
    total: watch::Sender<usize>,
    bytes: usize,
}

impl Counted {
    fn new(total: &watch::Sender<usize>, message: &impl Serialize) -> Self {
        let text_bytes = serde_json::to_vec(message).map_or(0, |text| text.len());
        let (total, bytes) = (total.clone(), MESSAGE_OVERHEAD_BYTES + text_bytes);
        total.send_modify(|total| *total += bytes);
        Self { total, bytes }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.total.send_modify(|total| *total -= self.bytes);
    }
}
