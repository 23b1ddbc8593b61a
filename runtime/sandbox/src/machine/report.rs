//! Records how calls ended, and from that tells the model what it needs to mend a failed script.

use std::collections::HashSet;

use toolcell_checkpoint::{Entry, ReplyKind};

use super::{
    Control,
    cell::{Cell, Settled},
};
use crate::{
    Call, Catalog, CellResult, Outcome, Tool,
    journal::Journal,
    shapes::Seen,
    writes::{self, Write},
};

/// How much of a tool's results a failure reads from the journal, unless the last alone is more.
const READ_BYTES: usize = 4 << 20;
const MOST_SHAPES: usize = 4;

/// A tool that is gone from the catalog may have been one.
pub(super) fn is_write(tools: &Catalog, name: &str) -> bool {
    tools.get(name).is_none_or(|tool| !tool.read_only())
}

/// Passes the cell's new outcomes on to the audit trail and the journal, and keeps the results
/// that [`learn_shapes`] should read.
pub(super) fn record_outcomes(cell: &mut Cell, journal: &mut Journal, control: &Control) {
    if !cell.has_settled() {
        return;
    }
    let (audit, mut lessons) = (control.audit(), Vec::new());
    cell.take_settled(|call, settled, is_first| {
        audit.outcome(&call.id, &call.name, call.outcome);
        match settled {
            Settled::Late => journal.record_late(call),
            Settled::InTime(kind @ (ReplyKind::Json | ReplyKind::Text), text) => {
                let is_wanted = if journal.has_room_for(text.len()) {
                    is_first && is_worth_reading(&control.tools(), call, text.len())
                } else {
                    // A failure will not find it in the journal.
                    is_first || control.tools().shapes.wants(&call.name, 0)
                };
                lessons.extend(is_wanted.then(|| (call.name.clone(), kind, text)));
            }
            Settled::InTime(..) => {}
        }
    });
    cell.lessons.extend(lessons);
}

fn is_worth_reading(tools: &Catalog, call: &Call, bytes: usize) -> bool {
    let has_no_schema = (tools.get(&call.name)).is_some_and(|it| it.output_schema().is_none());
    has_no_schema && tools.shapes.wants(&call.name, bytes)
}

/// Done in a slice, so that it counts as the script's time.
pub(super) fn learn_shapes(cell: &mut Cell, tools: &Catalog) {
    for (name, kind, text) in cell.lessons.drain(..) {
        if let Some(tool) = tools.get(&name) {
            tools.shapes.learn(&name, Seen::of(tool, [(kind, &*text)]));
        }
    }
}

/// Sets the result's text. After an outcome has changed, it can be called again.
pub(super) fn explain(result: &mut CellResult, tools: &Catalog, journal: &Journal) {
    let used = std::mem::take(&mut result.additions.used);
    if result.return_code != 0 {
        let describe = |name: &String| {
            let seen = seen_in_session(tools.stubs().get(name)?.tool(), tools, journal)?;
            let shape = seen.describe(tools.convention());
            Some(format!("toolcell: {name} returned {shape}\n"))
        };
        let shapes = used.iter().filter_map(describe).take(MOST_SHAPES);
        result.additions.shapes.extend(shapes);
        // A killed cell that was stored has its report, and no calls.
        if !result.calls.is_empty() {
            let calls = result.calls.iter();
            let calls = calls.map(|call| (&*call.name, call.input.get(), call.outcome));
            result.additions.writes = writes_among(calls, tools);
        }
    }
    result.update_text();
}

/// For an unfinished cell that ends without a replay.
pub(super) fn unreplayed_writes(tools: &Catalog, journal: &Journal) -> String {
    let calls = journal.outcomes_in_open_cell().iter();
    writes_among(calls.map(|(tool, outcome)| (&**tool, "", *outcome)), tools)
}

fn writes_among<'a>(
    calls: impl Iterator<Item = (&'a str, &'a str, Outcome)>,
    tools: &'a Catalog,
) -> String {
    let writes = calls.filter(|(name, ..)| is_write(tools, name));
    let writes = writes.map(|(name, input, outcome)| Write {
        tool: tools.python_name(name).unwrap_or(name),
        input,
        outcome,
    });
    writes::report(&writes.collect::<Vec<_>>())
}

/// The shape of the tool's latest results. The journal has them, so a script that does not fail
/// pays nothing for this, and a restored one gets the same.
fn seen_in_session(tool: &Tool, tools: &Catalog, journal: &Journal) -> Option<Seen> {
    let name = tool.name();
    let (mut next, mut numbers, mut results) = (0, HashSet::new(), Vec::new());
    for entry in journal.entries().unwrap_or_default() {
        match entry {
            Entry::Start(start) => next = start.first_call,
            Entry::Call { tool, .. } => {
                numbers.extend((tool == name).then_some(next));
                next = next.wrapping_add(1);
            }
            Entry::Reply { number, kind, text }
                if matches!(kind, ReplyKind::Json | ReplyKind::Text) && numbers.remove(number) =>
            {
                results.push((*kind, &**text));
            }
            _ => {}
        }
    }
    if results.is_empty() {
        return tools.shapes.get(name);
    }
    let mut bytes = 0;
    let latest = results.iter().rev().enumerate();
    let latest = latest.take_while(|(position, (_, text))| {
        bytes += text.len();
        *position == 0 || bytes <= READ_BYTES
    });
    let seen = Seen::of(tool, latest.map(|(_, result)| *result));
    tools.shapes.learn(name, seen.clone());
    Some(seen)
}
