//! What a catalog's definitions cost in each mode, before any tool is called.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use toolcell::{Catalog, Convention, Hit, Tool};

use crate::cost::{self, Turn, Usage};
use crate::mode::{CODE_TOOL, SEARCH_TOOL};
use crate::{Assumptions, Error, Mode, tokens};

/// The search tool's default number of hits.
pub(crate) const HITS: usize = 5;
const MOST_SEARCHES: usize = 200;

/// The cost of one catalog's definitions.
#[derive(Debug, Serialize)]
pub struct Definitions {
    pub(crate) source: String,
    pub(crate) tools: usize,
    /// The length of the conversation that `modes` prices, not counting the turn that searches.
    pub(crate) conversation_turns: usize,
    pub(crate) modes: IndexMap<Mode, ModeCost>,
    pub(crate) largest: IndexMap<String, u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ModeCost {
    /// In each request, once any search has been made.
    pub(crate) definition_tokens: u64,
    #[serde(flatten)]
    pub(crate) usage: Usage,
    pub(crate) saving: f64,
}

/// The mean tokens of one search.
#[derive(Default)]
struct Search {
    call: u64,
    /// The hits as JSON definitions, and the result that names them.
    direct_hits: u64,
    code_hits: u64,
}

impl Definitions {
    /// Measures `catalog` over a conversation of `turns` model turns.
    pub fn measure(
        source: &str,
        catalog: &Catalog,
        turns: usize,
        assumptions: &Assumptions,
    ) -> Result<Self, Error> {
        if catalog.tools().is_empty() {
            return Err(Error::NoTools);
        }
        let (listed, deferred) = (for_code(catalog, false), for_code(catalog, true));
        let mut largest: IndexMap<String, u64> = catalog
            .tools()
            .iter()
            .map(|tool| (tool.name().into(), direct_tokens(tool)))
            .collect();
        let all = largest.values().sum();
        largest.sort_by(|_, a, _, b| b.cmp(a));
        largest.truncate(5);

        let (search_tool, search) = (
            tokens::of_text(&toolcell_gateway::embedded::search_tool()),
            mean_search(&deferred),
        );
        let mut modes: IndexMap<Mode, ModeCost> = IndexMap::new();
        for mode in Mode::ALL {
            let (shared, found) = match mode {
                Mode::Direct => (all, 0),
                Mode::Search => (search_tool, search.direct_hits),
                Mode::Code => (code_tool_tokens(&listed), 0),
                Mode::SearchCode => (search_tool + code_tool_tokens(&deferred), search.code_hits),
            };
            let searching = mode.searches().then_some(Turn {
                input: shared,
                output: search.call,
                shared,
                continues: false,
            });
            let input = shared + found + searching.map_or(0, |turn| turn.output);
            // Hits for direct calls join the tools, which are the start of the cached prefix.
            let working = (0..turns).map(|turn| Turn {
                input,
                output: 0,
                shared,
                continues: turn > 0 || mode == Mode::SearchCode,
            });
            let usage =
                assumptions.usage(&searching.into_iter().chain(working).collect::<Vec<_>>(), 0);
            let saving = modes.first().map_or(0.0, |(_, direct)| {
                cost::saving(direct.usage.tokens(), usage.tokens())
            });
            modes.insert(
                mode,
                ModeCost {
                    definition_tokens: shared + found,
                    usage,
                    saving,
                },
            );
        }
        Ok(Self {
            source: source.into(),
            tools: catalog.tools().len(),
            conversation_turns: turns,
            modes,
            largest,
        })
    }
}

pub(super) fn direct_tokens(tool: &Tool) -> u64 {
    tokens::of_json(&Mode::Direct.entry(tool))
}

/// What offering code costs on every turn, apart from the tools' own definitions.
pub(super) fn code_overhead() -> u64 {
    // A prompt without tools would not say how to call them.
    let tool = Tool::new("tool", "", &json!({"type": "object"})).expect("the tool is valid");
    let catalog = for_code(&Catalog::new([tool]).expect("it has one name"), false);
    code_tool_tokens(&catalog) - tokens::of_text(&catalog.definition("tool").unwrap_or_default())
}

fn for_code(catalog: &Catalog, deferred: bool) -> Catalog {
    let tools = catalog.tools().iter().map(|tool| {
        tool.clone()
            .with_callers(false, true)
            .with_defer_loading(deferred)
    });
    Catalog::new(tools)
        .expect("the names are a catalog's")
        .with_convention(Convention::Hosted)
}

fn code_tool_tokens(catalog: &Catalog) -> u64 {
    direct_tokens(
        &catalog
            .code_tool()
            .with_name(CODE_TOOL)
            .expect("the name is valid"),
    )
}

/// Really searches, for evenly spaced tools by the words of their names.
fn mean_search(catalog: &Catalog) -> Search {
    let wanted = catalog
        .tools()
        .iter()
        .step_by(catalog.tools().len().div_ceil(MOST_SEARCHES));
    let (count, mut sum) = (wanted.len() as u64, Search::default());
    for tool in wanted {
        let query = tool.name().replace(|c: char| !c.is_alphanumeric(), " ");
        let hits = catalog.search(&query, HITS).unwrap_or_default();
        let joined = |text: fn(&Hit) -> &str, separator| {
            hits.iter().map(text).collect::<Vec<_>>().join(separator)
        };
        sum.call += tokens::of_text(SEARCH_TOOL) + tokens::of_json(&json!({"query": query}));
        sum.direct_hits += hits.iter().map(|hit| direct_tokens(&hit.tool)).sum::<u64>();
        sum.direct_hits += tokens::of_text(&joined(|hit| hit.tool.name(), ", "));
        sum.code_hits += tokens::of_text(&joined(|hit| &hit.definition, "\n"));
    }
    let mean = |sum: u64| sum.div_ceil(count);
    Search {
        call: mean(sum.call),
        direct_hits: mean(sum.direct_hits),
        code_hits: mean(sum.code_hits),
    }
}

/// In an array of tools from several `"server"`s, names each `server__tool` as an MCP client would.
/// Any other text is returned as it is.
pub fn qualify_by_server(json: &str) -> Cow<'_, str> {
    type Entry = IndexMap<String, Box<RawValue>>;
    let text =
        |entry: &Entry, key: &str| serde_json::from_str::<String>(entry.get(key)?.get()).ok();
    let mut entries: Vec<Entry> = serde_json::from_str(json).unwrap_or_default();
    if entries
        .iter()
        .filter_map(|entry| text(entry, "server"))
        .collect::<HashSet<_>>()
        .len()
        < 2
    {
        return json.into();
    }
    for entry in &mut entries {
        if let (Some(server), Some(name)) = (text(entry, "server"), text(entry, "name")) {
            entry["name"] = to_raw_value(&format!("{server}__{name}")).expect("a string is JSON");
        }
    }
    toolcell_json::to_text(&entries).into()
}
