//! Rewrites function bodies for the fused module's index spaces, and inlines into the hot ones.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::{
    BlockType, Encode, Function, Instruction, InstructionSink, MemArg, TypeSection, ValType,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{FuncType, FunctionBody, Operator};

use super::link::{Body, Program, Scope};

/// CPython was built without link-time optimisation, and a call here costs a stack check and an
/// epoch check on top of the usual. Inlining everywhere would double the time to compile.
const HOT_FUNCTIONS: &str = include_str!("hot_functions.txt");
const LARGEST_INLINED: usize = 400;
const DEEPEST_INLINING: u32 = 5;

/// Functions whose one indirect call goes to this target, unless `tracemalloc` has hooked it.
const LIKELY_TARGETS: [(&str, &str); 4] = [
    ("PyObject_Malloc", "_PyMem_RawMalloc"),
    ("PyMem_Malloc", "_PyMem_RawMalloc"),
    ("PyObject_Free", "_PyMem_RawFree"),
    ("PyMem_Free", "_PyMem_RawFree"),
];

const LARGEST_BULK_OPERATION: i32 = 1 << 20;

pub(super) struct Translator<'a> {
    program: &'a Program<'a>,
    pub table: usize,
    pub stack_pointer: usize,
    /// The functions that have an index, in its order.
    pub functions: Vec<usize>,
    pub types: TypeSection,
    indexes: HashMap<usize, u32>,
    type_indexes: HashMap<FuncType, u32>,
    hot: HashSet<&'static str>,
    copy_in_pieces: usize,
    fill_in_pieces: usize,
}

/// A function being written.
struct Draft {
    parameters: u32,
    locals: Vec<ValType>,
    code: Vec<u8>,
    may_inline: bool,
    is_bulk_helper: bool,
}

impl Draft {
    fn add_local(&mut self, ty: ValType) -> u32 {
        self.locals.push(ty);
        self.next_local() - 1
    }

    fn next_local(&self) -> u32 {
        self.parameters + self.locals.len() as u32
    }

    fn add_declared_locals(&mut self, code: &FunctionBody<'_>) -> Result<()> {
        for group in code.get_locals_reader()? {
            let (count, ty) = group?;
            self.locals.extend(std::iter::repeat_n(
                RoundtripReencoder.val_type(ty)?,
                count as usize,
            ));
        }
        Ok(())
    }

    fn write(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.code)
    }
}

impl<'a> Translator<'a> {
    pub(super) fn new(program: &'a Program<'a>) -> Result<Self> {
        Ok(Self {
            program,
            table: program.table("__indirect_function_table")?,
            stack_pointer: program.global("__stack_pointer")?,
            functions: Vec::new(),
            types: TypeSection::new(),
            indexes: HashMap::new(),
            type_indexes: HashMap::new(),
            hot: HOT_FUNCTIONS
                .lines()
                .filter(|line| !line.starts_with('#'))
                .flat_map(str::split_whitespace)
                .collect(),
            copy_in_pieces: program.function("copy_in_pieces")?,
            fill_in_pieces: program.function("fill_in_pieces")?,
        })
    }

    pub(super) fn function_index(&mut self, function: usize) -> u32 {
        let function = self.program.resolve(function);
        *self.indexes.entry(function).or_insert_with(|| {
            self.functions.push(function);
            self.functions.len() as u32 - 1
        })
    }

    pub(super) fn type_index(&mut self, ty: &FuncType) -> Result<u32> {
        if !self.type_indexes.contains_key(ty) {
            self.type_indexes.insert(ty.clone(), self.types.len());
            self.types
                .ty()
                .func_type(&RoundtripReencoder.func_type(ty.clone())?);
        }
        Ok(self.type_indexes[ty])
    }

