//! Makes frequent indirect calls direct, and inlines frequent calls.
//!
//! CPython was built without link-time optimisation, and a call costs more here than natively.

use std::collections::HashMap;

use wasmparser::{BlockType, FuncType, Operator, ValType};

use super::{
    code::{Code, Step, Types, call},
    link::Program,
    profile::Target,
};

/// A call is inlined if it ran this many times for each step of its function.
const RUNS_A_STEP: f32 = 200.0;
const MOST_STEPS: usize = 500;
const DEEPEST: u32 = 5;

/// Tests for each usual target, and calls it directly.
pub(super) fn call_directly(
    code: &mut Code<'_>,
    targets: &[Target<'_>],
    slots: &HashMap<&str, (u32, usize)>,
    program: &Program<'_>,
    types: &mut Types,
) {
    let slot = code.add_local(ValType::I32);
    let mut calls = 0..;
    for mut step in code.take_steps() {
        let Operator::CallIndirect { type_index, .. } = step.operator else {
            code.steps.push(step);
            continue;
        };
        let (number, all_runs) = (calls.next(), step.runs);
        let blockty = BlockType::FuncType(type_index);
        let mut tests = 0;
        code.write(all_runs, [Operator::LocalSet { local_index: slot }]);
        for target in targets.iter().filter(|it| Some(it.call) == number) {
            let found = slots.get(target.name);
            let fits = |it: &&(u32, usize)| types.index(&program.functions[it.1].ty) == type_index;
            let Some(&(value, function)) = found.filter(fits) else {
                continue;
            };
            let test = [
                Operator::LocalGet { local_index: slot },
                Operator::I32Const {
                    value: value as i32,
                },
                Operator::I32Eq,
                Operator::If { blockty },
            ];
            code.write(step.runs, test);
            // Counts are rounded, so they cannot tell a small remainder from none.
            let is_last_likely = target.runs >= step.runs;
            if let Some(test) = code.steps.last_mut() {
                test.hint = is_last_likely.then_some(true);
            }
            code.write(target.runs, [call(function), Operator::Else]);
            step.runs = (step.runs - target.runs).max(0.0);
            tests += 1;
        }
        code.write(step.runs, [Operator::LocalGet { local_index: slot }]);
        code.steps.push(step);
        code.write(all_runs, std::iter::repeat_n(Operator::End, tests));
    }
}

/// `busy` has the functions of the profile.
pub(super) fn inline<'a>(
    function: &Code<'a>,
    busy: &HashMap<usize, Code<'a>>,
    program: &Program<'_>,
    types: &mut Types,
) -> Code<'a> {
    let mut inliner = Inliner {
        code: Code {
            steps: Vec::new(),
            locals: function.locals.clone(),
            ..*function
        },
        busy,
        program,
        types,
    };
    inliner.splice(function, 0, 1.0, 0);
    inliner.code
}

struct Inliner<'a, 'b> {
    code: Code<'a>,
    busy: &'b HashMap<usize, Code<'a>>,
    program: &'b Program<'b>,
    types: &'b mut Types,
}

impl<'a> Inliner<'a, '_> {
    /// Writes a body whose locals start at `base`. `share` of its runs came by this way.
    fn splice(&mut self, body: &Code<'a>, base: u32, share: f32, depth: u32) {
        for step in &body.steps {
            let mut step = Step {
                runs: step.runs * share,
                ..step.clone()
            };
            match &mut step.operator {
                Operator::LocalGet { local_index }
                | Operator::LocalSet { local_index }
                | Operator::LocalTee { local_index } => *local_index += base,
                Operator::Call { function_index } if depth < DEEPEST => {
                    let id = *function_index as usize;
                    let is_worth_it = |callee: &&Code<'_>| {
                        let steps = callee.steps.len();
                        steps <= MOST_STEPS
                            && step.runs >= RUNS_A_STEP * steps as f32
                            && !callee.callees().any(|it| it == id)
                    };
                    if let Some(callee) = self.busy.get(&id).filter(is_worth_it) {
                        self.enter(id, callee, step.runs, depth);
                        continue;
                    }
                }
                _ => {}
            }
            self.code.steps.push(step);
        }
    }

    fn enter(&mut self, id: usize, callee: &Code<'a>, runs: f32, depth: u32) {
        let base = self.code.locals.len() as u32;
        self.code.locals.extend(&callee.locals);
        // The call may be in a loop, and its other locals must start at zero each time.
        for (index, ty) in callee.locals.iter().enumerate().rev() {
            let zero = (index as u32 >= callee.parameters).then(|| zero(*ty));
            let local_index = base + index as u32;
            let set = Operator::LocalSet { local_index };
            self.code.write(runs, zero.into_iter().chain([set]));
        }
        let results = self.program.functions[id].ty.results().iter().copied();
        let blockty = BlockType::FuncType(self.types.index(&FuncType::new([], results)));
        self.code.write(runs, [Operator::Block { blockty }]);
        let share = (runs / callee.steps[0].runs).min(1.0);
        self.splice(callee, base, share, depth + 1);
    }
}

fn zero(ty: ValType) -> Operator<'static> {
    match ty {
        ValType::I64 => Operator::I64Const { value: 0 },
        ValType::F32 => Operator::F32Const { value: 0.0.into() },
        ValType::F64 => Operator::F64Const { value: 0.0.into() },
        ValType::V128 => Operator::V128Const {
            value: 0u128.into(),
        },
        // Any other type fails the module's validation.
        _ => Operator::I32Const { value: 0 },
    }
}
