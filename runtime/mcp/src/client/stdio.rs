//! The stdio transport, with tool JSON kept [exact](super::exact).

use std::io;

use futures::StreamExt;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use super::exact;

pub(super) struct Pipes {
    incoming: FramedRead<ChildStdout, AnyDelimiterCodec>,
    /// A task does the writing, so that a dropped `send` cannot leave half a line.
    outgoing: mpsc::UnboundedSender<String>,
    writer: AbortOnDropHandle<()>,
}

impl Pipes {
    pub(super) fn new(stdout: ChildStdout, mut stdin: ChildStdin) -> Self {
        let (outgoing, mut lines) = mpsc::unbounded_channel::<String>();
        let writer = tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let codec = AnyDelimiterCodec::new_with_max_length(
            vec![b'\n'],
            Vec::new(),
            exact::MAX_MESSAGE_BYTES,
        );
        Self {
            incoming: FramedRead::new(stdout, codec),
            outgoing,
            writer: AbortOnDropHandle::new(writer),
        }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let line = exact::encode(&message).map_err(io::Error::other);
        let queue = |line: String| {
            self.outgoing
                .send(line + "\n")
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        };
        std::future::ready(line.and_then(queue))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = self.incoming.next().await?;
            let line = line
                .inspect_err(|error| tracing::warn!("cannot read from an MCP server: {error}"))
                .ok()?;
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}');
            match serde_json::from_str(exact::wrap(line).as_deref().unwrap_or(line)) {
                Ok(message) => return Some(message),
                // Many servers print banners and logs to stdout.
                Err(error) => {
                    tracing::debug!("an MCP server printed a line that is not a message: {error}")
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.abort();
        Ok(())
    }
}
