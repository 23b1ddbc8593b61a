//! The parts of a report on tasks.

use indexmap::IndexMap;

use super::blocks::{Block, Cell, Table};
use super::chart;
use super::figures::{change, change_cell, costs, mean, whole};
use crate::cost::{self, Usage};
use crate::mode::Variant;
use crate::run::{ModeResult, Sweep, wilson_interval};
use crate::{BreakEven, Mode, TaskResult};

type Results = IndexMap<Mode, ModeResult>;

pub(super) fn blocks(tasks: &[TaskResult], model: Option<&str>) -> Vec<Block> {
    let is_live = model.is_some();
    let mut blocks = vec![
        Block::Heading("Tasks".into()),
        Block::Charts(vec![chart::savings(tasks, model)]),
        Block::Table(table(tasks.iter().map(|task| (task, &task.modes)), is_live)),
    ];
    let without_examples = || {
        tasks
            .iter()
            .map(|task| (task, &task.without_examples))
            .filter(|(_, it)| !it.is_empty())
    };
    if without_examples().next().is_some() {
        blocks.push(Block::Heading("The same without input_examples".into()));
        let offline = "This shows only what examples cost. What they do for accuracy takes a real model: see --upstream.";
        blocks.extend((!is_live).then(|| Block::Paragraph(offline.into())));
        blocks.push(Block::Table(table(without_examples(), is_live)));
    }
    if !tasks[0].wrong_guess.is_empty() {
        let offline = "The first script that parses a result looks for it under a key that is not there, and is sent again once \
                       it has failed. A task whose scripts parse no result takes no more turns.";
        blocks.push(Block::Heading("Tokens without output schemas".into()));
        blocks.extend((!is_live).then(|| Block::Paragraph(offline.into())));
        blocks.push(Block::Table(wrong_guess_table(tasks)));
    }
    let failures: Vec<String> = tasks.iter().flat_map(failures).collect();
    if !failures.is_empty() {
        blocks.extend([Block::Heading("Failures".into()), Block::List(failures)]);
    }
    blocks
}

/// The wins and losses of each mode against direct calls.
pub(super) fn verdicts(tasks: &[TaskResult], is_live: bool) -> Vec<String> {
    let Some(first) = tasks.first() else {
        return Vec::new();
    };
    let verdict = |variant: Variant, mode: &Mode, results: fn(&TaskResult) -> &Results| {
        let runs = tasks.iter().map(|task| (task, &results(task)[mode]));
        let verdict = verdict(&runs.collect::<Vec<_>>(), *mode, is_live);
        format!("{mode}{}:{verdict}", variant.suffix())
    };
    let ideal = (first.modes.keys())
        .filter(|mode| is_live || **mode != Mode::Direct)
        .map(|mode| verdict(Variant::Ideal, mode, |task| &task.modes));
    let wrong = (first.wrong_guess.keys())
        .map(|mode| verdict(Variant::WrongGuess, mode, |task| &task.wrong_guess));
    ideal.chain(wrong).collect()
}

fn wrong_guess_table(tasks: &[TaskResult]) -> Table {
    let mut rows = Vec::new();
    for task in tasks {
        for (mode, wrong) in &task.wrong_guess {
            let mut row: Vec<Cell> = vec![task.name.as_str().into(), mode.name().into()];
            for result in [&task.modes[mode], wrong] {
                row.extend([
                    whole(result.usage.tokens()).into(),
                    change_cell(result.saving),
                    mean(result.usage.turns).into(),
                ]);
            }
            rows.push(row);
        }
    }
    let header = "task,mode,ideal,against direct,turns,wrong guess,against direct,turns";
    Table {
        header: header.split(',').collect(),
        labels: 2,
        rows,
    }
}

fn table<'a>(tasks: impl Iterator<Item = (&'a TaskResult, &'a Results)>, is_live: bool) -> Table {
    let mut header = vec![
        "task", "mode", "input", "output", "tokens", "peak", "turns", "calls", "cost", "cached",
        "warm", "seconds",
    ];
    header.extend(if is_live {
        &["measured", "right"][..]
    } else {
        &["answer"]
    });
    let mut rows = Vec::new();
    for (task, results) in tasks {
        let baseline = &results[&Mode::Direct].usage;
        for (mode, result) in results {
            let usage = &result.usage;
            let mut row: Vec<Cell> = vec![
                if *mode == Mode::Direct {
                    &*task.name
                } else {
                    ""
                }
                .into(),
                mode.name().into(),
                whole(usage.input_tokens).into(),
                whole(usage.output_tokens).into(),
                change_cell(result.saving),
                whole(usage.peak_context).into(),
                mean(usage.turns).into(),
                mean(result.tool_calls).into(),
            ];
            row.extend(costs(usage, baseline));
            row.push(Cell {
                text: format!("{:.1}", usage.latency_seconds),
                is_loss: usage.latency_seconds > baseline.latency_seconds,
            });
            row.extend(
                result
                    .live
                    .iter()
                    .map(|live| format!("{:.1}", live.measured_seconds).into()),
            );
            let text = match result.correct {
                _ if is_live => accuracy(result.passed, result.trials),
                true => "right".into(),
                false => "FAILED".into(),
            };
            row.push(Cell {
                text,
                is_loss: !result.correct,
            });
            rows.push(row);
        }
    }
    Table {
        header,
        labels: 2,
        rows,
    }
}

