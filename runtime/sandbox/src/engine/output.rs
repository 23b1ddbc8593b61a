//! One output stream of a cell, capped while it is written.

use std::collections::VecDeque;

/// Room for the marker, so that cut output stays within the limit.
const MARKER_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

/// How much of a stream the `on_output` callback has been given.
#[derive(Clone, Copy, Default)]
pub(crate) struct Streamed {
    written: usize,
    text: usize,
}

impl Streamed {
    pub(crate) fn rest_of(self, text: &str) -> &str {
        text.get(self.text..).unwrap_or_default()
    }
}

impl Capture {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            half: limit / 2,
            ..Self::default()
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(self.half)..];
        self.tail
            .drain(..(self.tail.len() + rest.len()).saturating_sub(self.half));
        self.tail.extend(rest);
    }

    /// New text that is sure to be in the result. The tail is known only at the end.
    pub(crate) fn stream(&self, streamed: &mut Streamed) -> String {
        let bytes = whole_characters(self.head.get(streamed.written..).unwrap_or_default());
        let text = String::from_utf8_lossy(bytes).into_owned();
        streamed.written += bytes.len();
        streamed.text += text.len();
        text
    }

    pub(crate) fn text(&self) -> String {
        if self.total == self.footprint() as u64 {
            let (front, back) = self.tail.as_slices();
            return String::from_utf8_lossy(&[&self.head, front, back].concat()).into_owned();
        }
        let head = whole_characters(&self.head);
        let tail: Vec<u8> = (self.tail.iter().copied())
            .skip(MARKER_BYTES)
            .skip_while(|byte| is_continuation(*byte))
            .collect();
        let cut = self.total - (head.len() + tail.len()) as u64;
        let (head, tail) = (
            String::from_utf8_lossy(head),
            String::from_utf8_lossy(&tail),
        );
        format!("{head}\n[... {cut} bytes cut: print less ...]\n{tail}")
    }

    pub(crate) fn footprint(&self) -> usize {
        self.head.len() + self.tail.len()
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Without a last character that may be unfinished.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let last = bytes
        .iter()
        .rev()
        .take(4)
        .position(|byte| !is_continuation(*byte));
    match last.map(|distance| bytes.split_at(bytes.len() - 1 - distance)) {
        Some((before, last))
            if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) =>
        {
            before
        }
        _ => bytes,
    }
}
