//! `--replies`: answers from a file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toolcell::{Call, Catalog, Convention, Reply};
use toolcell_json::canonical;

use crate::{input, terminal};

#[derive(Default)]
pub(super) struct Replies {
    answers: Vec<Answer>,
    tools: BTreeMap<String, Entries>,
}

enum Answer {
    Json(Box<RawValue>),
    Text(String),
    Error(String),
}

/// One tool's entries, indexed so that a long file costs no more per call than a short one.
#[derive(Default)]
struct Entries {
    by_input: HashMap<String, Queue>,
    any_input: Queue,
}

/// Places in `Replies::answers`, in the file's order.
#[derive(Default)]
struct Queue {
    places: Vec<usize>,
    used: usize,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"an entry like {"tool": ..., "result": ...}"#
)]
struct Entry {
    tool: String,
    input: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "even_null")]
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

pub(super) fn even_null<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl Replies {
    pub(super) fn load(path: &Path, convention: Convention) -> Result<Self> {
        // Under `hosted` the script sees a result's text, line ends included.
        let text = input::text(path)?.replace("\r\n", "\n");
        Self::parse(&text, convention).with_context(|| path.display().to_string())
    }

    fn parse(text: &str, convention: Convention) -> Result<Self> {
        let mut replies = Self::default();
        let entries: Vec<Entry> = match serde_json::from_str(text) {
            Err(error) if !error.is_data() => bail!("not valid JSON: {error}"),
            entries => entries?,
        };
        for (place, entry) in entries.into_iter().enumerate() {
            let name = || format!("entry {} (for {:?})", place + 1, entry.tool);
            let string = |value: &RawValue| serde_json::from_str::<String>(value.get());
            replies.answers.push(match (entry.result, entry.error) {
                (Some(result), None) if convention == Convention::Hosted => {
                    string(&result).map_or(Answer::Json(result), Answer::Text)
                }
                (Some(result), None) => Answer::Json(result),
                (None, Some(error)) => {
                    Answer::Error(string(&error).unwrap_or_else(|_| error.to_string()))
                }
                _ => bail!("{} must have either \"result\" or \"error\"", name()),
            });
            if entry
                .input
                .as_ref()
                .is_some_and(|input| !input.get().starts_with('{'))
            {
                bail!("the \"input\" of {} must be an object", name());
            }
            let entries = replies.tools.entry(entry.tool).or_default();
            let queue = match entry.input {
                Some(input) => entries.by_input.entry(canonical(&input)).or_default(),
                None => &mut entries.any_input,
            };
            queue.places.push(place);
        }
        Ok(replies)
    }

    pub(super) fn covers(&self, tool: &str) -> bool {
        self.tools.contains_key(tool)
    }

    pub(super) fn warn_of_unknown_tools(&self, catalog: &Catalog) {
        for tool in self.tools.keys().filter(|tool| catalog.get(tool).is_none()) {
            terminal::say(format_args!(
                "warning: --replies answers {tool:?}, but no tool has that name"
            ));
        }
    }

    pub(super) fn answer(&mut self, call: &Call) -> Result<Reply> {
        Ok(match self.take(&call.name, &call.input) {
            Some(Answer::Json(value)) => call.reply_json(value.get())?,
            Some(Answer::Text(text)) => call.reply_text(text),
            Some(Answer::Error(message)) => call.fail(message),
            None => call.fail(format!(
                "no entry of --replies matches {}({:.500})",
                call.name,
                call.input.get()
            )),
        })
    }

    /// The first unused entry that matches, or else the last that does.
    fn take(&mut self, tool: &str, input: &RawValue) -> Option<&Answer> {
        let entries = self.tools.get_mut(tool)?;
        let exact = entries.by_input.get_mut(&canonical(input));
        let queues = [exact, Some(&mut entries.any_input)];
        let last = *queues
            .iter()
            .flatten()
            .filter_map(|queue| queue.places.last())
            .max()?;
        let unused = (queues.into_iter().flatten())
            .filter_map(|queue| Some((*queue.places.get(queue.used)?, queue)))
            .min_by_key(|(place, _)| *place);
        let place = unused.map_or(last, |(place, queue)| {
            queue.used += 1;
            place
        });
        Some(&self.answers[place])
    }
}
