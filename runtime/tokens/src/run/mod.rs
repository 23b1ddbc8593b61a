//! Plays tasks through the gateway's loop.

mod break_even;
mod client;
mod meter;
mod referee;
mod result;
mod scripted;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use indexmap::IndexMap;
use toolcell::Runtime;
use toolcell_gateway::embedded::{Conversations, Model};

pub use self::break_even::BreakEven;
pub(crate) use self::break_even::Sweep;
use self::meter::Meter;
use self::referee::Referee;
pub use self::result::TaskResult;
use self::result::Trial;
pub(crate) use self::result::{ModeResult, wilson_interval};
use self::scripted::Scripted;
use crate::mode::Variant;
use crate::{Assumptions, Error, Mode, Task};

/// A real model to play the tasks.
pub struct Live {
    model: Arc<dyn Model>,
    name: String,
    max_tokens: u64,
    trials: usize,
    has_answered: AtomicBool,
}

/// Runs tasks, by default with the scripted model.
pub struct Bench {
    runtime: Runtime,
    assumptions: Assumptions,
    seed: u64,
    live: Option<Live>,
    guesses_wrong: bool,
}

impl Live {
    /// `name` and `max_tokens` go into each request. Every mode of every task is tried `trials` times.
    pub fn new(model: Arc<dyn Model>, name: &str, max_tokens: u64, trials: usize) -> Self {
        Self {
            model,
            name: name.into(),
            max_tokens,
            trials,
            has_answered: false.into(),
        }
    }
}

impl Bench {
    /// `seed` decides the tasks' data.
    pub fn new(runtime: Runtime, assumptions: Assumptions, seed: u64, live: Option<Live>) -> Self {
        Self {
            runtime,
            assumptions,
            seed,
            live,
            guesses_wrong: false,
        }
    }

    /// Also runs the modes with code without output schemas. The scripted model then first reads a
    /// result wrongly, and a real one guesses for itself.
    pub fn with_wrong_guess(mut self, guesses_wrong: bool) -> Self {
        self.guesses_wrong = guesses_wrong;
        self
    }

    /// Runs `task` in each of `modes`, after the baseline. `progress` hears of each conversation.
    pub async fn run(
        &self,
        task: &Task,
        modes: &[Mode],
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<TaskResult, Error> {
        self.run_sized(task, None, modes, progress).await
    }

    /// A task's own code is written for the built-in Python, whatever runs the model's scripts.
    fn task_runtime(&self) -> Result<Runtime, Error> {
        Ok(match self.runtime.jail() {
            Some(_) => Runtime::new()?,
            None => self.runtime.clone(),
        })
    }

    async fn run_sized(
        &self,
        task: &Task,
        size: Option<u64>,
        modes: &[Mode],
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<TaskResult, Error> {
        let mut referee = Referee::new(&self.task_runtime()?, task, self.seed, size).await?;
        let tools = referee.catalog.tools();
        let has_examples = tools.iter().any(|tool| !tool.input_examples().is_empty());
        let mut result = TaskResult {
            name: task.name().into(),
            summary: referee.brief.summary.clone(),
            tools: tools.len(),
            modes: IndexMap::new(),
            without_examples: IndexMap::new(),
            wrong_guess: IndexMap::new(),
        };
        let modes = || {
            let all = Mode::ALL.into_iter();
            all.filter(|mode| *mode == Mode::Direct || modes.contains(mode))
        };
        let ideal = modes().map(|mode| (Variant::Ideal, mode));
        let without_examples = modes()
            .filter(|_| has_examples)
            .map(|mode| (Variant::WithoutExamples, mode));
        let wrong_guess = modes()
            .filter(|mode| self.guesses_wrong && size.is_none() && mode.runs_code())
            .map(|mode| (Variant::WrongGuess, mode));
        let runs: Vec<_> = ideal.chain(without_examples).chain(wrong_guess).collect();
        for (variant, mode) in runs {
            let (mut trials, mut errors) = (Vec::new(), Vec::new());
            for number in 1..=self.live.as_ref().map_or(1, |live| live.trials) {
                let trial = self.live.as_ref().map(|_| format!(", trial {number}"));
                let (suffix, trial) = (variant.suffix(), trial.unwrap_or_default());
                progress(&format!("{mode}{suffix}{trial}"));
                if referee.is_spent {
                    referee = Referee::new(&self.task_runtime()?, task, self.seed, size).await?;
                }
                match self.trial(&mut referee, mode, variant).await {
                    // One outage must not throw away the trials that have been paid for.
                    Err(Error::Upstream(error)) if self.upstream_has_answered() => {
                        errors.push(error)
                    }
                    trial => trials.push(trial?),
                }
            }
            let baseline = match variant {
                Variant::WithoutExamples => result.without_examples.get(&Mode::Direct),
                Variant::Ideal | Variant::WrongGuess => result.modes.get(&Mode::Direct),
            };
            let measured =
                ModeResult::new(&trials, self.live.is_some().then_some(errors), baseline);
            let results = match variant {
                Variant::Ideal => &mut result.modes,
                Variant::WithoutExamples => &mut result.without_examples,
                Variant::WrongGuess => &mut result.wrong_guess,
            };
            results.insert(mode, measured);
        }
        Ok(result)
    }

    fn upstream_has_answered(&self) -> bool {
        self.live
            .as_ref()
            .is_some_and(|live| live.has_answered.load(Relaxed))
    }

    async fn trial(
        &self,
        referee: &mut Referee<'_>,
        mode: Mode,
        variant: Variant,
    ) -> Result<Trial, Error> {
        let (model, name, max_tokens) = match &self.live {
            Some(live) => (live.model.clone(), &*live.name, live.max_tokens),
            None => {
                let mind = self.runtime.session(&referee.catalog);
                let mut cells = referee.task.cells(mode)?;
                if variant == Variant::WrongGuess {
                    referee.add_wrong_guess(&mut cells).await?;
                }
                let model = Scripted::new(mode, &referee.brief.searches, cells, mind);
                (
                    Arc::new(model) as Arc<dyn Model>,
                    "scripted",
                    self.assumptions.context_window,
                )
            }
        };
        let meter = Arc::new(Meter::new(
            model,
            self.live.is_some(),
            self.assumptions.context_window,
        ));
        let gateway = Conversations::new(self.runtime.clone(), meter.clone()).await?;
        let tools = mode.request_tools(referee.catalog.tools(), variant);
        let request = client::Request::new(name, max_tokens, tools, &referee.brief.prompt);
        let started = Instant::now();
        let outcome = client::converse(
            &gateway,
            request,
            referee,
            self.live.is_none() && mode.searches(),
        )
        .await?;
        let mut record = meter.record();
        if let Some(live) = &self.live {
            live.has_answered
                .fetch_or(!record.turns.is_empty(), Relaxed);
        }
        if let Some(error) = record.upstream_error.take() {
            return Err(Error::Upstream(error));
        }
        let usage = self.assumptions.usage(&record.turns, outcome.tool_rounds);
        Ok(Trial {
            usage,
            outcome,
            seconds: started.elapsed().as_secs_f64(),
        })
    }
}
