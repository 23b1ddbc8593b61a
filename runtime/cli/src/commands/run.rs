//! `toolcell run`

mod answering;
mod approval;
mod args;
mod checkpoint;
mod files;
mod interrupt;
mod lines;
mod replies;
mod report;
mod trace;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toolcell::{Catalog, Limit, Policy, Runtime, Session, Step, Tools};

use self::answering::{Answering, Answers, Setup};
use self::approval::Approver;
pub(crate) use self::args::Args;
use self::checkpoint::{CheckpointFile, Saved};
use self::files::{InputFiles, OutDir};
use self::interrupt::{Interrupt, Interrupted};
use self::lines::{Lines, Unanswered};
use self::replies::Replies;
use self::report::Report;
use self::trace::Trace;
use crate::servers::{McpConfig, McpServers};
use crate::{input, terminal};

/// The exit code when stdin ended and the script waits in its checkpoint.
const PAUSED: u8 = 3;

pub(crate) async fn run(args: Args) -> Result<u8> {
    let policy = input::policy(args.policy.as_deref())?;
    let mut job = Job::load(&args, &policy).await?;
    let runtime = args.engine.runtime(policy, args.audit.as_deref()).await?;
    let interrupt = Interrupt::watch()?;
    let outcome = job.run(&runtime, &interrupt).await;
    if let Some(servers) = job.setup.servers {
        servers.close().await;
    }
    outcome.or_else(|error| Ok(error.downcast::<Interrupted>()?.exit_code))
}

/// What the flags name, read and checked before anything slow or irreversible starts.
struct Job {
    code: Option<String>,
    catalog: Catalog,
    mcp: Option<McpConfig>,
    files: InputFiles,
    out_dir: Option<OutDir>,
    saved: Option<Saved>,
    json: bool,
    setup: Setup,
}

impl Job {
    async fn load(args: &Args, policy: &Policy) -> Result<Job> {
        let by_lines = args.tools.is_some() && args.replies.is_none() && args.mcp.is_none();
        ensure!(
            by_lines || args.approver != Approver::Stdio,
            "--approver stdio needs JSON-lines mode: --tools with neither --replies nor --mcp"
        );
        let catalog = args
            .tools
            .as_deref()
            .map(|path| input::tools(path, Some(policy)))
            .transpose()?;
        let saved = args
            .restore
            .as_deref()
            .map(|path| Saved::read(path, args))
            .transpose()?;
        let convention = saved
            .as_ref()
            .map(|saved| saved.convention)
            .or(args.convention)
            .unwrap_or_default();
        let mut answers = match &args.replies {
            Some(path) => Answers::Replies(Replies::load(path, convention)?),
            None if by_lines => Answers::Lines(Lines::new(convention)),
            None => Answers::Replies(Replies::default()),
        };
        Ok(Job {
            code: script(args.script.as_deref(), &mut answers, policy).await?,
            catalog: catalog.unwrap_or_default().with_convention(convention),
            mcp: args.mcp.as_deref().map(McpConfig::load).transpose()?,
            files: InputFiles::read(&args.file, policy.limits.scratch_mib)?,
            out_dir: args.out_dir.as_deref().map(OutDir::create).transpose()?,
            saved,
            json: args.json || by_lines,
            setup: Setup {
                answers,
                servers: None,
                approver: args.approver,
                checkpoint: args
                    .checkpoint
                    .as_deref()
                    .map(CheckpointFile::new)
                    .transpose()?,
                trace: Trace::create(args.trace.as_deref())?,
            },
        })
    }

    async fn run(&mut self, runtime: &Runtime, interrupt: &Interrupt) -> Result<u8> {
        let (session, restored) = interrupt.guard(self.open(runtime)).await?;
        let mut report = match &self.code {
            _ if self.json => Report::Json,
            Some(_) => Report::streamed(&session),
            None => Report::Whole,
        };

        self.setup.trace.begin();
        let mut answering = Answering::new(&mut self.setup, &session);
        let cell = async {
            let step = match &self.code {
                Some(code) => session.start(code).await?,
                None => restored,
            };
            answering.finish(step).await
        };
        let outcome = interrupt.guard(report.guard(cell)).await;
        let unanswered = answering.unanswered();

        let (result, afterwards) = match outcome {
            Ok(result) => (result, self.keep(&session).await),
            Err(error) if error.is::<Unanswered>() && self.setup.checkpoint.is_some() => {
                terminal::print_json(&json!({"type": "paused", "pending": unanswered}))?;
                return Ok(PAUSED);
            }
            Err(error) if error.is::<terminal::OutputClosed>() => {
                // As after SIGPIPE, nothing more is printed, not even that the script was stopped.
                session.on_output(|_, _| {});
                return Err(error);
            }
            // The run is over, but what the script printed and called is still worth having. The
            // checkpoint stays at the last pause.
            Err(error) => {
                session.cancel();
                match session.resume([]).await.ok().and_then(|step| step.result) {
                    Some(result) if result.limit == Some(Limit::Cancelled) => (result, Err(error)),
                    _ => return Err(error),
                }
            }
        };
        let traced = self.setup.trace.cell(self.code.as_deref(), &result);
        let exit_code = report.finish(&result, self.setup.trace.elapsed());
        afterwards.and(traced).and(exit_code)
    }

    /// The session with its tools and files, and the step at which it was saved, if it was.
    async fn open(&mut self, runtime: &Runtime) -> Result<(Session, Step)> {
        if let Some(config) = &self.mcp {
            let servers = self.setup.servers.insert(McpServers::connect(config).await);
            for warning in servers.warnings() {
                terminal::say(format_args!("warning: {warning}"));
            }
            self.catalog = Catalog::merge([&self.catalog, &servers.catalog()])
                .context("cannot combine --tools and --mcp")?;
        }
        if let Answers::Replies(replies) = &self.setup.answers {
            replies.warn_of_unknown_tools(&self.catalog);
        }
        let (session, step) = match &self.saved {
            Some(saved) => saved.restore(runtime, &self.catalog).await?,
            None => (runtime.session(&self.catalog), Step::default()),
        };
        self.files.put_into(&session).await?;
        Ok((session, step))
    }

    /// Saves what a finished cell leaves. One failure does not lose the other thing.
    async fn keep(&self, session: &Session) -> Result<()> {
        let saved = match &self.setup.checkpoint {
            Some(checkpoint) => checkpoint.save(session).await,
            None => Ok(()),
        };
        if let Some(out_dir) = &self.out_dir {
            return saved.and(out_dir.fill(session, &self.files).await);
        }
        saved
    }
}

async fn script(
    path: Option<&Path>,
    answers: &mut Answers,
    policy: &Policy,
) -> Result<Option<String>> {
    Ok(Some(match (path, answers) {
        (None, _) => return Ok(None),
        (Some(path), _) if path != Path::new("-") => {
            let file = std::fs::File::open(path).with_context(|| input::cannot_read(path))?;
            input::script(file, policy).with_context(|| input::cannot_read(path))?
        }
        (Some(_), Answers::Lines(lines)) => lines.script().await?,
        (Some(_), Answers::Replies(_)) => {
            input::script(std::io::stdin(), policy).context("cannot read stdin")?
        }
    }))
}
