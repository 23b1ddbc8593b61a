//! The descriptor through which the guest makes requests of its session.

use std::{collections::VecDeque, sync::Arc};

use crate::engine::{Message, Parts};

/// Far from any descriptor that a file gets. `_toolcell/host.py` has the same number.
pub(crate) const CHANNEL: i32 = 1 << 30;

#[derive(Default)]
pub(crate) struct Channel {
    pub longest_request: usize,
    /// What the guest is suspended on, until the host takes it.
    pub message: Option<Message>,
    answer: VecDeque<Arc<[u8]>>,
}

impl Channel {
    pub(crate) fn submit_request(&mut self, request: &[u8]) {
        self.message = Some(match request.len() {
            length if length > self.longest_request => Message::Oversized(length),
            _ => Message::Request(request.to_vec()),
        });
    }

    /// Whatever the guest left unread of the last answer is dropped.
    pub(crate) fn answer(&mut self, mut parts: Parts) {
        parts.retain(|part| !part.is_empty());
        self.answer = parts.into();
    }

    pub(crate) fn next_size(&self) -> usize {
        self.answer.front().map_or(0, |part| part.len())
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> usize {
        let Some(part) = self.answer.pop_front() else {
            return 0;
        };
        let length = part.len().min(buffer.len());
        buffer[..length].copy_from_slice(&part[..length]);
        length
    }
}
