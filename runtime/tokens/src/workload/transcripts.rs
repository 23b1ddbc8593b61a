//! Where the tokens of recorded conversations went, and the most that code or search could save.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell::Catalog;

use super::definitions::{code_overhead, direct_tokens};
use crate::cost::{self, Turn, Usage};
use crate::messages::{Kind, Part, Reader, parse};
use crate::{Assumptions, Error};

/// An analysis of recorded conversations.
#[derive(Debug, Default, Serialize)]
pub struct Transcripts {
    pub(crate) source: String,
    pub(crate) conversations: usize,
    pub(crate) tool_calls: u64,
    /// Images, files and other blocks without text.
    pub(crate) uncounted_blocks: u64,
    #[serde(flatten)]
    pub(crate) usage: Usage,
    /// Input and output over all turns: a part counts each time that it is sent.
    pub(crate) tokens_by_kind: TokensByKind,
    /// The same for the results of each tool, largest first.
    pub(crate) results_by_tool: IndexMap<String, ToolTokens>,
    /// Called, but missing from the definitions that were counted.
    pub(crate) undefined_tools: BTreeSet<String>,
    pub(crate) upper_bound: Bounds,
    /// What the description of the code tool adds to every turn, which no bound includes.
    pub(crate) code_prompt_tokens: u64,
    /// Those in which the bound for code is larger than the cost of that description.
    pub(crate) conversations_where_code_could_pay: usize,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct TokensByKind {
    pub(crate) definitions: u64,
    pub(crate) system: u64,
    pub(crate) user: u64,
    pub(crate) assistant: u64,
    pub(crate) tool_calls: u64,
    pub(crate) tool_results: u64,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct ToolTokens {
    pub(crate) results: u64,
    pub(crate) tokens: u64,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Bounds {
    /// As if one free script, which prints nothing, made all the calls between two user messages.
    pub(crate) code: Bound,
    /// As if only the tools that a conversation called were defined, and finding them were free.
    pub(crate) search: Option<Bound>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Bound {
    #[serde(flatten)]
    pub(crate) usage: Usage,
    pub(crate) saving: f64,
}

/// A conversation, or a line of a log that holds one message.
#[derive(Default, Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    messages: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    traj: Option<Vec<&'a RawValue>>,
    #[serde(borrow, alias = "instructions")]
    system: Option<&'a RawValue>,
    #[serde(borrow)]
    tools: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

struct Conversation {
    definitions: Vec<(String, u64)>,
    parts: Vec<Part>,
}

impl Transcripts {
    /// Reads JSON or JSON Lines. `tools` stands in where a conversation records no definitions.
    pub fn analyse(
        source: &str,
        text: &str,
        tools: &[Catalog],
        assumptions: &Assumptions,
    ) -> Result<Self, Error> {
        let given = tools
            .iter()
            .flat_map(Catalog::tools)
            .map(|tool| (tool.name().to_owned(), direct_tokens(tool)));
        let given: Vec<_> = given.collect();
        let mut report = Self {
            source: source.into(),
            code_prompt_tokens: code_overhead(),
            ..Self::default()
        };
        let (mut recorded, mut with_code, mut with_search) = (Vec::new(), Vec::new(), Vec::new());
        for (index, record) in records(text)
            .map_err(Error::Transcript)?
            .into_iter()
            .enumerate()
        {
            let conversation = report.read(record, &given);
            let Conversation { definitions, parts } = conversation.map_err(|fault| {
                Error::Transcript(format!("conversation {}: {fault}", index + 1))
            })?;
            let called: HashSet<_> = parts.iter().filter_map(|part| part.tool.as_ref()).collect();
            let is_undefined = |name: &&&String| {
                !definitions.is_empty() && definitions.iter().all(|(defined, _)| defined != **name)
            };
            report.undefined_tools.extend(
                called
                    .iter()
                    .filter(is_undefined)
                    .map(|name| name.to_string()),
            );
            let needed = definitions
                .iter()
                .filter(|(name, _)| called.contains(name))
                .map(|(_, tokens)| tokens)
                .sum();
            let all = definitions.iter().map(|(_, tokens)| tokens).sum();
            let [actual, code, search] = [
                (all, &parts),
                (all, &with_free_scripts(&parts)),
                (needed, &parts),
            ]
            .map(|(definitions, parts)| assumptions.usage(&turns(definitions, parts), 0));
            report.attribute(all, &parts, actual.turns as u64);
            let prompts = code.turns * report.code_prompt_tokens as f64;
            report.conversations_where_code_could_pay +=
                usize::from(code.tokens() + prompts < actual.tokens());
            recorded.push(actual);
            with_code.push(code);
            with_search.push(search);
        }
        report.conversations = recorded.len();
        report.usage = Usage::merged(&recorded, |sum| sum);
        if report.usage.turns == 0.0 {
            return Err(Error::Transcript(
                "it holds no conversation in which a model replies".into(),
            ));
        }
        let bound = |usages: &[Usage]| {
            let usage = Usage::merged(usages, |sum| sum);
            Bound {
                usage,
                saving: cost::saving(report.usage.tokens(), usage.tokens()),
            }
        };
        let search = (report.tokens_by_kind.definitions > 0).then(|| bound(&with_search));
        report.upper_bound = Bounds {
            code: bound(&with_code),
            search,
        };
        report
            .results_by_tool
            .sort_by(|_, a, _, b| b.tokens.cmp(&a.tokens));
        Ok(report)
    }

    fn read(
        &mut self,
        record: Record<'_>,
        given: &[(String, u64)],
    ) -> Result<Conversation, String> {
        let mut reader = Reader::default();
        reader
            .content(Kind::System, record.system)
            .map_err(|fault| format!("system: {fault}"))?;
        for (index, message) in record
            .messages
            .or(record.traj)
            .into_iter()
            .flatten()
            .enumerate()
        {
            reader
                .message(message)
                .map_err(|fault| format!("message {}: {fault}", index + 1))?;
        }
        self.uncounted_blocks += reader.uncounted;
        let mut definitions = given.to_vec();
        if let Some(tools) = record.tools.filter(|tools| !tools.is_empty()) {
            let catalog = Catalog::from_json(&toolcell_json::to_text(&tools))
                .map_err(|fault| format!("tools: {fault}"))?;
            let called: HashSet<_> = reader
                .parts
                .iter()
                .filter_map(|part| part.tool.as_deref())
                .collect();
            let was_loaded =
                |tool: &&toolcell::Tool| !tool.defer_loading() || called.contains(tool.name());
            definitions = catalog
                .tools()
                .iter()
                .filter(was_loaded)
                .map(|tool| (tool.name().into(), direct_tokens(tool)))
                .collect();
        }
        Ok(Conversation {
            definitions,
            parts: reader.parts,
        })
    }

    fn attribute(&mut self, definitions: u64, parts: &[Part], turns: u64) {
        let by_kind = &mut self.tokens_by_kind;
        by_kind.definitions += definitions * turns;
        let mut turns_left = turns;
        for run in runs(parts) {
            for part in run {
                // Output is written in its own turn and read in each later one.
                let tokens = part.tokens * turns_left;
                *match part.kind {
                    Kind::System => &mut by_kind.system,
                    Kind::User => &mut by_kind.user,
                    Kind::Assistant => &mut by_kind.assistant,
                    Kind::Call => &mut by_kind.tool_calls,
                    Kind::Result => &mut by_kind.tool_results,
                } += tokens;
                self.tool_calls += u64::from(part.kind == Kind::Call);
                if part.kind == Kind::Result {
                    let tool = self
                        .results_by_tool
                        .entry(part.tool.clone().unwrap_or_else(|| "(unnamed)".into()))
                        .or_default();
                    tool.results += 1;
                    tool.tokens += tokens;
                }
            }
            turns_left -= u64::from(run[0].kind.is_output());
        }
    }
}

/// Finds the conversations, however they are wrapped. Loose messages make up one conversation.
fn records(text: &str) -> Result<Vec<Record<'_>>, String> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let values: Vec<_> = values
        .collect::<Result<_, _>>()
        .map_err(|error| format!("it is not JSON or JSON Lines: {error}"))?;
    let mut found = Vec::new();
    collect(values, 0, &mut found)
        .map_err(|fault| format!("conversation {}: {fault}", found.len() + 1))?;
    Ok(found)
}

fn collect<'a>(
    values: Vec<&'a RawValue>,
    depth: usize,
    found: &mut Vec<Record<'a>>,
) -> Result<(), String> {
    let (mut loose, mut logged) = (Vec::new(), Vec::new());
    for value in values {
        match value.get().as_bytes()[0] {
            b'[' if depth < 2 => collect(parse(value)?, depth + 1, found)?,
            b'{' => match parse::<Record<'a>>(value)? {
                record if record.messages.is_some() || record.traj.is_some() => found.push(record),
                Record {
                    message: Some(message),
                    ..
                } if message.get().starts_with('{') => logged.push(message),
                _ => loose.push(value),
            },
            _ => {
                return Err(
                    "expected a message, a list of messages or an object with \"messages\"".into(),
                );
            }
        }
    }
    // A log that wraps each message has other events between them.
    let messages = if logged.is_empty() { loose } else { logged };
    found.extend((!messages.is_empty()).then(|| Record {
        messages: Some(messages),
        ..Record::default()
    }));
    Ok(())
}

/// Alternating stretches of what the model was given and of what it wrote in one turn.
fn runs(parts: &[Part]) -> impl Iterator<Item = &[Part]> {
    parts.chunk_by(|a, b| a.kind.is_output() == b.kind.is_output())
}

fn turns(definitions: u64, parts: &[Part]) -> Vec<Turn> {
    let system: u64 = parts
        .iter()
        .take_while(|part| part.kind == Kind::System)
        .map(|part| part.tokens)
        .sum();
    let (mut context, mut turns) = (definitions, Vec::new());
    for run in runs(parts) {
        let tokens = run.iter().map(|part| part.tokens).sum();
        if run[0].kind.is_output() {
            turns.push(Turn {
                input: context,
                output: tokens,
                shared: definitions + system,
                continues: true,
            });
        }
        context += tokens;
    }
    turns
}

/// Replaces the work after each user message, up to its last result, by an empty call and result.
fn with_free_scripts(parts: &[Part]) -> Vec<Part> {
    let is_given = |part: &Part| matches!(part.kind, Kind::System | Kind::User);
    let mut kept = Vec::new();
    for stretch in parts.chunk_by(|a, b| is_given(a) == is_given(b)) {
        let done = stretch
            .iter()
            .rposition(|part| part.kind == Kind::Result)
            .map_or(0, |last| last + 1);
        if stretch[..done].iter().any(|part| part.kind.is_output()) {
            kept.extend([Kind::Call, Kind::Result].map(|kind| Part {
                kind,
                tokens: 0,
                tool: None,
            }));
        }
        kept.extend_from_slice(&stretch[done..]);
    }
    kept
}
