//! The loop that makes one response: ask the model, run its server tools, and ask again.

use std::sync::Arc;
use std::time::Instant;

use toolcell_json::{Object, object};

use super::output::{Draft, Output, Recipient};
use super::prompt::Prompts;
use super::request::Request;
use super::server_tools::code::{self, Answers, Outcome};
use super::server_tools::{ServerTool, bash, editor, mcp};
use super::supplies::Supplies;
use super::toolset::Toolset;
use super::transcript::Transcript;
use super::{attachments, calls, retries};
use crate::approvals::Approver;
use crate::catalogs::Cached;
use crate::client::Client;
use crate::containers::Container;
use crate::gateway::Gateway;
use crate::upstream::{ModelTurn, Progress, Upstream};
use crate::wire::{Block, Invalid};
use crate::{ApiError, ids};

/// How often in a row the model is told to mend a call before the request fails.
const CORRECTIONS: u32 = 2;
/// The fields of a model's turn that the response has values of its own for.
const OUR_FIELDS: [&str; 7] = [
    "id",
    "type",
    "role",
    "model",
    "usage",
    "container",
    "stop_reason",
];

pub(super) struct Responder<'a> {
    gateway: &'a Gateway,
    upstream: &'a Upstream,
    client: &'a Client,
    request: &'a Request,
    tools: &'a Arc<Cached<Toolset>>,
    recipient: &'a Recipient,
    approver: Approver,
    transcript: Transcript,
    supplies: Supplies,
    output: Output<'a>,
    container: Option<Container<'a>>,
    /// Whether the response holds the outcome of something that must not run again.
    has_effects: bool,
}

impl<'a> Responder<'a> {
    pub(super) fn new(
        gateway: &'a Gateway,
        upstream: &'a Upstream,
        client: &'a Client,
        request: &'a Request,
        tools: &'a Arc<Cached<Toolset>>,
        recipient: &'a Recipient,
    ) -> Self {
        Self {
            gateway,
            upstream,
            client,
            request,
            tools,
            recipient,
            approver: (gateway.containers.approvals()).approver(
                gateway.runtime.audit(),
                &client.owner,
                client.is_runner,
            ),
            transcript: request.history.transcript.clone(),
            supplies: Supplies::default(),
            output: Output::new(recipient, &request.parameters.model),
            container: None,
            has_effects: false,
        }
    }

    pub(super) fn has_streamed(&self) -> bool {
        self.output.has_streamed()
    }

    pub(super) async fn run(&mut self) -> Result<Object, ApiError> {
        let (gateway, client, request) = (self.gateway, self.client, self.request);
        let has_effects = self
            .tools
            .server_tools
            .values()
            .any(ServerTool::has_effects);
        let start = retries::start(gateway, client, request, has_effects, self.recipient).await?;
        self.container = start.container;
        let outcome = self.complete(start.draft).await;

        let undelivered = outcome.is_err() || self.recipient.gone.is_cancelled();
        let stored = self.container.as_ref().filter(|found| found.is_stored());
        let lost_race = outcome.as_ref().is_err_and(|error| error.lost_race);
        match (start.attempt.as_ref().filter(|_| undelivered), stored) {
            (Some(_), Some(container)) => {
                let (id, owner) = (container.id(), &client.owner);
                gateway.containers.abandon(id, owner, &request.key).await?;
            }
            (Some(attempt), None) if !lost_race => gateway.attempts.note_failure(attempt),
            _ => {}
        }
        outcome.map(|()| self.output.finish())
    }

    async fn complete(&mut self, earlier: Option<Draft>) -> Result<(), ApiError> {
        let mut answers = Some(&self.request.history.answers).filter(|answers| !answers.is_empty());
        if answers.is_some()
            && let Some(container) = &mut self.container
            && let Some(open_calls) = container.open_calls()
        {
            self.transcript.reopen(open_calls);
        }
        if let Some(draft) = earlier {
            if !self.approver.is_client() && draft.content.iter().any(calls::needs_approval) {
                return Err(ApiError::invalid(
                    "This request was answered with a call that needs approval, and this client may not be given one. Answer that call, or send a new message.",
                ));
            }
            self.gateway.metrics.repeats.inc();
            self.output.draft = draft;
            if self.output.draft.ending.is_some() {
                return Ok(());
            }
            for block in std::mem::take(&mut self.output.draft.content) {
                self.add(block)?;
            }
            (answers, self.has_effects) = (None, true);
        }
        if answers.is_some() && !matches!(self.transcript.open_call(), Some((ServerTool::Code, ..)))
        {
            return Err(ApiError::invalid(
                "messages: these results are for a script, but none is running in the history",
            ));
        }
        Box::pin(self.supply_container()).await?;
        let is_native = self.gateway.runtime.jail().is_some();
        let mut turns = 0;
        let ending = loop {
            let ending = if self.transcript.open_call().is_some() {
                Box::pin(self.run_server_tool(answers.take())).await?
            } else if turns < self.gateway.config.model_turns(is_native) {
                turns += 1;
                Box::pin(self.take_turn()).await?
            } else {
                Some(stop("pause_turn"))
            };
            if let Some(ending) = ending {
                break ending;
            }
        };
        self.end(ending).await
    }

