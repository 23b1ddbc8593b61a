//! The socket on which the guest makes requests. `_toolcell/native/channel.py` is the other end.
//!
//! A request is its length and its bytes. An answer is its length, then parts in the same form.

use std::{
    collections::VecDeque,
    io::{self, IoSlice, Read},
    os::unix::net::UnixStream,
    sync::Arc,
};

use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use tokio::io::unix::AsyncFd;

use crate::engine::{Message, Parts};

const LENGTH_BYTES: usize = 8;
const CHUNK_BYTES: usize = 16 << 10;
/// So that a guest that never stops writing cannot hold the thread.
const CHUNKS_PER_VISIT: usize = 64;
const PARTS_PER_WRITE: usize = 512;

pub(super) struct Channel {
    pub longest_request: usize,
    socket: AsyncFd<UnixStream>,
    received: Vec<u8>,
    /// The length of a request that is too long to keep, and how much of it is still to come.
    skipping: Option<(usize, usize)>,
    unsent: VecDeque<Arc<[u8]>>,
    /// Of the first of `unsent`.
    sent_bytes: usize,
    is_closed: bool,
}

pub(super) enum Heard {
    Message(Message),
    /// There is more to read at once.
    Part,
    Nothing,
}

impl Channel {
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // SAFETY: the stream owns its descriptor, and is never replaced.
        let socket = unsafe { AsyncFd::register(socket) }?;
        Ok(Self {
            longest_request: 0,
            socket,
            received: Vec::new(),
            skipping: None,
            unsent: VecDeque::new(),
            sent_bytes: 0,
            is_closed: false,
        })
    }

    pub(super) fn answer(&mut self, parts: Parts) {
        let length = |bytes: usize| Arc::from((bytes as u64).to_le_bytes());
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        let framed: Parts = parts.flat_map(|part| [length(part.len()), part]).collect();
        let total = framed.iter().map(|piece| piece.len()).sum();
        self.unsent.push_back(length(total));
        self.unsent.extend(framed);
        self.send();
    }

    fn send(&mut self) {
        while let Some(first) = self.unsent.front() {
            let others = self.unsent.iter().skip(1).take(PARTS_PER_WRITE);
            let pieces = [&first[self.sent_bytes..]].into_iter();
            let pieces = pieces.chain(others.map(|piece| &**piece));
            let pieces: Vec<_> = pieces.map(IoSlice::new).collect();
            let nothing = &mut SendAncillaryBuffer::default();
            match sendmsg(self.socket.get_ref(), &pieces, nothing, SendFlags::NOSIGNAL) {
                Ok(count) => self.sent_bytes += count,
                Err(rustix::io::Errno::AGAIN) => return,
                // The guest has gone.
                Err(_) => (self.unsent, self.sent_bytes) = Default::default(),
            }
            while let Some(sent) = self.unsent.pop_front_if(|it| it.len() <= self.sent_bytes) {
                self.sent_bytes -= sent.len();
            }
        }
    }

    /// No request is taken until the last answer has been, so answers cannot pile up.
    pub(super) fn listen(&mut self) -> Heard {
        self.send();
        if !self.unsent.is_empty() {
            return Heard::Nothing;
        }
        let mut chunk = [0; CHUNK_BYTES];
        for _ in 0..CHUNKS_PER_VISIT {
            if let Some(message) = self.take_message() {
                return Heard::Message(message);
            }
            match self.socket.get_ref().read(&mut chunk) {
                Ok(count @ 1..) => self.received.extend(&chunk[..count]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Heard::Nothing,
                _ => {
                    self.is_closed = true;
                    return Heard::Nothing;
                }
            }
        }
        Heard::Part
    }

    fn take_message(&mut self) -> Option<Message> {
        if self.skipping.is_none() {
            let length = u64::from_le_bytes(*self.received.first_chunk()?) as usize;
            if length <= self.longest_request {
                let rest = self.received.get(LENGTH_BYTES + length..)?.to_vec();
                let mut request = std::mem::replace(&mut self.received, rest);
                request.truncate(LENGTH_BYTES + length);
                request.drain(..LENGTH_BYTES);
                return Some(Message::Request(request));
            }
            self.received.drain(..LENGTH_BYTES);
            self.skipping = Some((length, length));
        }
        let (_, left) = self.skipping.as_mut()?;
        *left -= self.received.drain(..self.received.len().min(*left)).len();
        let (length, _) = self.skipping.take_if(|(_, left)| *left == 0)?;
        Some(Message::Oversized(length))
    }

    /// After [`Heard::Nothing`]: resolves when it is worth listening again.
    pub(super) async fn ready(&self) {
        let ready = match (self.unsent.is_empty(), self.is_closed) {
            (false, _) => self.socket.writable().await,
            (true, false) => self.socket.readable().await,
            (true, true) => std::future::pending().await,
        };
        if let Ok(mut ready) = ready {
            ready.clear_ready();
        }
    }
}