fn accuracy(passed: usize, trials: usize) -> String {
    let [low, high] = wilson_interval(passed, trials).map(|share| share * 100.0);
    format!("{passed}/{trials} ({low:.0}-{high:.0}%)")
}

fn failures(task: &TaskResult) -> Vec<String> {
    let mut counts: IndexMap<String, usize> = IndexMap::new();
    for (variant, results) in task.variants() {
        let variant = variant.suffix();
        for (mode, result) in results {
            let lost = result.live.iter().flat_map(|live| &live.upstream_errors);
            let lost = lost.map(|error| format!("not counted, since the upstream failed: {error}"));
            for failure in result.failures.iter().cloned().chain(lost) {
                *counts
                    .entry(format!("{}, {mode}{variant}: {failure}", task.name))
                    .or_default() += 1;
            }
        }
    }
    counts
        .into_iter()
        .map(|(line, count)| {
            if count > 1 {
                format!("{line} ({count} times)")
            } else {
                line
            }
        })
        .collect()
}

fn verdict(tasks: &[(&TaskResult, &ModeResult)], mode: Mode, is_live: bool) -> String {
    let mut line = String::new();
    if is_live {
        let sum =
            |field: fn(&ModeResult) -> usize| tasks.iter().map(|(_, result)| field(result)).sum();
        line += &format!(
            " right in {} trials.",
            accuracy(sum(|it| it.passed), sum(|it| it.trials))
        );
    }
    if mode == Mode::Direct {
        return line;
    }
    let compared: Vec<_> = tasks
        .iter()
        .filter(|(_, result)| result.saving.is_some())
        .collect();
    let savings = |measure: fn(&Usage) -> f64| {
        compared.iter().map(move |(task, result)| {
            let direct = measure(&task.modes[&Mode::Direct].usage);
            (&task.name, cost::saving(direct, measure(&result.usage)))
        })
    };
    for (words, sign) in [("Fewer", 1.0), ("MORE", -1.0)] {
        let named = savings(Usage::tokens).filter(|(_, saving)| saving * sign > 0.0);
        let named: Vec<_> = named
            .map(|(name, saving)| format!("{name} {}", change(saving)))
            .collect();
        let list = if named.is_empty() {
            String::new()
        } else {
            format!(" ({})", named.join(", "))
        };
        line += &format!(
            " {words} tokens on {} of {}{list}.",
            named.len(),
            tasks.len()
        );
    }
    let losses = |measure| savings(measure).filter(|(_, saving)| *saving < 0.0).count();
    let (dearer, slower) = (
        losses(|usage| usage.cost_warm),
        losses(|usage| usage.latency_seconds),
    );
    line += &format!(" Dearer with a warm cache on {dearer}, slower on {slower}.");
    if compared.len() < tasks.len() {
        line += &format!(
            " Not compared on {}, for want of a right answer.",
            tasks.len() - compared.len()
        );
    }
    line
}

pub(super) fn break_even(break_even: &BreakEven) -> Vec<Block> {
    let sweeps = [
        (&break_even.result_size, "bytes of result"),
        (&break_even.catalog_size, "tools"),
    ];
    let line = |(sweep, unit): (&Sweep, &str)| {
        let from = |size: Option<f64>| {
            size.map_or("at no size tried".into(), |size| {
                format!("from about {} {unit}", whole(size))
            })
        };
        format!(
            "{} takes fewer tokens {}, is cheaper {}, and with a warm cache {} (task {}, offline).",
            sweep.mode,
            from(sweep.fewer_tokens_from),
            from(sweep.cheaper_from),
            from(sweep.cheaper_warm_from),
            sweep.task
        )
    };
    vec![
        Block::Heading("Break-even by result size and by catalog size".into()),
        Block::List(sweeps.map(line).into()),
        Block::Charts(
            sweeps
                .map(|(sweep, unit)| chart::break_even(sweep, unit))
                .into(),
        ),
    ]
}
