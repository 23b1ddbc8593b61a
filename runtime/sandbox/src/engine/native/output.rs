//! The pipe behind a guest's stdout or stderr.

use std::io::{self, PipeReader, Read};

use tokio::io::unix::AsyncFd;

use crate::engine::Capture;

const CHUNK_BYTES: usize = 16 << 10;
/// Twice what a pipe holds, so one visit gets all that was written before it.
const CHUNKS_PER_VISIT: usize = 8;

pub(super) struct Pipe {
    reader: AsyncFd<PipeReader>,
    is_closed: bool,
}

impl Pipe {
    pub(super) fn new(reader: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        // SAFETY: the reader owns its descriptor, and is never replaced.
        let reader = unsafe { AsyncFd::register(reader) }?;
        Ok(Self {
            reader,
            is_closed: false,
        })
    }

    /// False if there may be more to read at once.
    pub(super) fn drain(&mut self, capture: &mut Capture) -> bool {
        let mut chunk = [0; CHUNK_BYTES];
        for _ in 0..CHUNKS_PER_VISIT {
            match self.reader.get_ref().read(&mut chunk) {
                Ok(count @ 1..) => capture.write(&chunk[..count]),
                outcome => {
                    let is_empty = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
                    self.is_closed = !outcome.is_err_and(is_empty);
                    return true;
                }
            }
        }
        false
    }

    pub(super) async fn ready(&self) {
        if self.is_closed {
            std::future::pending::<()>().await;
        }
        if let Ok(mut ready) = self.reader.readable().await {
            ready.clear_ready();
        }
    }
}
