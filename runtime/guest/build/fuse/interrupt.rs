//! Makes the guest let the host interrupt it, whatever it runs and whatever is in its memory.
//!
//! Code can run for long only by going round a loop or a cycle of calls. Each round lowers a
//! countdown, which is a global that no store to memory can reach, and calls `yield_if_due` when it
//! runs out. The host empties it in a system call that ends late. wasmtime's epochs would do the
//! same with a check in every function, which costs more.

use std::collections::{BTreeMap, HashMap};

use wasmparser::{BlockType, Operator, ValType};

use super::code::{COUNTDOWN, Code, Step, branch_depths, call};

/// A short loop counts this many rounds in a register, and then lowers the countdown once.
const ROUNDS: i32 = 64;
const SHORT_LOOP_STEPS: usize = 80;

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// Before each branch back, so that a loop that runs once pays nothing.
    GoingBack,
    /// As that, but only once in [`ROUNDS`].
    Seldom,
    AtTheTop,
}

pub(super) fn add_checks(functions: &mut BTreeMap<usize, Code<'_>>, yield_if_due: usize) {
    let order = callees_first(functions);
    for (id, code) in functions.iter_mut().filter(|it| *it.0 != yield_if_due) {
        let steps = code.take_steps();
        let mut checks = checks_of_loops(&steps).into_iter();
        let rounds = code.add_local(ValType::I32);
        let mut writer = Writer {
            code,
            yield_if_due,
            rounds,
        };
        let mut labels = vec![None];
        for step in steps {
            match step.operator {
                Operator::Block { .. } | Operator::If { .. } => labels.push(None),
                Operator::End => _ = labels.pop(),
                Operator::Loop { .. } => {
                    let check = checks.next().unwrap_or(Check::AtTheTop);
                    labels.push(Some(check));
                    writer.start_loop(step, check);
                    continue;
                }
                Operator::Br { relative_depth } | Operator::BrIf { relative_depth } => {
                    let target = labels[labels.len() - 1 - relative_depth as usize];
                    if let Some(check @ (Check::GoingBack | Check::Seldom)) = target {
                        writer.go_back(step, relative_depth, check);
                        continue;
                    }
                }
                Operator::CallIndirect { .. } => writer.check(1),
                // A system call has no number, and is in no cycle.
                Operator::Call { function_index }
                    if order.get(&(function_index as usize)) >= order.get(id) =>
                {
                    writer.check(1)
                }
                _ => {}
            }
            writer.code.steps.push(step);
        }
    }
}

