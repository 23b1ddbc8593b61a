//! Writes the reachable part of a linked program as one module.

use std::{borrow::Cow, collections::HashMap};

use anyhow::{Result, bail, ensure};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, GlobalSection, GlobalType, ImportSection,
    Instruction, MemArg, MemorySection, MemoryType, Module, RefType, TableSection, TableType,
    TypeSection, ValType,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{BlockType, FuncType, FunctionBody, Operator};

use super::link::{Body, Program, Scope};

const PAGE_BYTES: u64 = 65536;

pub(super) fn emit(program: &Program<'_>) -> Result<Vec<u8>> {
    let mut emitter = Emitter {
        program,
        table: program.table("__indirect_function_table")?,
        stack_pointer: program.global("__stack_pointer")?,
        indexes: HashMap::new(),
        functions: Vec::new(),
        type_indexes: HashMap::new(),
        types: TypeSection::new(),
    };

    let mut imports = ImportSection::new();
    for (id, function) in program.functions.iter().enumerate() {
        if let Body::System(name) = function.body {
            emitter.function_index(id);
            imports.import(
                "system",
                name,
                EntityType::Function(emitter.type_index(&function.ty)?),
            );
        }
    }

    let mut exports = ExportSection::new();
    exports.export(
        "run",
        ExportKind::Func,
        emitter.function_index(program.function("run")?),
    );
    exports.export("memory", ExportKind::Memory, 0);

    let slots = &program.tables[emitter.table];
    let mut elements = ElementSection::new();
    for run in slots
        .iter()
        .collect::<Vec<_>>()
        .chunk_by(|a, b| a.0 + 1 == *b.0)
    {
        let functions = run
            .iter()
            .map(|(_, function)| emitter.function_index(**function))
            .collect();
        elements.active(
            None,
            &ConstExpr::i32_const(*run[0].0 as i32),
            Elements::Functions(Cow::Owned(functions)),
        );
    }
    let table_size = slots.keys().last().map_or(0, |last| u64::from(last + 1));
    let mut tables = TableSection::new();
    tables.table(TableType {
        element_type: RefType::FUNCREF,
        table64: false,
        minimum: table_size,
        maximum: Some(table_size),
        shared: false,
    });

    // Emitting a function queues those that it calls, so whatever is never reached is left out.
    let mut functions = FunctionSection::new();
    let mut code = CodeSection::new();
    while let Some(&id) = emitter
        .functions
        .get((imports.len() + functions.len()) as usize)
    {
        functions.function(emitter.type_index(&program.functions[id].ty)?);
        code.function(&emitter.function(id)?);
    }

    // One more page, which the allocator does not know of, holds the entry that `readdir` returns.
    let mut memories = MemorySection::new();
    memories.memory(MemoryType {
        minimum: program.memory_pages + 1,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    });
    let mut globals = GlobalSection::new();
    let i32_global = |mutable| GlobalType {
        val_type: ValType::I32,
        mutable,
        shared: false,
    };
    globals.global(
        i32_global(true),
        &ConstExpr::i32_const(program.globals[emitter.stack_pointer]),
    );
    for (name, address) in [
        ("errno", program.globals[program.global("libc.so:errno")?]),
        ("dirent", i32::try_from(program.memory_pages * PAGE_BYTES)?),
    ] {
        exports.export(name, ExportKind::Global, globals.len());
        globals.global(i32_global(false), &ConstExpr::i32_const(address));
    }

    let mut module = Module::new();
    module
        .section(&emitter.types)
        .section(&imports)
        .section(&functions)
        .section(&tables)
        .section(&memories);
    module
        .section(&globals)
        .section(&exports)
        .section(&elements)
        .section(&code)
        .section(&snapshot(program));
    Ok(module.finish())
}

/// The memory at the snapshot, as one segment that the host can map copy-on-write.
fn snapshot(program: &Program<'_>) -> DataSection {
    let mut memory = Vec::new();
    for &(address, bytes) in &program.data {
        let range = address as usize..address as usize + bytes.len();
        memory.resize(memory.len().max(range.end), 0);
        memory[range].copy_from_slice(bytes);
    }
    // What lies below the stack pointer is dead stack.
    let start = program
        .global("__stack_pointer")
        .map_or(0, |global| program.globals[global]);
    let mut data = DataSection::new();
    data.active(
        0,
        &ConstExpr::i32_const(start),
        memory.drain(start as usize..),
    );
    data
}

struct Emitter<'a> {
    program: &'a Program<'a>,
    table: usize,
    stack_pointer: usize,
    indexes: HashMap<usize, u32>,
    functions: Vec<usize>,
    type_indexes: HashMap<FuncType, u32>,
    types: TypeSection,
}

impl Emitter<'_> {
    fn function_index(&mut self, function: usize) -> u32 {
        let function = self.program.resolve(function);
        *self.indexes.entry(function).or_insert_with(|| {
            self.functions.push(function);
            self.functions.len() as u32 - 1
        })
    }

    fn type_index(&mut self, ty: &FuncType) -> Result<u32> {
        if !self.type_indexes.contains_key(ty) {
            self.type_indexes.insert(ty.clone(), self.types.len());
            self.types
                .ty()
                .func_type(&RoundtripReencoder.func_type(ty.clone())?);
        }
        Ok(self.type_indexes[ty])
    }

    fn function(&mut self, id: usize) -> Result<Function> {
        let program = self.program;
        let mut function = Function::new([]);
        match &program.functions[id].body {
            Body::Code { scope, code } => return self.translate(&program.scopes[*scope], code),
            Body::EmptyList => {
                let list = MemArg {
                    offset: 0,
                    align: 2,
                    memory_index: 0,
                };
                function
                    .instructions()
                    .local_get(0)
                    .i64_const(0)
                    .i64_store(list)
                    .end()
            }
            Body::Trap => function.instructions().unreachable().end(),
            Body::Forward(_) | Body::System(_) => bail!("function {id} has no body of its own"),
        };
        Ok(function)
    }

    fn translate(&mut self, scope: &Scope<'_>, code: &FunctionBody<'_>) -> Result<Function> {
        let mut function = RoundtripReencoder.new_function_with_parsed_locals(code)?;
        for operator in code.get_operators_reader()? {
            function.instruction(&self.instruction(scope, operator?)?);
        }
        Ok(function)
    }

    fn instruction<'b>(
        &mut self,
        scope: &Scope<'_>,
        operator: Operator<'b>,
    ) -> Result<Instruction<'b>> {
        Ok(match operator {
            Operator::Call { function_index } => {
                Instruction::Call(self.function_index(scope.functions[function_index as usize]))
            }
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
                blockty: BlockType::FuncType(_),
            }
            | Operator::Loop {
                blockty: BlockType::FuncType(_),
            }
            | Operator::If {
                blockty: BlockType::FuncType(_),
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
