//! `toolcell bench tokens`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Subcommand, value_parser};
use toolcell::{Catalog, Policy, Tools};
use toolcell_gateway::embedded::configured_model;
use toolcell_gateway::{Config, UpstreamApi};
use toolcell_mcp::{McpConfig, McpServers};
use toolcell_tokens::{
    Assumptions, Bench, Definitions, Live, Mode, Report, Task, Transcripts, qualify_by_server,
};

use crate::{engine::EngineArgs, input, terminal};

const TASKS: &str = "Tasks";
const WORKLOAD: &str = "Your own workload, instead of the tasks";
const LIVE: &str = "A real model";
const PRICES: &str = "Prices and speeds";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Compare the tokens, cost and time of direct calls, tool search and code
    #[command(after_help = "Exits with 1 if the scripted model gets a task wrong.")]
    Tokens(Box<Tokens>),
}

#[derive(clap::Args)]
struct Tokens {
    /// Print the results as one line of JSON
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page with charts
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "token-savings.html")]
    html: Option<PathBuf>,
    /// Also write the chart of the tasks
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,

    /// A built-in task, a task file or a folder of them; repeatable [default: all built-in tasks]
    #[arg(long, value_name = "NAME|PATH", help_heading = TASKS)]
    task: Vec<PathBuf>,
    /// What to compare with direct calls: search, code, search+code [default: all]
    #[arg(long, value_delimiter = ',', help_heading = TASKS)]
    mode: Vec<Mode>,
    /// Also run code without output schemas, and with a first guess at a result that is wrong
    #[arg(long, help_heading = TASKS)]
    wrong_guess: bool,
    /// Decides the tasks' data
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = TASKS)]
    seed: u64,
    /// Append a JSON line for each script, call and outcome to this private file
    #[arg(long, value_name = "FILE", help_heading = TASKS)]
    audit: Option<PathBuf>,
    /// Copy the built-in tasks into a folder, and stop
    #[arg(long, value_name = "DIR", conflicts_with_all = ["task", "tools", "mcp", "transcripts", "upstream", "html", "svg", "json"], help_heading = TASKS)]
    export: Option<PathBuf>,

    /// Tool definitions to price; repeatable
    #[arg(long, value_name = "FILE", help_heading = WORKLOAD)]
    tools: Vec<PathBuf>,
    /// Start these MCP servers and price their tools
    #[arg(long, value_name = "FILE", help_heading = WORKLOAD)]
    mcp: Option<PathBuf>,
    /// The length of the conversation over which definitions are priced
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..), help_heading = WORKLOAD)]
    turns: u16,
    /// Recorded Anthropic or OpenAI conversations, as JSON or JSON Lines
    #[arg(long, value_name = "FILE", help_heading = WORKLOAD)]
    transcripts: Option<PathBuf>,

    #[command(flatten, next_help_heading = LIVE)]
    upstream: Upstream,
    #[command(flatten, next_help_heading = PRICES)]
    prices: Prices,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
struct Upstream {
    /// Play the tasks on this model server; one trial of all tasks takes about 750,000 tokens
    // Not from the gateway's variable: money is spent only on request.
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Its protocol
    #[arg(
        long,
        value_name = "anthropic|openai|responses",
        default_value = "anthropic",
        requires = "upstream"
    )]
    upstream_api: UpstreamApi,
    /// The model to ask for
    #[arg(
        long,
        alias = "model",
        value_name = "NAME",
        default_value = "default",
        requires = "upstream"
    )]
    upstream_model: String,
    /// Its key; prefer the variable, as other users can see a flag
    #[arg(
        long,
        env = "TOOLCELL_UPSTREAM_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    upstream_key: Option<String>,
    /// A JSON object of defaults for the fields of each request
    #[arg(long, value_name = "JSON", requires = "upstream")]
    upstream_body: Option<String>,
    /// How often to try each mode of each task
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..), requires = "upstream")]
    trials: u16,
    /// The most that the model may write in a turn
    #[arg(long, value_name = "N", default_value_t = 8192, value_parser = value_parser!(u64).range(1..), requires = "upstream")]
    max_tokens: u64,
}

#[derive(clap::Args)]
struct Prices {
    /// Dollars for a million input tokens
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().input_price, value_parser = amount)]
    input_price: f64,
    /// Dollars for a million output tokens
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().output_price, value_parser = amount)]
    output_price: f64,
    /// The price of a cache read, as a multiple of the input price
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().cache_read, value_parser = amount)]
    cache_read: f64,
    /// The price of a cache write, as a multiple of the input price
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().cache_write, value_parser = amount)]
    cache_write: f64,
    /// Uncached input tokens read in a second
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().input_speed, value_parser = speed)]
    input_speed: f64,
    /// Tokens written in a second
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().output_speed, value_parser = speed)]
    output_speed: f64,
    /// The fixed delay of a model turn
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().turn_seconds, value_parser = amount)]
    turn_seconds: f64,
    /// The delay of a round of tool calls
    #[arg(long, value_name = "X", default_value_t = Assumptions::default().tool_seconds, value_parser = amount)]
    tool_seconds: f64,
    /// A request with more tokens fails its task, and is not sent
    #[arg(long, value_name = "N", default_value_t = Assumptions::default().context_window)]
    context_window: u64,
}

