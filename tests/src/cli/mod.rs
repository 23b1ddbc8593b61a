//! The `run`, `stubs`, `policy` and `inspect` commands, through the binary.

mod audit;
mod backend;
mod cases;
mod checkpoints;
mod files;
mod lines;
mod policy;
mod replies;
mod run;
mod search;
mod stubs;

use crate::support::Folder;

const TOOLS: &str = r#"[
    {"name": "look", "description": "Reads.", "annotations": {"readOnlyHint": true},
     "input_schema": {"type": "object", "properties": {"x": {}}}},
    {"name": "charge", "description": "Writes.", "input_schema": {"type": "object", "properties": {"x": {}}}}
]"#;

/// A folder with `code` in script.py, and the tools `look(x)` and `charge(x)` in tools.json.
fn project(code: &str) -> Folder {
    let folder = Folder::new();
    folder.write("script.py", code).write("tools.json", TOOLS);
    folder
}
