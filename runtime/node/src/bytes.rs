//! Large data, which JavaScript hands over in pieces so that its event loop can run between them.

use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;

#[napi]
#[derive(Default)]
pub struct Bytes {
    pieces: Vec<Vec<u8>>,
}

#[napi]
impl Bytes {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn push(&mut self, piece: Uint8Array) {
        self.pieces.push(piece.to_vec());
    }

    #[napi]
    pub fn push_text(&mut self, piece: String) {
        self.pieces.push(piece.into_bytes());
    }

    #[napi]
    pub fn clear(&mut self) {
        self.pieces.clear();
    }
}

impl Bytes {
    /// Moves the data out, so that it is not kept until the next garbage collection.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub(crate) fn size(&self) -> usize {
        self.pieces.iter().map(Vec::len).sum()
    }

    pub(crate) fn join(self) -> Vec<u8> {
        self.pieces.concat()
    }

    pub(crate) fn join_text(self) -> String {
        String::from_utf8_lossy(&self.join()).into_owned()
    }
}
