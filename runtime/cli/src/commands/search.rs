//! `toolcell search`

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use toolcell::{Catalog, Hit, Query, SearchError};

use crate::{input, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What a tool should do, or its name
    #[arg(required_unless_present = "queries")]
    query: Vec<String>,
    /// Tool definitions, in Anthropic's, OpenAI's or MCP's format
    #[arg(long, value_name = "FILE")]
    tools: PathBuf,
    /// Take the query as a case-insensitive regular expression
    #[arg(long)]
    regex: bool,
    /// The most tools to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    limit: usize,
    /// Print an array of names, best first, instead of definitions
    #[arg(long)]
    json: bool,
    /// Read JSON lines with a "query" key (- for stdin), and print an array of names for each
    #[arg(long, value_name = "FILE", conflicts_with = "query")]
    queries: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object with a "query" key"#)]
struct Line {
    query: String,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let catalog = input::tools(&args.tools, None)?;
    if let Some(path) = &args.queries {
        answer_lines(&args, &catalog, path)?;
        return Ok(0);
    }
    let hits = args.search(&catalog, &args.query.join(" "))?;
    if args.json {
        print_names(&hits)?;
    } else if hits.is_empty() {
        terminal::say("no tool matches");
    } else {
        terminal::print(&hits.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(0)
}

impl Args {
    fn search(&self, catalog: &Catalog, query: &str) -> Result<Vec<Hit>, SearchError> {
        catalog.find(Query::new(query, self.limit).regex(self.regex))
    }
}

/// Each line is answered before the next is read, so another program can keep asking.
fn answer_lines(args: &Args, catalog: &Catalog, path: &Path) -> anyhow::Result<()> {
    let name = path.display();
    let lines: Box<dyn BufRead> = if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        Box::new(BufReader::new(file))
    };
    for (line, number) in lines.lines().zip(1u64..) {
        let place = || format!("{name}, line {number}");
        let line = line.with_context(place)?;
        let line = input::without_bom(&line).trim();
        if !line.is_empty() {
            let Line { query } = serde_json::from_str(line).with_context(place)?;
            print_names(&args.search(catalog, &query).with_context(place)?)?;
        }
    }
    Ok(())
}

fn print_names(hits: &[Hit]) -> anyhow::Result<()> {
    terminal::print_json(&hits.iter().map(|hit| hit.tool.name()).collect::<Vec<_>>())
}

fn describe(hit: &Hit) -> String {
    let name = terminal::one_line(hit.tool.name());
    format!("# {name}\n{}\n", hit.definition.trim_end())
}
