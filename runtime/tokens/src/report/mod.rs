//! Presents results. Terminal and page render the same list of blocks, so neither can omit a loss.

mod blocks;
mod chart;
mod figures;
mod html;
mod tasks;
mod text;
mod workloads;

use serde::Serialize;

use self::blocks::Block;
use crate::cost::SHORTEST_CACHED;
use crate::{Assumptions, BreakEven, Definitions, TaskResult, Transcripts};

/// Everything that one run measured. It serialises as the output of `--json`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The real model that played the tasks, if one did.
    pub model: Option<String>,
    tokenizer: &'static str,
    seed: u64,
    assumptions: Assumptions,
    /// The tasks, in the order in which they ran.
    pub tasks: Vec<TaskResult>,
    /// Where code and search start to pay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub break_even: Option<BreakEven>,
    /// The user's catalogs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<Definitions>,
    /// The user's conversations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcripts: Option<Transcripts>,
    /// What the figures leave out, such as the tools of an MCP server that was down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Report {
    /// An empty report of a run with these settings.
    pub fn new(assumptions: Assumptions, seed: u64) -> Self {
        let (tasks, definitions) = (Vec::new(), Vec::new());
        Self {
            model: None,
            tokenizer: "o200k_base",
            seed,
            assumptions,
            tasks,
            break_even: None,
            definitions,
            transcripts: None,
            warnings: Vec::new(),
        }
    }

    /// Whether every mode of every task gave the right answer every time.
    pub fn is_correct(&self) -> bool {
        let variants = self.tasks.iter().flat_map(TaskResult::variants);
        let mut results = variants.flat_map(|(_, results)| results.values());
        results.all(|result| result.correct)
    }

    /// Tables for a terminal.
    pub fn text(&self) -> String {
        text::render(&self.blocks())
    }

    /// One page with charts, which loads nothing and runs nothing.
    pub fn html(&self) -> String {
        html::render(&self.blocks())
    }

    /// The chart of each task's tokens against the baseline.
    pub fn svg(&self) -> String {
        chart::savings(&self.tasks, self.model.as_deref())
    }

    fn blocks(&self) -> Vec<Block> {
        let warnings = self.warnings.iter();
        let verdicts = tasks::verdicts(&self.tasks, self.model.is_some())
            .into_iter()
            .chain(self.definitions.iter().map(workloads::definitions_verdict))
            .chain(self.transcripts.iter().map(workloads::transcripts_verdict))
            .chain(warnings.map(|warning| format!("INCOMPLETE: {warning}")));
        let mut blocks = vec![
            Block::Heading("Verdict".into()),
            Block::List(verdicts.collect()),
        ];
        if !self.tasks.is_empty() {
            blocks.extend(tasks::blocks(&self.tasks, self.model.as_deref()));
        }
        blocks.extend(self.break_even.iter().flat_map(tasks::break_even));
        blocks.extend(self.definitions.iter().flat_map(workloads::definitions));
        blocks.extend(self.transcripts.iter().flat_map(workloads::transcripts));
        blocks.extend([
            Block::Heading("How this was measured".into()),
            Block::List(self.method()),
        ]);
        blocks
    }

    fn method(&self) -> Vec<String> {
        let Assumptions {
            input_price,
            output_price,
            cache_read,
            cache_write,
            ..
        } = self.assumptions;
        let Assumptions {
            input_speed,
            output_speed,
            turn_seconds,
            tool_seconds,
            ..
        } = self.assumptions;
        let counted = "counted with OpenAI's o200k tokenizer, which is not Claude's. Message framing and a provider's hidden prompts are left out.";
        let mut notes = match &self.model {
            Some(model) => vec![
                format!(
                    "The tasks were played by {model}. Their tokens are the usage that it reported, as means over the trials; intervals are 95% Wilson intervals."
                ),
                format!("Any other tokens are {counted}"),
            ],
            None => vec![format!("Tokens are {counted}")],
        };
        if !self.tasks.is_empty() && self.model.is_none() {
            notes.push(format!(
                "No real model took part. The scripts and search queries were written beforehand and need no second try; \
                 the scripts, searches and tools really ran, on data from seed {}. A right answer shows that the mode \
                 carried the data, not that a model would find it.",
                self.seed
            ));
            notes.extend(self.tasks[0].wrong_guess.is_empty().then(|| {
                "Most real tools have no output schema, so a model guesses at their results. --wrong-guess shows what that costs.".into()
            }));
        }
        notes.push(format!(
            "Cost is at ${input_price} for a million input tokens and ${output_price} for output. \"Cached\" has ideal prompt caching \
             (reads x{cache_read}, writes x{cache_write}, from {SHORTEST_CACHED} tokens); \"warm\" also finds the definitions cached by an earlier conversation."
        ));
        if !self.tasks.is_empty() {
            notes.push(format!(
                "Seconds are modelled: {turn_seconds} s a turn, {input_speed} uncached input and {output_speed} output tokens a second, \
                 and {tool_seconds} s a round of tool calls."
            ));
        }
        notes
    }
}
