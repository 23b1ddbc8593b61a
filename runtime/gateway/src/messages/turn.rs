//! The loop behind one request: ask the model, run its server tools, and ask again.

use std::time::{Duration, Instant};

use super::attempts::Attempt;
use super::cell::{self, Outcome};
use super::output::{Draft, Listener, Output};
use super::toolset::Toolset;
use super::transcript::{ServerTool, Transcript};
use super::{Request, mcp, prompt, search};
use crate::client::Client;
use crate::containers::Container;
use crate::gateway::Gateway;
use crate::json::{Object, object};
use crate::upstream::{ModelTurn, Progress, Upstream};
use crate::{ApiError, ids};

/// How often in a row the model is told to mend a call before the request fails.
const CORRECTIONS: u32 = 2;
/// How long an equal request is taken for the retry of one that had no container.
const RETRY_WINDOW: Duration = Duration::from_secs(30 * 60);
/// Sub-tools of the hosted service, which a model may call from habit.
const SUB_TOOLS: [&str; 2] = ["bash_code_execution", "text_editor_code_execution"];

pub(super) struct Turn<'a> {
    gateway: &'a Gateway,
    upstream: &'a Upstream,
    client: &'a Client,
    request: &'a Request,
    tools: &'a Toolset,
    listener: &'a Listener,
    /// The key under which the response is remembered.
    key: String,
    transcript: Transcript,
    output: Output<'a>,
    container: Option<Container<'a>>,
    /// Whether a retry of this request would find the container by what it says.
    container_is_known: bool,
    /// Whether the response holds the outcome of something that must not run again.
    has_effects: bool,
    /// Held by a request that came without a container.
    attempt: Option<Attempt>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        gateway: &'a Gateway,
        upstream: &'a Upstream,
        client: &'a Client,
        request: &'a Request,
        tools: &'a Toolset,
        listener: &'a Listener,
    ) -> Self {
        Self {
            gateway,
            upstream,
            client,
            request,
            tools,
            listener,
            key: request.key(),
            transcript: request.history.transcript.clone(),
            output: Output::new(listener, &request.fields.text("model")),
            container: None,
            container_is_known: false,
            has_effects: false,
            attempt: None,
        }
    }

    pub(super) fn has_streamed(&self) -> bool {
        self.output.has_streamed()
    }

    pub(super) async fn run(&mut self) -> Result<Object, ApiError> {
        self.open_container().await?;
        let outcome = self.complete().await;
        let undelivered = outcome.is_err() || self.listener.gone.is_cancelled();
        let stored = self
            .container
            .as_ref()
            .filter(|container| container.is_stored());
        let lost_race = outcome.as_ref().is_err_and(|error| error.lost_race);
        match (self.attempt.as_ref().filter(|_| undelivered), stored) {
            (Some(_), Some(container)) => {
                self.gateway
                    .containers
                    .abandon(container.id(), &self.client.owner, &self.key)
                    .await?;
            }
            (Some(attempt), None) if !lost_race => self.gateway.attempts.note_fruitless(attempt),
            _ => {}
        }
        outcome.map(|()| self.output.finish())
    }

    async fn open_container(&mut self) -> Result<(), ApiError> {
        let (containers, owner, history) = (
            &self.gateway.containers,
            &self.client.owner,
            &self.request.history,
        );
        let mut id = self.request.container.clone();
        for cell in history.recent_cells().iter().rev() {
            if id.is_some() {
                break;
            }
            id = containers.find_by_cell(owner, cell).await?;
        }
        self.container_is_known = id.is_some();
        let can_have_effects = self
            .tools
            .server_tools
            .values()
            .any(|tool| matches!(tool, ServerTool::Code | ServerTool::Mcp));
        if id.is_none() && can_have_effects {
            let is_retry = self.client.is_retry == Some(true);
            let begin = self.gateway.attempts.begin(owner, &self.key, is_retry);
            let attempt = self.listener.gone.run_until_cancelled(begin).await;
            let attempt = self.attempt.insert(attempt.ok_or_else(client_left)?);
            id = containers
                .find_by_request(owner, &self.key, attempt.continues)
                .await?;
        }
        if let Some(id) = id.filter(|id| id.starts_with(cell::CONTAINER)) {
            let container = containers.open(&id, owner, &self.key).await?;
            // If another request has used it, its response did arrive, and this is another conversation.
            self.container = container.filter(|container| {
                self.container_is_known
                    || (container.age() < RETRY_WINDOW && container.was_last_used_by_request())
            });
        }
        match &self.container {
            None if self.request.container.is_some() => Err(ApiError::new(
                404,
                "The container was not found: it has expired, or it belongs to another API key. Leave `container` out to get a new one.",
            )),
            None if !history.answers.is_empty() => Err(ApiError::invalid(
                "container_id is required when there are pending tool uses generated by code execution with tools. No container of this API key is waiting for them; it may have expired.",
            )),
            _ => Ok(()),
        }
    }

    /// What became of this request the last time, unless it is being asked anew on purpose.
    async fn earlier_attempt(&mut self) -> Result<Option<Draft>, ApiError> {
        let Some(container) = &mut self.container else {
            return Ok(None);
        };
        let Some(draft) = container.remembered::<Draft>()? else {
            return Ok(None);
        };
        // Results are given once, but a user may say the same words twice and mean it.
        let may_be_meant = self.container_is_known
            && self.transcript.ends_with_user()
            && self.client.is_retry == Some(false);
        let last_id = draft
            .content
            .last()
            .map(|block| block.text("id"))
            .unwrap_or_default();
        let is_waiting = container
            .issued()
            .any(|id| ids::programmatic(id) == last_id);
        if may_be_meant && draft.ending.is_some() && !is_waiting {
            // Forgotten now, so that a retry of this request is not answered with the last one's response.
            container.commit(None::<&Draft>).await?;
            return Ok(None);
        }
        self.gateway.metrics.repeats.inc();
        Ok(Some(draft))
    }

    async fn complete(&mut self) -> Result<(), ApiError> {
        let remembered = self.earlier_attempt().await?;
        let mut answers = Some(&self.request.history.answers).filter(|answers| !answers.is_empty());
        if let Some(draft) = remembered {
            self.output.draft = draft;
            if self.output.draft.ending.is_some() {
                return Ok(());
            }
            self.output
                .draft
                .content
                .iter()
                .for_each(|block| self.transcript.add_assistant(block.clone()));
            (answers, self.has_effects) = (None, true);
        }
        if answers.is_some() && !matches!(self.transcript.open_call(), Some((ServerTool::Code, _)))
        {
            return Err(ApiError::invalid(
                "messages: these results are for a script, but none is running in the history",
            ));
        }
        let mut model_turns = 0;
        let ending = loop {
            let Some((tool, call)) = self.transcript.open_call() else {
                if model_turns >= self.gateway.config.max_model_turns {
                    break stop("pause_turn");
                }
                model_turns += 1;
                match self.take_model_turn().await? {
                    Some(ending) => break ending,
                    None => continue,
                }
            };
            let call = call.clone();
            self.output.catch_up();
            let result = match tool {
                ServerTool::Bm25 | ServerTool::Regex => {
                    let result = search::run(tool, &call, &self.tools.searchable).await;
                    self.add(result);
                    continue;
                }
                ServerTool::Mcp => {
                    mcp::run(self.gateway, self.tools, &self.transcript, &call).await
                }
                ServerTool::Code => {
                    let tools = self.tools;
                    self.has_effects = true;
                    match cell::run(self.container().await, tools, &call, answers.take()).await? {
                        Outcome::Finished(result) => result,
                        Outcome::Paused(calls) => {
                            self.output.draft.content.extend(calls);
                            break stop("tool_use");
                        }
                    }
                }
            };
            self.add(result);
            // Stored before the model is asked, so that a failure there cannot make it run twice.
            self.has_effects = true;
            self.container().await.renew();
            self.commit().await?;
        };
        self.end(ending).await
    }

    /// Adds one turn of the model. Returns how the response ends, unless server tools are to run.
    async fn take_model_turn(&mut self) -> Result<Option<Object>, ApiError> {
        let mut corrected: Option<Transcript> = None;
        for _ in 0..=CORRECTIONS {
            let ModelTurn {
                message,
                content,
                reported,
            } = self.ask_model(corrected.as_ref()).await?;
            // Some servers report a plain stop for a turn that made calls.
            let stop_reason = message
                .get::<String>("stop_reason")
                .unwrap_or_else(|| "end_turn".into());
            let is_whole = matches!(stop_reason.as_str(), "tool_use" | "end_turn");
            let shapes: Vec<_> = content
                .iter()
                .enumerate()
                .map(|(position, block)| {
                    (position >= reported && block.kind() == "tool_use")
                        .then(|| self.client_shape(block, is_whole))
                })
                .collect();
            // The client's history has no place for a faulty call, so the model makes all of them again.
            let is_faulty = is_whole && shapes.iter().flatten().any(Result::is_err);
            let mut faults = Vec::new();
            for (block, shape) in content.into_iter().zip(shapes) {
                match shape {
                    None => self.add(block),
                    Some(Ok(call)) if !is_faulty => self.add(call),
                    Some(Ok(_)) => faults.push((block, "Not run, because another call in this turn was refused. Call the tool again.".into())),
                    Some(Err(fault)) => faults.push((block, fault)),
                }
            }
            let mut ending = stop(&stop_reason);
            ending.extend(message.without(&[
                "id",
                "type",
                "role",
                "model",
                "usage",
                "container",
                "stop_reason",
            ]));
            if !is_whole {
                return Ok(Some(ending));
            } else if self.transcript.awaits_client() {
                // Server tools wait for the client's results, as they do on the service.
                return Ok(Some(ending.with("stop_reason", "tool_use")));
            } else if self.transcript.open_call().is_some() {
                return Ok(None);
            } else if faults.is_empty() {
                return Ok(Some(ending));
            }
            corrected = Some(self.with_corrections(faults));
        }
        Err(ApiError::bad_upstream(
            "The model kept making tool calls that were malformed or not allowed.",
        ))
    }

    /// A model's call as the client is to see it, or what the model is told if it cannot be.
    fn client_shape(&self, call: &Object, turn_is_whole: bool) -> Result<Object, String> {
        let (name, input) = (call.text("name"), call.get::<Object>("input"));
        let malformed = "The arguments were not a valid JSON object. Call the tool again.";
        let direct = object! {"type": "direct"};
        match self.tools.server_tools.get(&*name) {
            Some(ServerTool::Mcp) => {
                let tool = &self.tools.mcp[&*name];
                let (id, input) = (ids::random("mcptoolu_"), input.ok_or(malformed)?);
                Ok(
                    object! {"type": "mcp_tool_use", "id": id, "name": tool.name, "server_name": tool.server, "input": input},
                )
            }
            // With no input it gets an `invalid_tool_input` result, which the model can act on.
            Some(_) => {
                let input = input
                    .or(turn_is_whole.then(Object::default))
                    .ok_or(malformed)?;
                Ok(
                    object! {"type": "server_tool_use", "id": ids::random("srvtoolu_"), "name": name, "input": input, "caller": direct},
                )
            }
            None if SUB_TOOLS.contains(&&*name) && !self.tools.names.contains(&*name) => Err(format!(
                "There is no `{name}` here. Use Python in code_execution, if you have that tool."
            )),
            None if !self.tools.permits_direct_call(&name, self.gateway.runtime.policy()) => Err(
                "The policy does not let this tool be called directly. Call it from code_execution if it is listed there.".into(),
            ),
            None => Ok(call
                .clone()
                .with("input", &input.ok_or(malformed)?)
                .with("caller", &direct)),
        }
    }

    /// The transcript plus calls that the client never sees, each answered by its fault.
    fn with_corrections(&self, faults: Vec<(Object, String)>) -> Transcript {
        let mut transcript = self.transcript.clone();
        for (call, _) in &faults {
            transcript.add_assistant(call.clone().with("input", &call.object("input")));
        }
        for (call, fault) in &faults {
            transcript.add_user(prompt::tool_result(&call.text("id"), fault, true));
        }
        transcript
    }

    async fn ask_model(&mut self, corrected: Option<&Transcript>) -> Result<ModelTurn, ApiError> {
        let prompt = prompt::build(
            &self.gateway.config,
            self.request,
            self.tools,
            corrected.unwrap_or(&self.transcript),
        );
        let progress = self
            .listener
            .events
            .is_some()
            .then_some(&mut self.output as &mut dyn Progress);
        let started = Instant::now();
        // Only the model is given up when the client leaves. A script runs on, and is stored.
        let turn = self
            .listener
            .gone
            .run_until_cancelled(self.upstream.complete(prompt, self.client, progress))
            .await;
        let turn = turn.unwrap_or_else(|| Err(client_left()));

        let metrics = &self.gateway.metrics;
        let status = turn.as_ref().map_or_else(ApiError::status, |_| 200);
        metrics
            .model_turns
            .get_or_create(&[("status", status.to_string())])
            .inc();
        metrics
            .model_seconds
            .observe(started.elapsed().as_secs_f64());
        let turn = turn?;
        let usage = turn.message.object("usage");
        for kind in [
            "input",
            "output",
            "cache_read_input",
            "cache_creation_input",
        ] {
            let tokens = usage.get(&format!("{kind}_tokens")).unwrap_or(0);
            metrics
                .tokens
                .get_or_create(&[("kind", kind.to_owned())])
                .inc_by(tokens);
        }
        self.output.count(&turn.message);
        Ok(turn)
    }

    fn add(&mut self, block: Object) {
        self.transcript.add_assistant(block.clone());
        self.output.draft.content.push(block);
    }

    async fn end(&mut self, mut ending: Object) -> Result<(), ApiError> {
        if let Some(container) = &mut self.container {
            container.renew();
            let described = object! {"id": container.id(), "expires_at": container.expires_at()};
            ending.set_some("container", container.has_session().then_some(described));
        }
        self.output.draft.ending = Some(ending);
        self.commit().await
    }

    async fn container(&mut self) -> &mut Container<'a> {
        let container = match self.container.take() {
            Some(container) => container,
            None => {
                let containers = &self.gateway.containers;
                let created = containers.create(cell::CONTAINER, &self.client.owner, &self.key);
                created.await.findable_by_request()
            }
        };
        self.container.insert(container)
    }

    /// A response that only the model had a part in is not remembered: asking again asks the model again.
    async fn commit(&mut self) -> Result<(), ApiError> {
        match &mut self.container {
            Some(container) => {
                container
                    .commit(self.has_effects.then_some(&self.output.draft))
                    .await
            }
            None => Ok(()),
        }
    }
}

fn client_left() -> ApiError {
    ApiError::new(499, "The client closed the connection.")
}

fn stop(reason: &str) -> Object {
    object! {"stop_reason": reason, "stop_sequence": ()}
}