/// In the order in which the loops start.
fn checks_of_loops(steps: &[Step<'_>]) -> Vec<Check> {
    struct Open {
        index: usize,
        start: usize,
        branches: usize,
    }
    let (mut checks, mut labels) = (Vec::new(), vec![None]);
    // The position of the last call, copy, fill or start of a loop.
    let mut last_long_step = 0;
    for (position, step) in steps.iter().enumerate() {
        for depth in branch_depths(&step.operator) {
            let label = labels.len() - 1 - depth;
            let target: &mut Option<Open> = &mut labels[label];
            if let Some(open) = target {
                open.branches += 1;
                if open.branches > 4 || matches!(step.operator, Operator::BrTable { .. }) {
                    checks[open.index] = Check::AtTheTop;
                }
            }
        }
        match step.operator {
            Operator::Block { .. } | Operator::If { .. } => labels.push(None),
            Operator::Loop { .. } => {
                labels.push(Some(Open {
                    index: checks.len(),
                    start: position,
                    branches: 0,
                }));
                checks.push(Check::GoingBack);
                last_long_step = position;
            }
            Operator::Call { .. }
            | Operator::CallIndirect { .. }
            | Operator::MemoryCopy { .. }
            | Operator::MemoryFill { .. } => last_long_step = position,
            Operator::End => {
                if let Some(Some(Open { index, start, .. })) = labels.pop()
                    && checks[index] == Check::GoingBack
                    && last_long_step == start
                    && position - start <= SHORT_LOOP_STEPS
                    && steps[start].runs > 0.0
                {
                    checks[index] = Check::Seldom;
                }
            }
            _ => {}
        }
    }
    checks
}

struct Writer<'a, 'b> {
    code: &'b mut Code<'a>,
    yield_if_due: usize,
    /// The local that a short loop counts in.
    rounds: u32,
}

impl<'a> Writer<'a, '_> {
    fn start_loop(&mut self, step: Step<'a>, check: Check) {
        if check == Check::Seldom {
            self.reset_rounds();
        }
        self.code.steps.push(step);
        if check == Check::AtTheTop {
            self.check(1);
        }
    }

    fn go_back(&mut self, branch: Step<'a>, mut relative_depth: u32, check: Check) {
        let is_conditional = matches!(branch.operator, Operator::BrIf { .. });
        if is_conditional {
            relative_depth += 1;
            let blockty = BlockType::Empty;
            self.code.write(0.0, [Operator::If { blockty }]);
        }
        if check == Check::Seldom {
            let local_index = self.rounds;
            self.code.write(
                0.0,
                [
                    Operator::LocalGet { local_index },
                    Operator::I32Const { value: 1 },
                    Operator::I32Sub,
                    Operator::LocalTee { local_index },
                ],
            );
            self.hinted(Operator::BrIf { relative_depth }, true);
            self.reset_rounds();
            self.check(ROUNDS);
        } else {
            self.count_down(1);
            self.code.write(0.0, [Operator::I32GeS]);
            self.hinted(Operator::BrIf { relative_depth }, true);
            self.code.write(0.0, [call(self.yield_if_due)]);
        }
        self.code.write(0.0, [Operator::Br { relative_depth }]);
        self.code
            .write(0.0, is_conditional.then_some(Operator::End));
    }

    fn reset_rounds(&mut self) {
        let local_index = self.rounds;
        let (value, set) = (ROUNDS, Operator::LocalSet { local_index });
        self.code.write(0.0, [Operator::I32Const { value }, set]);
    }

    fn check(&mut self, cost: i32) {
        self.count_down(cost);
        self.code.write(0.0, [Operator::I32LtS]);
        let blockty = BlockType::Empty;
        self.hinted(Operator::If { blockty }, false);
        self.code
            .write(0.0, [call(self.yield_if_due), Operator::End]);
    }

    /// Leaves the countdown and a zero, to be compared.
    fn count_down(&mut self, value: i32) {
        let global_index = COUNTDOWN;
        self.code.write(
            0.0,
            [
                Operator::GlobalGet { global_index },
                Operator::I32Const { value },
                Operator::I32Sub,
                Operator::GlobalSet { global_index },
                Operator::GlobalGet { global_index },
                Operator::I32Const { value: 0 },
            ],
        );
    }

    fn hinted(&mut self, operator: Operator<'a>, is_taken: bool) {
        self.code.steps.push(Step {
            hint: Some(is_taken),
            ..Step::new(operator, 0.0)
        });
    }
}

/// Numbers the functions so that most calls go to a lower number. Every cycle has a call that does not.
fn callees_first(functions: &BTreeMap<usize, Code<'_>>) -> HashMap<usize, usize> {
    let mut unseen = HashMap::<_, _>::from_iter(functions.iter().map(|(id, code)| (*id, code)));
    let (mut order, mut path) = (HashMap::new(), Vec::new());
    for root in functions.keys() {
        path.extend(unseen.remove(root).map(|code| (*root, code.callees())));
        while let Some((id, callees)) = path.last_mut() {
            match callees.find_map(|callee| unseen.remove_entry(&callee)) {
                Some((callee, code)) => path.push((callee, code.callees())),
                None => {
                    order.insert(*id, order.len());
                    path.pop();
                }
            }
        }
    }
    order
}