    /// Gives the container the request's uploads and skills, and makes one for them if need be.
    async fn supply_container(&mut self) -> Result<(), ApiError> {
        let (tools, container) = (self.tools, self.container.as_ref());
        let supplies =
            Supplies::resolve(self.gateway, self.client, self.request, tools, container).await?;
        let is_needed = tools.runs_code() && !supplies.is_empty();
        if is_needed || self.container.is_some() {
            let container = self.container().await;
            supplies.give_to(container);
            // Otherwise the next cell places them, which may save a replay.
            let is_due = !container.has_session() || container.lacks_uploads();
            if is_needed && is_due && container.waiting_cell().is_none() {
                let scripts = tools.for_scripts();
                if container
                    .load(scripts.catalog, scripts.digest)
                    .await?
                    .is_some()
                {
                    container.postpone_loss();
                }
                container.place_supplies().await?;
            }
        }
        self.supplies = supplies;
        Ok(())
    }

    /// Runs the first open call. Returns how the response ends, if the call waits for the client.
    async fn run_server_tool(
        &mut self,
        answers: Option<&Answers>,
    ) -> Result<Option<Object>, ApiError> {
        let Some((tool, block, call)) = self.transcript.open_call() else {
            return Ok(None);
        };
        let (gateway, tools) = (self.gateway, self.tools);
        let (block, id) = (block.clone(), call.id.clone());
        self.output.catch_up();
        self.has_effects |= tool.has_effects();
        let result = match tool {
            ServerTool::Search(search) => {
                let catalogs = gateway.containers.catalogs();
                search.run(catalogs, &tools.searchable, &id, &block).await
            }
            ServerTool::Mcp => {
                let earlier = mcp::earlier_calls(self.transcript.model_blocks(), &id, &block);
                let servers = gateway.mcp.as_ref();
                let audit = gateway.runtime.audit().for_owner("", &self.client.owner);
                mcp::run(
                    &gateway.runtime,
                    &self.approver,
                    &audit,
                    &self.client.tracer,
                    servers,
                    &tools.mcp,
                    &id,
                    &block,
                    earlier,
                )
                .await?
            }
            ServerTool::Bash => {
                bash::run(self.container().await, tools.for_scripts(), &id, &block).await?
            }
            ServerTool::Editor => {
                let most_bytes = gateway.runtime.policy().limits.output_kib << 10;
                let container = self.container().await;
                editor::run(container, tools.for_scripts(), &id, &block, most_bytes).await?
            }
            ServerTool::Code => {
                let container = self.container().await;
                match code::run(container, tools.for_scripts(), &id, &block, answers).await? {
                    Outcome::Finished(result) => result,
                    Outcome::Paused(calls) => {
                        let open_calls = self.transcript.open_calls();
                        *self.container().await.open_calls() = Some(open_calls);
                        self.output.draft.content.extend(calls);
                        return Ok(Some(stop("tool_use")));
                    }
                }
            }
        };
        self.add(result)?;
        if tool.has_effects() {
            // Stored before the model is asked, so that a failure there cannot make it run twice.
            self.container().await.renew();
            self.commit().await?;
        }
        Ok(None)
    }

    /// Adds one turn of the model. Returns how the response ends, unless server tools are to run.
    async fn take_turn(&mut self) -> Result<Option<Object>, ApiError> {
        // A correction that the model is shown once, and that the client's history will not have.
        let mut passing: Option<Object> = None;
        let mut reason = String::new();
        for _ in 0..=CORRECTIONS {
            let mut transcript = self.transcript.clone();
            if let Some(correction) = &passing {
                transcript.add_assistant(Block::carrying(correction))?;
            }
            let turn = self.ask_any_model(transcript).await?;
            // Some servers report a plain stop for a turn that made calls.
            let stop_reason = turn.summary.stop_reason.as_deref().unwrap_or("end_turn");
            let is_whole = matches!(stop_reason, "tool_use" | "end_turn");
            let policy = self.gateway.runtime.policy();
            let sorting = calls::sort(&turn, is_whole, self.tools, policy, &self.approver);
            let (mut blocks, refused) = self.recipient.unless_gone(sorting).await?;
            if self
                .transcript
                .model_blocks()
                .chain(&turn.content)
                .any(Block::is_signed)
            {
                calls::mark_searches(&mut blocks);
            }
            let count = blocks.len();
            blocks.into_iter().try_for_each(|block| self.add(block))?;
            // Thinking is bound to all that the model saw, so beside it a correction must stay.
            if let Some(correction) = passing.take()
                && turn.content.iter().any(Block::is_signed)
            {
                self.add(Block::carrying(&correction.with("before", &count)))?;
            }

            let mut ending = stop(stop_reason);
            ending.extend(turn.summary.fields().clone().without(&OUR_FIELDS));
            if self.request.upstream_has_sandbox {
                ending.set_some("container", turn.summary.fields().raw("container"));
            }
            if !is_whole {
                return Ok(Some(ending));
            } else if self.transcript.awaits_client() {
                // Server tools wait for the client's results, as they do on the service.
                return Ok(Some(ending.with("stop_reason", "tool_use")));
            } else if self.transcript.open_call().is_some() {
                return Ok(None);
            } else if refused.is_empty() {
                // Told `tool_use` with no call to answer, a client would ask for ever.
                return Ok(Some(ending.with("stop_reason", "end_turn")));
            }
            calls::main_reason(&refused).clone_into(&mut reason);
            let correction = calls::correction(&refused);
            if self.transcript.model_blocks().any(Block::is_thinking) {
                self.add(Block::carrying(&correction))?;
            } else {
                passing = Some(correction);
            }
        }
        Err(ApiError::bad_upstream(format!(
            "The model kept making tool calls that were malformed or not allowed. It was last told: {reason}"
        )))
    }

