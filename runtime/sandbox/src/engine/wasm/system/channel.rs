//! The descriptor through which the guest makes requests of its session.

use std::{collections::VecDeque, sync::Arc};

/// Far from any descriptor that a file gets. `_toolcell/host.py` has the same number.
pub(crate) const DOOR: i32 = 1 << 30;

/// What a parked guest waits for.
pub(crate) enum Message {
    Request(Vec<u8>),
    /// A request of this many bytes, which was not copied out of the guest.
    Oversized(usize),
    /// Until the monotonic clock reads this.
    Sleep {
        until: u64,
    },
}

#[derive(Default)]
pub(crate) struct Door {
    pub longest_request: usize,
    park: Option<Message>,
    answer: VecDeque<Arc<[u8]>>,
}

impl Door {
    pub(crate) fn knock(&mut self, request: &[u8]) {
        self.park(match request.len() {
            length if length > self.longest_request => Message::Oversized(length),
            _ => Message::Request(request.to_vec()),
        });
    }

    pub(crate) fn park(&mut self, park: Message) {
        self.park = Some(park);
    }

    pub(crate) fn take_park(&mut self) -> Option<Message> {
        self.park.take()
    }

    /// The guest reads the parts one by one. Whatever it left of the last answer is dropped.
    pub(crate) fn answer(&mut self, parts: impl IntoIterator<Item = Arc<[u8]>>) {
        self.answer.clear();
        self.answer
            .extend(parts.into_iter().filter(|part| !part.is_empty()));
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
