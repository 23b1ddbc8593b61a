//! Marks the blocks that seldom run. Cranelift moves them out of the way, and gives the registers
//! to the others.
//!
//! It reads a hint as marking one block: the next one if the branch is likely, and else the target.

use wasmparser::Operator;

use super::code::{Code, branch_depths};

/// A block is cold if the code that leads to it runs this many times as often.
const RARER: f32 = 32.0;

struct Label {
    is_loop: bool,
    /// How often the block was entered, which bounds how often it was left.
    runs: f32,
    /// How often the busiest code that leads to its end ran.
    busiest: f32,
    /// The positions of the `br_if`s that go there.
    branches: Vec<usize>,
}

pub(super) fn add(code: &mut Code<'_>) {
    let is_cold = |runs: f32, busiest: f32| runs * RARER < busiest || runs == 0.0;
    let steps = &mut code.steps;
    let open = |is_loop, runs| Label {
        is_loop,
        runs,
        busiest: 0.0,
        branches: Vec::new(),
    };
    let mut labels = vec![open(false, steps[0].runs)];
    // For the present block. In a cold one, it is still that of the code that led there.
    let mut busiest = steps[0].runs;
    for position in 0..steps.len() - 1 {
        let (runs, next) = (steps[position].runs, steps[position + 1].runs);
        let operator = steps[position].operator.clone();
        for depth in branch_depths(&operator) {
            let index = labels.len() - 1 - depth;
            let label = &mut labels[index];
            // No hint can mark a table's targets, so each is judged by itself.
            if !matches!(operator, Operator::BrTable { .. }) {
                label.busiest = label.busiest.max(busiest.min(label.runs));
            }
            let is_conditional = matches!(operator, Operator::BrIf { .. });
            label.branches.extend(is_conditional.then_some(position));
        }
        match operator {
            Operator::Block { .. } => labels.push(open(false, busiest)),
            Operator::Loop { .. } => labels.push(open(true, busiest)),
            Operator::If { .. } => {
                labels.push(open(false, busiest));
                steps[position].hint = is_cold(next, busiest).then_some(false);
            }
            Operator::BrIf { relative_depth } => {
                let target = &labels[labels.len() - 1 - relative_depth as usize];
                // What follows a loop is judged by what came before it.
                busiest = busiest.min(if target.is_loop {
                    target.runs
                } else {
                    runs.max(busiest)
                });
                steps[position].hint = is_cold(next, busiest).then_some(true);
            }
            Operator::Br { .. } | Operator::BrTable { .. } | Operator::Unreachable => busiest = 0.0,
            Operator::Else => busiest = labels.last().map_or(0.0, |label| label.runs),
            Operator::End => {
                let Some(label) = labels.pop() else { return };
                busiest = busiest.min(label.runs);
                if !label.is_loop {
                    busiest = busiest.max(label.busiest);
                    let free = label.branches.iter().find(|at| steps[**at].hint.is_none());
                    if let Some(&at) = free.filter(|_| is_cold(next, busiest)) {
                        steps[at].hint = Some(false);
                    }
                }
            }
            _ => {}
        }
        if steps[position].ends_a_block() && !is_cold(next, busiest) {
            busiest = next;
        }
    }
}
