//! Writes the reachable part of a linked program as one module.

use std::borrow::Cow;

use anyhow::Result;
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, EntityType, ExportKind,
    ExportSection, FunctionSection, GlobalSection, GlobalType, ImportSection, MemorySection,
    MemoryType, Module, NameMap, NameSection, RefType, TableSection, TableType, ValType,
};

use super::{
    link::{Body, Program},
    translate::Translator,
};

/// `dirent` is the address of room for the entry that `readdir` returns.
pub(super) fn emit(program: &Program<'_>, dirent: i32) -> Result<Vec<u8>> {
    let mut translator = Translator::new(program)?;

    let mut imports = ImportSection::new();
    for (id, function) in program.functions.iter().enumerate() {
        if let Body::System(name) = function.body {
            translator.function_index(id);
            imports.import(
                "system",
                name,
                EntityType::Function(translator.type_index(&function.ty)?),
            );
        }
    }

    let mut exports = ExportSection::new();
    exports.export(
        "run",
        ExportKind::Func,
        translator.function_index(program.function("run")?),
    );
    exports.export("memory", ExportKind::Memory, 0);

    let slots = &program.tables[translator.table];
    let mut elements = ElementSection::new();
    for run in slots
        .iter()
        .collect::<Vec<_>>()
        .chunk_by(|a, b| a.0 + 1 == *b.0)
    {
        let functions = run
            .iter()
            .map(|(_, function)| translator.function_index(**function))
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
    while let Some(&id) = translator
        .functions
        .get((imports.len() + functions.len()) as usize)
    {
        functions.function(translator.type_index(&program.functions[id].ty)?);
        code.function(&translator.function(id)?);
    }

    let mut memories = MemorySection::new();
    memories.memory(MemoryType {
        minimum: program.memory_pages,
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
        &ConstExpr::i32_const(program.globals[translator.stack_pointer]),
    );
    for (name, address) in [
        ("errno", program.globals[program.global("libc.so:errno")?]),
        ("dirent", dirent),
    ] {
        exports.export(name, ExportKind::Global, globals.len());
        globals.global(i32_global(false), &ConstExpr::i32_const(address));
    }

    // For profilers.
    let mut function_names = NameMap::new();
    for (index, id) in (0..).zip(&translator.functions) {
        function_names.append(index, program.functions[*id].name);
    }
    let mut names = NameSection::new();
    names.functions(&function_names);

    let mut module = Module::new();
    module
        .section(&translator.types)
        .section(&imports)
        .section(&functions)
        .section(&tables)
        .section(&memories);
    module
        .section(&globals)
        .section(&exports)
        .section(&elements)
        .section(&code)
        .section(&snapshot(program))
        .section(&names);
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
