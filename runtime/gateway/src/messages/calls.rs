//! Turns the model's tool calls into the blocks that the client sees, or into corrections.

use futures::future::join_all;
use toolcell::Policy;
use toolcell_json::{Object, object};

use super::server_tools::{ServerTool, bash, editor};
use super::toolset::Toolset;
use crate::approvals::{Approver, REFUSED};
use crate::ids;
use crate::upstream::ModelTurn;
use crate::wire::{Block, Call, Kind};

/// A model may call these from habit where they are not offered.
const SUB_TOOLS: [&str; 2] = [bash::NAME, editor::NAME];
const MALFORMED: &str = "The arguments were not a valid JSON object. Call the tool again.";
const NOT_RUN: &str =
    "Not run, because another call in this turn was refused. Call the tool again.";

/// A call that the client never sees, and what the model is told of it.
pub(super) struct Correction {
    call: Block,
    reason: String,
}

/// A turn's blocks for the client, and its calls that cannot be among them. `is_whole` is false
/// for a turn that was cut off.
pub(super) async fn sort(
    turn: &ModelTurn,
    is_whole: bool,
    tools: &Toolset,
    policy: &Policy,
    approver: &Approver,
) -> (Vec<Block>, Vec<Correction>) {
    let shape = |block: &Block| match &**block {
        Kind::ToolUse(call) => Some(for_client(block, call, is_whole, tools, policy)),
        _ => None,
    };
    let mut shapes: Vec<_> = turn.content.iter().map(shape).collect();
    if !approver.is_client() {
        // Nobody is asked about a call that would not be handed out anyway.
        let may_ask = is_whole && !shapes.iter().flatten().any(Result::is_err);
        let mut deciding = Vec::new();
        for shape in shapes.iter_mut().flatten() {
            deciding.push(decide(shape, may_ask.then_some(approver)));
        }
        join_all(deciding).await;
    }
    // The client's history has no place for a faulty call, so the model makes all of them again.
    let is_faulty = is_whole && shapes.iter().flatten().any(Result::is_err);
    let (mut blocks, mut corrections) = (Vec::new(), Vec::new());
    for (block, shape) in turn.content.iter().cloned().zip(shapes) {
        match shape {
            None => blocks.push(block),
            Some(Ok(call)) if !is_faulty => blocks.push(call),
            Some(refused) => corrections.push(Correction {
                call: block,
                reason: refused.err().unwrap_or_else(|| NOT_RUN.into()),
            }),
        }
    }
    (blocks, corrections)
}

/// Gives a turn's searches the ids that make them load tools by reference.
pub(super) fn mark_searches(blocks: &mut [Block]) {
    for block in blocks {
        if matches!(ServerTool::called_by(block), Some(ServerTool::Search(_))) {
            let id = ids::random(ids::SEARCH_AFTER_THINKING);
            *block = block.edit(|fields| fields.with("id", &id));
        }
    }
}

/// Takes the flag off a call that needs approval and gets it, and refuses one that does not get it.
async fn decide(shape: &mut Result<Block, String>, approver: Option<&Approver>) {
    let Some(call) = shape.clone().ok().filter(needs_approval) else {
        return;
    };
    let Some(approver) = approver else {
        *shape = Err(NOT_RUN.into());
        return;
    };
    *shape = match approver.approves_direct(call.fields().clone()).await {
        true => Ok(call.edit(|fields| fields.without(&["needs_approval"]))),
        false => Err(REFUSED.into()),
    };
}

pub(super) fn needs_approval(block: &Block) -> bool {
    block.fields().flag("needs_approval")
}

/// What the model was told was wrong.
pub(super) fn main_reason(corrections: &[Correction]) -> &str {
    let mut reasons = corrections.iter().map(|it| it.reason.as_str());
    reasons
        .find(|reason| *reason != NOT_RUN)
        .unwrap_or_default()
}

/// The refused calls, each answered by its reason, as state that a transcript can take.
pub(super) fn correction(corrections: &[Correction]) -> Object {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for Correction { call, reason } in corrections {
        let input = call.input().unwrap_or_default();
        calls.push(call.fields().clone().with("input", &input));
        let id = call.as_call().map_or("", |call| &call.id);
        results.push(Block::tool_result(ids::for_model(id), reason, true));
    }
    object! {"refused": calls, "results": results}
}

fn for_client(
    block: &Block,
    Call { name, .. }: &Call,
    turn_is_whole: bool,
    tools: &Toolset,
    policy: &Policy,
) -> Result<Block, String> {
    let (input, direct) = (block.input(), object! {"type": "direct"});
    match tools.server_tools.get(name) {
        _ if tools.changes.removed.contains(name) => {
            Err(format!("`{name}` has been removed, and cannot be called."))
        }
        Some(ServerTool::Mcp) => Ok(tools.mcp[name].tool_use(&input.ok_or(MALFORMED)?)),
        Some(tool) => {
            // With no input it gets an `invalid_tool_input` result, which the model can act on.
            let input = input.or(turn_is_whole.then(Object::default));
            let mut call = object! {
                "type": "server_tool_use",
                "id": ids::random("srvtoolu_"),
                "name": name,
                "input": input.ok_or(MALFORMED)?,
            };
            call.set_some("caller", (!tool.is_sub_tool()).then_some(direct));
            Ok(Block::ours(call))
        }
        None if SUB_TOOLS.contains(&name.as_str()) && !tools.has(name) => Err(format!(
            "There is no `{name}` here. Use Python in code_execution, if you have that tool."
        )),
        None if !tools.permits_direct_call(name, policy) => Err(
            "The policy does not let this tool be called directly. Call it from code_execution if it is listed there.".into(),
        ),
        None => {
            let input = input.ok_or(MALFORMED)?;
            let mut fields = block.fields().clone().with("input", &input).with("caller", &direct);
            fields.set_some("needs_approval", tools.needs_approval(name, policy).then_some(true));
            Ok(Block::ours(fields))
        }
    }
}
