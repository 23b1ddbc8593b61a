//! Makes files of the Files API out of what a cell left in `$OUTPUT_DIR`.

use std::io::{self, Read};

use axum::body::Bytes;
use futures::{Stream, stream};
use toolcell::{CellResult, Limit, OutputFile};

use super::Container;
use crate::ApiError;

/// Each is open until it is stored.
const MOST_FILES: usize = 200;
const CHUNK_BYTES: u64 = 1 << 20;
const KILLED: i32 = 137;

#[derive(Default)]
pub(crate) struct Generated {
    pub(crate) file_ids: Vec<String>,
    /// For the model: lines on files that the client will not get, or that may be lost.
    pub(crate) notes: Vec<String>,
    /// Whether one was larger than a file may be.
    pub(crate) has_oversized: bool,
}

impl Container<'_> {
    /// For the cell that has just ended.
    pub(crate) async fn store_outputs(&mut self) -> Result<Generated, ApiError> {
        let mut generated = Generated::default();
        let result = self.step().and_then(|step| step.result.as_ref());
        if !result.is_some_and(has_whole_files) {
            return Ok(generated);
        }
        let mut outputs = self.take_outputs(MOST_FILES + 1).await?;
        if outputs.len() > MOST_FILES {
            outputs.truncate(MOST_FILES);
            generated.notes.push(format!(
                "only the first {MOST_FILES} files in $OUTPUT_DIR were handed over. Put them in one archive."
            ));
        }
        for OutputFile { name, contents, .. } in outputs {
            let files = &self.shared.files;
            let adding = files.add_generated(&self.owner, &name, chunks(contents));
            match Box::pin(adding).await {
                Ok(file) => generated.file_ids.push(file.id),
                // The retry starts from the last commit, unless this process has the only copy.
                Err(error) if error.status() >= 500 && !self.state.journal_full => {
                    return Err(error);
                }
                Err(error) => {
                    generated.has_oversized |= error.status() == 413;
                    let note = format!("{name:?} was not handed over. {}", error.message);
                    generated.notes.push(note);
                }
            }
        }
        Ok(generated)
    }

    pub(crate) async fn take_outputs(&mut self, most: usize) -> Result<Vec<OutputFile>, ApiError> {
        Ok(self.loaded().session.take_outputs(most).await?)
    }
}

/// False if its files may be cut short, or it never started and they are another cell's.
fn has_whole_files(result: &CellResult) -> bool {
    match result.limit {
        None => true,
        Some(Limit::Code | Limit::Scratch) => false,
        Some(_) => result.return_code != KILLED,
    }
}

fn chunks(reader: Box<dyn Read + Send + Sync>) -> impl Stream<Item = io::Result<Bytes>> + Send {
    stream::try_unfold(reader, |mut reader| async move {
        let read = move || -> io::Result<_> {
            let mut chunk = Vec::new();
            reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), reader)))
        };
        let outcome = tokio::task::spawn_blocking(read).await;
        outcome.unwrap_or_else(|error| Err(error.into()))
    })
}
