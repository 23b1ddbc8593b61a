//! `toolcell inspect`

use std::collections::BTreeMap;
use std::path::PathBuf;

use toolcell::{CheckpointInfo, SavedCell};

use crate::{input, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file that `run --checkpoint` or the library saved
    checkpoint: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let (bytes, info) = input::checkpoint(&args.checkpoint)?;
    if args.json {
        terminal::print_json(&info)?;
    } else {
        let escape = |line: String| terminal::one_line(&line).into_owned() + "\n";
        terminal::print(
            &describe(&info, bytes.len())
                .into_iter()
                .map(escape)
                .collect::<String>(),
        )?;
    }
    Ok(0)
}

fn describe(info: &CheckpointInfo, size: usize) -> Vec<String> {
    let mut lines = vec![
        format!("format:     {} ({size} bytes)", info.format),
        format!("image:      {}", info.image),
        format!("convention: {}", info.convention),
    ];
    lines.extend(info.engine.map(|engine| format!("engine:     {engine}")));
    lines.extend(
        info.packages
            .iter()
            .map(|name| format!("package:    {name}")),
    );
    lines.extend(info.files.iter().map(|file| format!("file:       {file}")));
    for (number, cell) in (1..).zip(&info.cells) {
        let state = match cell.return_code {
            Some(code) => format!("ended with return code {code}"),
            None => "paused".to_owned(),
        };
        let kind = if cell.is_command { "command" } else { "cell" };
        lines.extend([
            String::new(),
            format!("{kind} {number}: {state} ({})", cell.id),
        ]);
        if !cell.calls.is_empty() {
            lines.push(format!("  calls:    {}", count_by_tool(cell)));
            let (replies, calls) = (cell.replies, cell.calls.len());
            lines.push(format!(
                "  answered: {replies} of {calls}, with {} bytes",
                cell.result_bytes
            ));
        }
        // The margin keeps the script's lines from passing for ours.
        lines.extend(
            cell.code
                .lines()
                .map(|line| format!("  | {}", line.replace('\t', "    "))),
        );
    }
    lines
}

fn count_by_tool(cell: &SavedCell) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for tool in &cell.calls {
        *counts.entry(tool).or_default() += 1;
    }
    let counts: Vec<_> = counts
        .iter()
        .map(|(tool, count)| format!("{count} to {tool}"))
        .collect();
    counts.join(", ")
}
