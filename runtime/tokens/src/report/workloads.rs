//! The parts of a report on a user's own tools and conversations.

use super::blocks::{Block, Cell, Table};
use super::chart;
use super::figures::{change_cell, costs, percent, whole};
use crate::cost::Usage;
use crate::workload::definitions::HITS;
use crate::{Definitions, Mode, Transcripts};

pub(super) fn definitions_verdict(definitions: &Definitions) -> String {
    let Definitions { source, modes, .. } = definitions;
    let direct = &modes[&Mode::Direct];
    let search = &modes[&Mode::Search];
    let verdict = match (
        search.saving > 0.0,
        search.usage.cost_warm < direct.usage.cost_warm,
    ) {
        (true, true) => "Search pays for these tools, even against a warm cache.",
        (true, false) => {
            "Search saves tokens for these tools, but costs MORE than keeping them all in a warm cache."
        }
        (false, _) => "Search takes MORE tokens than listing these tools.",
    };
    format!("{source}: {verdict}")
}

pub(super) fn transcripts_verdict(transcripts: &Transcripts) -> String {
    format!(
        "{}: Code would save at most {} of the tokens, and could pay for its prompt in {} of {} conversations.",
        transcripts.source,
        percent(transcripts.upper_bound.code.saving),
        transcripts.conversations_where_code_could_pay,
        transcripts.conversations
    )
}

pub(super) fn definitions(definitions: &Definitions) -> Vec<Block> {
    let Definitions {
        source,
        tools,
        conversation_turns: turns,
        modes,
        largest,
    } = definitions;
    let direct = &modes[&Mode::Direct];
    let rows = modes.iter().map(|(mode, cost)| {
        let saving = change_cell((*mode != Mode::Direct).then_some(cost.saving));
        let cells = [
            mode.name().into(),
            whole(cost.definition_tokens as f64).into(),
            whole(cost.usage.tokens()).into(),
            saving,
        ];
        cells
            .into_iter()
            .chain(costs(&cost.usage, &direct.usage))
            .collect()
    });
    let header = vec![
        "mode",
        "each request",
        "conversation",
        "tokens",
        "cost",
        "cached",
        "warm",
    ];
    let largest: Vec<_> = largest
        .iter()
        .map(|(name, tokens)| format!("{name} ({})", whole(*tokens as f64)))
        .collect();
    let bars = modes
        .iter()
        .map(|(mode, cost)| (mode.name(), cost.definition_tokens));
    vec![
        Block::Heading(format!("Definitions in {source}")),
        Block::Paragraph(format!(
            "Tools: {}. Tokens of definitions alone, in each request and in a conversation of {turns} turns. Searching is an estimate: \
             it adds one turn and loads up to {HITS} hits, among which the right tool is taken to be.",
            whole(*tools as f64)
        )),
        Block::Table(Table {
            header,
            labels: 1,
            rows: rows.collect(),
        }),
        Block::Charts(vec![chart::bars(
            "Tokens of definitions in each request",
            &bars.collect::<Vec<_>>(),
        )]),
        Block::Paragraph(format!("Largest: {}.", largest.join(", "))),
    ]
}

pub(super) fn transcripts(transcripts: &Transcripts) -> Vec<Block> {
    let Transcripts {
        source,
        conversations,
        usage,
        tokens_by_kind: by_kind,
        upper_bound,
        ..
    } = transcripts;
    let kinds = [
        ("tool definitions", by_kind.definitions),
        ("system prompt", by_kind.system),
        ("user messages", by_kind.user),
        ("assistant text", by_kind.assistant),
        ("tool calls", by_kind.tool_calls),
        ("tool results", by_kind.tool_results),
    ];
    let share = |label: String, tokens: u64| -> Vec<Cell> {
        vec![
            label.into(),
            whole(tokens as f64).into(),
            percent(tokens as f64 / usage.tokens().max(1.0)).into(),
        ]
    };
    let tools = transcripts
        .results_by_tool
        .iter()
        .take(5)
        .map(|(name, it)| share(format!("  {name} ({})", it.results), it.tokens));
    let shares = kinds
        .iter()
        .map(|(label, tokens)| share(label.to_string(), *tokens))
        .chain(tools);

    let row = |label: &str, with: &Usage, saving: Option<f64>| -> Vec<Cell> {
        let cells = [
            label.into(),
            whole(with.tokens()).into(),
            saving.map(percent).unwrap_or_default().into(),
            whole(with.turns).into(),
        ];
        cells.into_iter().chain(costs(with, usage)).collect()
    };
    let mut bounds = vec![
        row("as recorded", usage, None),
        row(
            "bound for code",
            &upper_bound.code.usage,
            Some(upper_bound.code.saving),
        ),
    ];
    bounds.extend(
        upper_bound
            .search
            .iter()
            .map(|bound| row("bound for search", &bound.usage, Some(bound.saving))),
    );

    let mut notes = vec![format!(
        "These are upper bounds, not forecasts. The bound for code lets one script make all the calls between two user messages, \
         cost nothing and print nothing. A real one also adds {} tokens of prompt to every turn; the bound exceeds that in {} of \
         {conversations} conversations.",
        transcripts.code_prompt_tokens, transcripts.conversations_where_code_could_pay
    )];
    notes.push(match upper_bound.search {
        Some(_) => "The bound for search defines only the tools that each conversation called, and finds them for nothing.".into(),
        None => "The conversations record no tool definitions, so those are not counted. Add them with --tools or --mcp.".into(),
    });
    let undefined = &transcripts.undefined_tools;
    notes.extend(undefined.first().map(|example| {
        format!("Tools that were called but have no definition, such as {example}: {}. Are these the right definitions?", undefined.len())
    }));
    let uncounted = transcripts.uncounted_blocks;
    notes.extend((uncounted > 0).then(|| {
        format!("Images, files and other blocks without text, which are not counted: {uncounted}.")
    }));
    vec![
        Block::Heading(format!("Conversations in {source}")),
        Block::Paragraph(format!(
            "Conversations: {conversations}. Model turns: {}. Tool calls: {}. Text counts again on every turn that sends it.",
            whole(usage.turns),
            whole(transcripts.tool_calls as f64)
        )),
        Block::Table(Table {
            header: vec!["where the tokens went", "tokens", "share"],
            labels: 1,
            rows: shares.collect(),
        }),
        Block::Charts(vec![chart::bars("Where the tokens went", &kinds)]),
        Block::Table(Table {
            header: vec![
                "upper bound",
                "tokens",
                "saved at most",
                "turns",
                "cost",
                "cached",
                "warm",
            ],
            labels: 1,
            rows: bounds,
        }),
        Block::List(notes),
    ]
}