pub(crate) async fn run(args: Args) -> Result<u8> {
    let Benchmark::Tokens(args) = args.benchmark;
    if let Some(folder) = &args.export {
        Task::export(folder)?;
        terminal::say(format_args!(
            "wrote the tasks; run them with --task {}",
            folder.display()
        ));
        return Ok(0);
    }
    let has_workload = !args.tools.is_empty() || args.mcp.is_some() || args.transcripts.is_some();
    let tasks = match &args.task[..] {
        [] if has_workload => Vec::new(),
        [] => Task::built_in(),
        chosen => chosen
            .iter()
            .map(|task| Task::select(task))
            .collect::<Result<Vec<_>, _>>()?
            .concat(),
    };
    ensure!(
        !tasks.is_empty() || (args.upstream.upstream.is_none() && args.svg.is_none()),
        "--upstream and --svg are for tasks, and a workload runs none unless you add --task"
    );
    // Before the run, which may be long and paid for.
    for path in args.html.iter().chain(&args.svg) {
        let folder = path
            .parent()
            .filter(|folder| *folder != Path::new(""))
            .unwrap_or(Path::new("."));
        ensure!(
            folder.is_dir() && !path.is_dir(),
            "cannot write {}: it is not a file in an existing folder",
            path.display()
        );
    }

    let mut report = Report::new(args.prices.assumptions(), args.seed);
    args.analyse_workload(&mut report).await?;
    if !tasks.is_empty() {
        args.run_tasks(&tasks, &mut report).await?;
    }
    let printed = if args.json {
        terminal::print_json(&report)
    } else {
        terminal::print(&report.text())
    };
    let files = [
        (&args.html, Report::html as fn(&Report) -> String),
        (&args.svg, Report::svg),
    ];
    for (path, render) in files
        .into_iter()
        .filter_map(|(path, render)| Some((path.as_ref()?, render)))
    {
        std::fs::write(path, render(&report))
            .with_context(|| format!("cannot write {}", path.display()))?;
        terminal::say(format_args!("wrote {}", path.display()));
    }
    printed.map(|()| u8::from(report.model.is_none() && !report.is_correct()))
}

impl Tokens {
    async fn analyse_workload(&self, report: &mut Report) -> Result<()> {
        let assumptions = self.prices.assumptions();
        let mut catalogs = Vec::new();
        for path in self.tools.iter().chain(&self.mcp) {
            let source = path.display().to_string();
            let catalog = if self.mcp.as_ref() == Some(path) {
                mcp_tools(path, &mut report.warnings).await?
            } else {
                Catalog::from_json(&qualify_by_server(&input::text(path)?))
                    .context(source.clone())?
            };
            report.definitions.push(
                Definitions::measure(&source, &catalog, self.turns.into(), &assumptions)
                    .context(source)?,
            );
            catalogs.push(catalog);
        }
        if let Some(path) = &self.transcripts {
            let source = path.display().to_string();
            report.transcripts = Some(
                Transcripts::analyse(&source, &input::text(path)?, &catalogs, &assumptions)
                    .context(source)?,
            );
        }
        Ok(())
    }

    async fn run_tasks(&self, tasks: &[Task], report: &mut Report) -> Result<()> {
        let live = self.upstream.live()?;
        report.model = live.as_ref().map(|_| self.upstream.upstream_model.clone());
        let audit = self.audit.as_deref();
        let runtime = self.engine.runtime(Policy::default(), audit).await?;
        let bench = Bench::new(runtime, self.prices.assumptions(), self.seed, live)
            .with_wrong_guess(self.wrong_guess);
        let modes = if self.mode.is_empty() {
            &Mode::ALL
        } else {
            &self.mode[..]
        };
        let is_slow = report.model.is_some();
        for (index, task) in tasks.iter().enumerate() {
            let step = format!("[{}/{}] {}", index + 1, tasks.len(), task.name());
            terminal::say(&step);
            let progress = |conversation: &str| {
                if is_slow {
                    terminal::say(format_args!("{step}: {conversation}"));
                }
            };
            report.tasks.push(bench.run(task, modes, &progress).await?);
        }
        if self.task.is_empty() || self.html.is_some() {
            terminal::say("finding the break-even points");
            report.break_even = Some(bench.break_even().await?);
        }
        Ok(())
    }
}

impl Upstream {
    fn live(&self) -> Result<Option<Live>> {
        let Some(url) = &self.upstream else {
            return Ok(None);
        };
        let mut config = Config::default();
        config.upstream_api = self.upstream_api;
        config.upstream_key.clone_from(&self.upstream_key);
        config.upstream_body.clone_from(&self.upstream_body);
        let model = configured_model(url, &config)?;
        Ok(Some(Live::new(
            model,
            &self.upstream_model,
            self.max_tokens,
            self.trials.into(),
        )))
    }
}

impl Prices {
    fn assumptions(&self) -> Assumptions {
        let mut it = Assumptions::default();
        (it.input_price, it.output_price) = (self.input_price, self.output_price);
        (it.cache_read, it.cache_write) = (self.cache_read, self.cache_write);
        (it.input_speed, it.output_speed) = (self.input_speed, self.output_speed);
        (it.turn_seconds, it.tool_seconds) = (self.turn_seconds, self.tool_seconds);
        it.context_window = self.context_window;
        it
    }
}

async fn mcp_tools(path: &Path, warnings: &mut Vec<String>) -> Result<Catalog> {
    let servers = McpServers::connect(&McpConfig::load(path)?).await;
    for warning in servers.warnings() {
        terminal::say(format_args!("warning: {warning}"));
        warnings.push(warning);
    }
    let catalog = servers.catalog();
    servers.close().await;
    Ok(catalog)
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1e9).contains(number))
        .ok_or("expected a number from 0 to 1e9, such as 2.5")
}

fn speed(text: &str) -> Result<f64, &'static str> {
    amount(text)
        .ok()
        .filter(|number| *number >= 0.001)
        .ok_or("expected a number above 0, such as 60")
}