    pub(super) fn function(&mut self, id: usize) -> Result<Function> {
        let (program, source) = (self.program, &self.program.functions[id]);
        let mut draft = Draft {
            parameters: source.ty.params().len() as u32,
            locals: Vec::new(),
            code: Vec::new(),
            may_inline: self.hot.contains(source.name),
            is_bulk_helper: id == self.copy_in_pieces || id == self.fill_in_pieces,
        };
        match &source.body {
            Body::Code { scope, code } => {
                draft.add_declared_locals(code)?;
                self.splice(&mut draft, source.name, &program.scopes[*scope], code, 0, 0)?;
            }
            Body::EmptyList => {
                let list = MemArg {
                    offset: 0,
                    align: 2,
                    memory_index: 0,
                };
                draft
                    .write()
                    .local_get(0)
                    .i64_const(0)
                    .i64_store(list)
                    .end();
            }
            Body::Trap => _ = draft.write().unreachable().end(),
            Body::Forward(_) | Body::System(_) => bail!("function {id} has no body of its own"),
        }
        let mut function = Function::new_with_locals_types(draft.locals);
        function.raw(draft.code);
        Ok(function)
    }

    /// Writes a body whose locals start at `base`. It is inside `nesting` inlined calls.
    fn splice(
        &mut self,
        draft: &mut Draft,
        name: &str,
        scope: &Scope<'_>,
        code: &FunctionBody<'_>,
        base: u32,
        nesting: u32,
    ) -> Result<()> {
        let mut open_blocks = 0u32;
        let mut last_constant = None;
        for operator in code.get_operators_reader()? {
            let operator = operator?;
            let is_small =
                last_constant.is_some_and(|length| (0..=LARGEST_BULK_OPERATION).contains(&length));
            last_constant = if let Operator::I32Const { value } = operator {
                Some(value)
            } else {
                None
            };
            match operator {
                Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => {
                    open_blocks += 1
                }
                Operator::End => open_blocks = open_blocks.saturating_sub(1),
                _ => {}
            }
            match operator {
                Operator::LocalGet { local_index } => {
                    _ = draft.write().local_get(base + local_index)
                }
                Operator::LocalSet { local_index } => {
                    _ = draft.write().local_set(base + local_index)
                }
                Operator::LocalTee { local_index } => {
                    _ = draft.write().local_tee(base + local_index)
                }
                // The outermost label is the function's own, or the block of the inlined call.
                Operator::Return => _ = draft.write().br(open_blocks),
                Operator::Call { function_index } => {
                    self.call(draft, scope.functions[function_index as usize], nesting)?
                }
                Operator::MemoryCopy { .. } | Operator::MemoryFill { .. }
                    if !is_small && !draft.is_bulk_helper =>
                {
                    self.bulk_operation(draft, operator)?;
                }
                Operator::CallIndirect { .. }
                    if let Some((_, target)) = LIKELY_TARGETS.iter().find(|it| it.0 == name) =>
                {
                    self.likely_call(draft, scope, operator, target, nesting)?;
                }
                other => self.instruction(scope, other)?.encode(&mut draft.code),
            }
        }
        Ok(())
    }

    fn call(&mut self, draft: &mut Draft, function: usize, nesting: u32) -> Result<()> {
        let program = self.program;
        let callee = &program.functions[program.resolve(function)];
        let (scope, code) = match &callee.body {
            Body::Code { scope, code }
                if draft.may_inline
                    && nesting < DEEPEST_INLINING
                    && code.range().len() <= LARGEST_INLINED
                    && self.hot.contains(callee.name) =>
            {
                (&program.scopes[*scope], code)
            }
            _ => {
                draft.write().call(self.function_index(function));
                return Ok(());
            }
        };

        let base = draft.next_local();
        for ty in callee.ty.params() {
            draft.add_local(RoundtripReencoder.val_type(*ty)?);
        }
        let declared = draft.next_local();
        draft.add_declared_locals(code)?;
        for parameter in (base..declared).rev() {
            draft.write().local_set(parameter);
        }
        // The call may be in a loop, and its locals must start at zero each time.
        for local in declared..draft.next_local() {
            match draft.locals[(local - draft.parameters) as usize] {
                ValType::I32 => draft.write().i32_const(0).local_set(local),
                ValType::I64 => draft.write().i64_const(0).local_set(local),
                ValType::F32 => draft.write().f32_const(0.0.into()).local_set(local),
                ValType::F64 => draft.write().f64_const(0.0.into()).local_set(local),
                other => bail!("unexpected local of type {other:?}"),
            };
        }
        let result = match callee.ty.results() {
            [] => BlockType::Empty,
            [ty] => BlockType::Result(RoundtripReencoder.val_type(*ty)?),
            _ => bail!("{} has several results", callee.name),
        };
        draft.write().block(result);
        self.splice(draft, callee.name, scope, code, base, nesting + 1)
    }

