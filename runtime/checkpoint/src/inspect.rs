//! A description of a checkpoint, for people.

use serde::Serialize;

use crate::{
    CheckpointError, Entry, Item, Saved, Snapshot, frame::format_for, history, imports, read,
};

/// There is no policy here to take a budget from.
const INSPECT_BYTES: usize = 1 << 30;

/// What a checkpoint holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// The version of the format.
    pub format: u16,
    /// The hash of the guest image that wrote it, in hexadecimal.
    pub image: String,
    /// How its scripts call tools.
    pub convention: String,
    /// The cells that a restore replays.
    pub cells: Vec<SavedCell>,
    /// The scratch files that the host wrote. On the native engine, all of the working folder's.
    pub files: Vec<String>,
    /// The engine that wrote it. `None` in format 1, which is wasm's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<&'static str>,
    /// The packages that a restore on the wasm engine needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
}

/// One cell of a checkpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedCell {
    /// Its calls' `caller.tool_id`.
    pub id: String,
    /// Its source.
    pub code: String,
    /// The tool of each call that it made, in order.
    pub calls: Vec<String>,
    /// How many of them were answered.
    pub replies: usize,
    /// The size of the answers.
    pub result_bytes: usize,
    /// `None` while it is paused.
    pub return_code: Option<i32>,
    /// Whether its code is for bash.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_command: bool,
}

/// Describes a checkpoint without running anything in it.
pub fn inspect(checkpoint: &[u8]) -> Result<CheckpointInfo, CheckpointError> {
    let Saved {
        image,
        ledger,
        entries,
    } = read(checkpoint, INSPECT_BYTES)?;
    let format = format_for(&entries);
    let engine = history(&entries).map(|_| "native");
    let packages = imports(&entries).map(str::to_owned).collect();
    let (mut cells, mut files) = (Vec::<SavedCell>::new(), Vec::new());
    for (path, node) in Snapshot::of(&entries).0 {
        if let (Some(path), Item::File { .. }) = (path.strip_prefix(b"scratch/"), node.item) {
            files.push(String::from_utf8_lossy(path).into_owned());
        }
    }
    for entry in entries {
        match (entry, cells.last_mut()) {
            (Entry::File { path, .. }, _) if !path.is_empty() => files.push(path),
            (Entry::Start(start), _) => {
                let is_command = start.is_command();
                let (id, code) = (start.id, start.code.to_string());
                cells.push(SavedCell {
                    id,
                    code,
                    calls: Vec::new(),
                    replies: 0,
                    result_bytes: 0,
                    return_code: None,
                    is_command,
                });
            }
            (Entry::Call { tool, .. }, Some(cell)) => cell.calls.push(tool),
            (Entry::Reply { text, .. }, Some(cell)) => {
                cell.replies += 1;
                cell.result_bytes += text.len();
            }
            (Entry::End { return_code, .. }, Some(cell)) => cell.return_code = Some(return_code),
            _ => {}
        }
    }
    Ok(CheckpointInfo {
        format,
        image: hex(&image),
        convention: ledger.convention,
        cells,
        files,
        engine: engine.or((format > 1).then_some("wasm")),
        packages,
    })
}

/// In lower case.
pub fn hex(bytes: &[u8]) -> String {
    hex::encode(bytes)
}
