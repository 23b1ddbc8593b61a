//! Failures that a server writes into a stream outside its events, where an SSE decoder skips them:
//! llama.cpp's `error:` line, and the plain JSON body of an error.

use super::errors;
use crate::ApiError;

const MAX_BYTES: usize = 64 << 10;
const ERROR_FIELD: &str = "error:";

#[derive(Default)]
pub(super) struct StrayLines {
    kept: Vec<u8>,
    line: Vec<u8>,
}

impl StrayLines {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let ends_line = |byte: &u8| matches!(*byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(ends_line) {
            let room = MAX_BYTES.saturating_sub(self.kept.len() + self.line.len());
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.last().is_some_and(ends_line) {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        // Each line of a JSON object or list starts so, however it is indented, and no field does.
        let first = self.line.first();
        let is_json = first.is_some_and(|first| b"{}[] \t".contains(first))
            && !self.line.trim_ascii().is_empty();
        if is_json || self.line.starts_with(ERROR_FIELD.as_bytes()) {
            self.kept.extend_from_slice(&self.line);
        }
        self.line.clear();
    }

    pub(super) fn failure(mut self) -> Option<ApiError> {
        self.end_line();
        let text = String::from_utf8_lossy(&self.kept);
        let mut lines = text.split(['\n', '\r']);
        let report = lines.find_map(|line| line.strip_prefix(ERROR_FIELD));
        report
            .map(errors::reported)
            .or_else(|| errors::found_in(&text))
    }
}