    /// Makes an indirect call a direct one whenever it goes to `target`.
    fn likely_call(
        &mut self,
        draft: &mut Draft,
        scope: &Scope<'_>,
        call: Operator<'_>,
        target: &str,
        nesting: u32,
    ) -> Result<()> {
        let program = self.program;
        let found = program.tables[self.table]
            .iter()
            .find(|(_, id)| program.functions[**id].name == target);
        let (slot, id) = found.with_context(|| format!("{target} is not in the table"))?;
        let signature = BlockType::FunctionType(self.type_index(&program.functions[*id].ty)?);
        let pointer = draft.add_local(ValType::I32);
        draft
            .write()
            .local_tee(pointer)
            .i32_const(*slot as i32)
            .i32_eq()
            .if_(signature);
        self.call(draft, *id, nesting)?;
        draft.write().else_().local_get(pointer);
        self.instruction(scope, call)?.encode(&mut draft.code);
        draft.write().end();
        Ok(())
    }

    /// Sends a long copy or fill to `bulk.wat`.
    fn bulk_operation(&mut self, draft: &mut Draft, operator: Operator<'_>) -> Result<()> {
        let helper = if matches!(operator, Operator::MemoryCopy { .. }) {
            self.copy_in_pieces
        } else {
            self.fill_in_pieces
        };
        let takes_two = BlockType::FunctionType(
            self.type_index(&FuncType::new([wasmparser::ValType::I32; 2], []))?,
        );
        let length = draft.add_local(ValType::I32);
        draft
            .write()
            .local_tee(length)
            .i32_const(LARGEST_BULK_OPERATION)
            .i32_le_u()
            .if_(takes_two)
            .local_get(length);
        RoundtripReencoder
            .instruction(operator)?
            .encode(&mut draft.code);
        draft
            .write()
            .else_()
            .local_get(length)
            .call(self.function_index(helper))
            .end();
        Ok(())
    }

    fn instruction<'b>(
        &mut self,
        scope: &Scope<'_>,
        operator: Operator<'b>,
    ) -> Result<Instruction<'b>> {
        Ok(match operator {
            Operator::CallIndirect {
                type_index,
                table_index,
            } => {
                ensure!(
                    scope.tables[table_index as usize] == self.table,
                    "a call through a second table"
                );
                Instruction::CallIndirect {
                    type_index: self.type_index(&scope.types[type_index as usize])?,
                    table_index: 0,
                }
            }
            // After start-up only the stack pointer changes: every other global is an address.
            Operator::GlobalGet { global_index } => match scope.globals[global_index as usize] {
                global if global == self.stack_pointer => Instruction::GlobalGet(0),
                global => Instruction::I32Const(self.program.globals[global]),
            },
            Operator::GlobalSet { global_index } => {
                ensure!(
                    scope.globals[global_index as usize] == self.stack_pointer,
                    "a second mutable global"
                );
                Instruction::GlobalSet(0)
            }
            Operator::Block {
                blockty: wasmparser::BlockType::FuncType(_),
            }
            | Operator::Loop {
                blockty: wasmparser::BlockType::FuncType(_),
            }
            | Operator::If {
                blockty: wasmparser::BlockType::FuncType(_),
            }
            | Operator::ReturnCall { .. }
            | Operator::ReturnCallIndirect { .. }
            | Operator::RefFunc { .. } => {
                bail!("{operator:?} holds an index that is not translated")
            }
            other => RoundtripReencoder.instruction(other)?,
        })
    }
}
