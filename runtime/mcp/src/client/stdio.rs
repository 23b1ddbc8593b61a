//! The stdio transport, with tool JSON kept [exact](super::exact).

use std::{io, sync::Arc, time::Duration};

use futures::StreamExt;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use super::exact;

/// The most that may wait to be written. A call that the script gave up on stays in the queue.
const MAX_QUEUED_BYTES: usize = 2 * exact::MAX_MESSAGE_BYTES;
/// Counted for each line beside its text, for the task that waits for it.
const LINE_OVERHEAD_BYTES: usize = 1 << 10;

/// How long the last lines have to be written on closing.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// Longer than a server has to end. A child that it left behind may hold its output open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Pipes {
    /// `None` once closed.
    incoming: Option<FramedRead<ChildStdout, AnyDelimiterCodec>>,
    /// A task does the writing, so that a dropped `send` cannot leave half a line.
    outgoing: mpsc::UnboundedSender<QueuedLine>,
    /// The bytes that `outgoing` may still take.
    room: Arc<Semaphore>,
    writer: AbortOnDropHandle<()>,
}

/// Dropped once it is written, which frees its room and tells its sender.
struct QueuedLine {
    text: String,
    _room: OwnedSemaphorePermit,
    _written: oneshot::Sender<()>,
}

impl Pipes {
    pub(super) fn new(stdout: ChildStdout, mut stdin: ChildStdin) -> Self {
        let (outgoing, mut lines) = mpsc::unbounded_channel::<QueuedLine>();
        let writer = tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && stdin.write_all(line.text.as_bytes()).await.is_ok()
            {}
        });
        let codec = AnyDelimiterCodec::new_with_max_length(
            vec![b'\n'],
            Vec::new(),
            exact::MAX_MESSAGE_BYTES,
        );
        Self {
            incoming: Some(FramedRead::new(stdout, codec)),
            outgoing,
            room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
            writer: AbortOnDropHandle::new(writer),
        }
    }

    fn queue(&self, message: &ClientJsonRpcMessage) -> io::Result<oneshot::Receiver<()>> {
        let text = exact::encode(message)? + "\n";
        let bytes = u32::try_from(text.len() + LINE_OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(bytes);
        let (written, is_written) = oneshot::channel();
        let line = QueuedLine {
            text,
            _room: room.map_err(|_| io::Error::other("it is not reading its input"))?,
            _written: written,
        };
        let queued = self.outgoing.send(line);
        queued.map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(is_written)
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let queued = self.queue(&message);
        async move {
            // If the write fails, the end of the server's output tells of it.
            let _ = queued?.await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = self.incoming.as_mut()?.next().await?;
            let line = line
                .inspect_err(|error| tracing::warn!("cannot read from an MCP server: {error}"))
                .ok()?;
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}');
            match exact::decode(line).and_then(|message| serde_json::from_str(&message).ok()) {
                Some(message) => return Some(message),
                // Many servers print banners and logs to stdout.
                None => tracing::debug!("an MCP server printed a line that is not a message"),
            }
        }
    }

    /// Closes the server's input, and goes on reading its output, so that it can end without an error.
    async fn close(&mut self) -> io::Result<()> {
        if let Some(mut stdout) = self.incoming.take().map(FramedRead::into_inner) {
            let drain = async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await };
            tokio::spawn(timeout(DRAIN_TIMEOUT, drain));
            // The writer ends when it has written what is queued.
            self.outgoing = mpsc::unbounded_channel().0;
            let _ = timeout(FLUSH_TIMEOUT, &mut self.writer).await;
        }
        self.writer.abort();
        Ok(())
    }
}