    /// A picture that the editor has shown would otherwise end the conversation, if the model
    /// takes none or cannot read that one.
    async fn ask_any_model(&mut self, transcript: Transcript) -> Result<ModelTurn, ApiError> {
        let error = match self.ask_model(transcript.clone()).await {
            Err(error) if error.status() == 400 || error.message.contains("image") => error,
            outcome => return outcome,
        };
        self.ask_model(transcript.without_pictures().ok_or(error)?)
            .await
    }

    async fn ask_model(&mut self, transcript: Transcript) -> Result<ModelTurn, ApiError> {
        let prompts = Prompts::new(&self.gateway.config, self.request, self.tools);
        let prompt = prompts.build(transcript).await?;
        let prompt = self.supplies.describe(prompt, self.tools);
        let prompt = attachments::inline(self.gateway, &self.client.owner, prompt).await?;
        let is_streamed = self.recipient.events.is_some();
        let progress = is_streamed.then_some(&mut self.output as &mut dyn Progress);
        let started = Instant::now();
        // Only the model is given up when the client leaves. A script runs on, and is stored.
        let turn = self.upstream.complete(prompt, self.client, progress);
        let turn = self.recipient.unless_gone(turn).await.flatten();

        let metrics = &self.gateway.metrics;
        let status = turn.as_ref().map_or_else(ApiError::status, |_| 200);
        let status = [("status", status.to_string())];
        metrics.model_turns.get_or_create(&status).inc();
        metrics
            .model_seconds
            .observe(started.elapsed().as_secs_f64());
        let turn = turn?;
        for kind in [
            "input",
            "output",
            "cache_read_input",
            "cache_creation_input",
        ] {
            let tokens = turn.summary.usage[format!("{kind}_tokens")].as_u64();
            let counter = metrics.tokens.get_or_create(&[("kind", kind.to_owned())]);
            counter.inc_by(tokens.unwrap_or(0));
        }
        self.output.count(&turn.summary);
        Ok(turn)
    }

    fn add(&mut self, block: Block) -> Result<(), ApiError> {
        let added = self.transcript.add_assistant(block.clone());
        self.output.draft.content.push(block);
        added.map_err(Invalid::blame_upstream)
    }

    async fn end(&mut self, mut ending: Object) -> Result<(), ApiError> {
        if let Some(container) = &mut self.container {
            container.renew();
            let mut described =
                object! {"id": container.id(), "expires_at": container.expires_at()};
            described.set_some(
                "skills",
                Some(container.skills()).filter(|it| !it.is_empty()),
            );
            described.extend(self.request.container.others.clone());
            ending.set_some("container", container.has_session().then_some(described));
        }
        self.output.draft.ending = Some(ending);
        self.commit().await
    }

    async fn container(&mut self) -> &mut Container<'a> {
        let mut container = match self.container.take() {
            Some(container) => container,
            None => {
                let (owner, key) = (&self.client.owner, &self.request.key);
                let created = self.gateway.containers.create(code::CONTAINER, owner, key);
                created.await.findable_by_request()
            }
        };
        container.set_approver(&self.approver);
        container.set_tracer(&self.client.tracer, ids::programmatic);
        self.container.insert(container)
    }

    /// A response that only the model had a part in is not stored: asking again asks the model again.
    async fn commit(&mut self) -> Result<(), ApiError> {
        let draft = self.has_effects.then_some(&self.output.draft);
        match &mut self.container {
            Some(container) => container.commit(draft).await,
            None => Ok(()),
        }
    }
}

fn stop(reason: &str) -> Object {
    object! {"stop_reason": reason, "stop_sequence": ()}
}
