//! A function's body in the form that the passes rewrite.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use wasmparser::{BlockType, FuncType, MemArg, Operator, ValType};

use super::link::{Body, Program, Scope};

/// Its index among the fused module's globals.
pub(super) const COUNTDOWN: u32 = 1;

/// Calls name the program's functions, and types are those of [`Types`]. There is no `return`: a
/// branch to the outermost label does the same, and still does when the body is inlined.
#[derive(Clone)]
pub(super) struct Code<'a> {
    pub parameters: u32,
    /// With the parameters.
    pub locals: Vec<ValType>,
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone)]
pub(super) struct Step<'a> {
    pub operator: Operator<'a>,
    /// How often it ran when the profile was made.
    pub runs: f32,
    /// Whether the branch is likely to be taken.
    pub hint: Option<bool>,
}

impl<'a> Step<'a> {
    pub(super) fn new(operator: Operator<'a>, runs: f32) -> Self {
        Self {
            operator,
            runs,
            hint: None,
        }
    }

    /// Whether the next step may run more or less often than this one.
    pub(super) fn ends_a_block(&self) -> bool {
        use Operator::{BrIf, Else, End, If, Loop};
        matches!(
            self.operator,
            BrIf { .. } | If { .. } | Loop { .. } | Else | End
        )
    }
}

/// The fused module's function types.
#[derive(Default)]
pub(super) struct Types {
    pub list: Vec<FuncType>,
    indexes: HashMap<FuncType, u32>,
}

impl Types {
    pub(super) fn index(&mut self, ty: &FuncType) -> u32 {
        if let Some(index) = self.indexes.get(ty) {
            return *index;
        }
        self.indexes.insert(ty.clone(), self.list.len() as u32);
        self.list.push(ty.clone());
        self.list.len() as u32 - 1
    }
}

impl<'a> Code<'a> {
    pub(super) fn read(program: &Program<'a>, id: usize, types: &mut Types) -> Result<Self> {
        let function = &program.functions[id];
        let mut code = Self {
            parameters: function.ty.params().len() as u32,
            locals: function.ty.params().to_vec(),
            steps: Vec::new(),
        };
        match &function.body {
            Body::Code { scope, code: body } => {
                for group in body.get_locals_reader()? {
                    let (count, ty) = group?;
                    code.locals.extend(std::iter::repeat_n(ty, count as usize));
                }
                let mut depth = 0;
                for operator in body.get_operators_reader()? {
                    let scope = &program.scopes[*scope];
                    let operator = renumber(operator?, program, scope, types, &mut depth)?;
                    code.steps.push(Step::new(operator, 0.0));
                }
            }
            Body::EmptyList => code.write(
                0.0,
                [
                    Operator::LocalGet { local_index: 0 },
                    Operator::I64Const { value: 0 },
                    Operator::I64Store { memarg: at(0) },
                    Operator::End,
                ],
            ),
            Body::Trap => code.write(0.0, [Operator::Unreachable, Operator::End]),
            Body::Forward(_) | Body::System(_) => bail!("function {id} has no body of its own"),
        }
        Ok(code)
    }

    pub(super) fn add_local(&mut self, ty: ValType) -> u32 {
        self.locals.push(ty);
        self.locals.len() as u32 - 1
    }

    pub(super) fn write(&mut self, runs: f32, operators: impl IntoIterator<Item = Operator<'a>>) {
        let steps = operators.into_iter().map(|it| Step::new(it, runs));
        self.steps.extend(steps);
    }

    /// For a pass that writes the steps again.
    pub(super) fn take_steps(&mut self) -> Vec<Step<'a>> {
        let room = Vec::with_capacity(self.steps.len());
        std::mem::replace(&mut self.steps, room)
    }

    pub(super) fn callees(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match step.operator {
            Operator::Call { function_index } => Some(function_index as usize),
            _ => None,
        })
    }
}

pub(super) fn at(offset: u64) -> MemArg {
    MemArg {
        align: 0,
        max_align: 0,
        offset,
        memory: 0,
    }
}

pub(super) fn call(function: usize) -> Operator<'static> {
    Operator::Call {
        function_index: function as u32,
    }
}

pub(super) fn branch_depths(operator: &Operator<'_>) -> Vec<usize> {
    match operator {
        Operator::Br { relative_depth } | Operator::BrIf { relative_depth } => {
            vec![*relative_depth as usize]
        }
        Operator::BrTable { targets } => {
            let all = targets.targets().flatten().chain([targets.default()]);
            all.map(|depth| depth as usize).collect()
        }
        _ => Vec::new(),
    }
}

/// `depth` counts the open blocks.
fn renumber<'a>(
    operator: Operator<'a>,
    program: &Program<'a>,
    scope: &Scope<'a>,
    types: &mut Types,
    depth: &mut u32,
) -> Result<Operator<'a>> {
    let mutable = |global_index: u32| {
        let global = scope.globals[global_index as usize];
        (program.mutable_globals.iter()).position(|it| *it == global)
    };
    Ok(match operator {
        Operator::Block { blockty } | Operator::Loop { blockty } | Operator::If { blockty } => {
            ensure!(
                !matches!(blockty, BlockType::FuncType(_)),
                "a block has parameters"
            );
            *depth += 1;
            operator
        }
        Operator::End => {
            *depth = depth.saturating_sub(1);
            operator
        }
        Operator::Return => Operator::Br {
            relative_depth: *depth,
        },
        Operator::Call { function_index } => {
            call(program.resolve(scope.functions[function_index as usize]))
        }
        Operator::CallIndirect {
            type_index,
            table_index,
        } => {
            ensure!(
                scope.tables[table_index as usize] == program.table,
                "a call through a second table"
            );
            Operator::CallIndirect {
                type_index: types.index(&scope.types[type_index as usize]),
                table_index: 0,
            }
        }
        // After start-up, every other global is an address that does not change.
        Operator::GlobalGet { global_index } => match mutable(global_index) {
            Some(index) => Operator::GlobalGet {
                global_index: index as u32,
            },
            None => Operator::I32Const {
                value: program.globals[scope.globals[global_index as usize]],
            },
        },
        Operator::GlobalSet { global_index } => match mutable(global_index) {
            Some(index) => Operator::GlobalSet {
                global_index: index as u32,
            },
            None => bail!("an unknown global is changed"),
        },
        Operator::ReturnCall { .. }
        | Operator::ReturnCallIndirect { .. }
        | Operator::RefFunc { .. } => bail!("{operator:?} holds an index that is not translated"),
        other => other,
    })
}
