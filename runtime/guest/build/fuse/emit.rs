//! Writes the reachable part of a linked program as one module.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use wasm_encoder::{
    BranchHint, BranchHints, CodeSection, ConstExpr, DataSection, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, GlobalSection, GlobalType, ImportSection,
    MemorySection, MemoryType, Module, NameMap, NameSection, TypeSection, ValType,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::Operator;

use super::{
    code::{COUNTDOWN, Code, Types, call},
    dispatch::Dispatch,
    link::{Body, Program},
};

/// `dirent` is the address of room for the entry that `readdir` returns.
pub(super) fn emit(
    program: &Program<'_>,
    bodies: BTreeMap<usize, Code<'_>>,
    mut types: Types,
    dispatch: &Dispatch,
    memory: &[u8],
    dirent: i32,
) -> Result<Vec<u8>> {
    let mut imports = ImportSection::new();
    let mut ids = Vec::new();
    for (id, function) in program.functions.iter().enumerate() {
        if let Body::System(name) = function.body {
            ids.push(id);
            imports.import(
                "system",
                name,
                EntityType::Function(types.index(&function.ty)),
            );
        }
    }
    // The busiest come first, so that they lie together in the machine code.
    let mut bodies = Vec::from_iter(bodies);
    bodies.sort_by_key(|(_, body)| std::cmp::Reverse(body.steps[0].runs as u64));
    ids.extend(bodies.iter().map(|(id, _)| id));
    let indexes = HashMap::from_iter(ids.iter().copied().zip(0..));

    let mut exports = ExportSection::new();
    exports.export("run", ExportKind::Func, indexes[&program.function("run")?]);
    exports.export("memory", ExportKind::Memory, 0);
    exports.export("countdown", ExportKind::Global, COUNTDOWN);

    let mut functions = FunctionSection::new();
    let (mut code, mut hints) = (CodeSection::new(), BranchHints::new());
    let mut dispatched = Vec::new();
    for (id, body) in bodies {
        functions.function(types.index(&program.functions[id].ty));
        let (function, branches) = encode(body, &indexes, &mut dispatched)?;
        code.function(&function);
        if !branches.is_empty() {
            hints.function_hints(indexes[&id], branches);
        }
    }
    for ty in dispatched {
        let (ty, function) = dispatch.dispatcher(ty, &types, &indexes);
        functions.function(types.index(&ty));
        code.function(&function);
    }
    let mut type_section = TypeSection::new();
    for ty in types.list {
        type_section
            .ty()
            .func_type(&RoundtripReencoder.func_type(ty)?);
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
    for global in program.mutable_globals {
        globals.global(
            i32_global(true),
            &ConstExpr::i32_const(program.globals[global]),
        );
    }
    for (name, address) in [
        ("errno", program.globals[program.global("libc.so:errno")?]),
        ("dirent", dirent),
    ] {
        exports.export(name, ExportKind::Global, globals.len());
        globals.global(i32_global(false), &ConstExpr::i32_const(address));
    }

    // One segment, which the host can map copy-on-write. What lies below the stack pointer is dead stack.
    let start = program.globals[program.mutable_globals[0]];
    let mut data = DataSection::new();
    let live = memory[start as usize..].iter().copied();
    data.active(0, &ConstExpr::i32_const(start), live);

    // For profilers.
    let mut function_names = NameMap::new();
    for (index, id) in (0..).zip(&ids) {
        function_names.append(index, program.functions[*id].name);
    }
    let mut names = NameSection::new();
    names.functions(&function_names);

    let mut module = Module::new();
    module
        .section(&type_section)
        .section(&imports)
        .section(&functions)
        .section(&memories);
    module
        .section(&globals)
        .section(&exports)
        .section(&hints)
        .section(&code)
        .section(&data)
        .section(&names);
    Ok(module.finish())
}

/// `dispatched` collects the types of indirect calls, whose dispatchers follow the other functions.
fn encode(
    body: Code<'_>,
    indexes: &HashMap<usize, u32>,
    dispatched: &mut Vec<u32>,
) -> Result<(Function, Vec<BranchHint>)> {
    let locals = body.locals[body.parameters as usize..].iter();
    let locals = locals.map(|ty| RoundtripReencoder.val_type(*ty));
    let mut function = Function::new_with_locals_types(locals.collect::<Result<Vec<_>, _>>()?);
    let mut hints = Vec::new();
    for mut step in body.steps {
        if let Operator::Call { function_index } = &mut step.operator {
            *function_index = indexes[&(*function_index as usize)];
        } else if let Operator::CallIndirect { type_index, .. } = step.operator {
            let known = dispatched.iter().position(|ty| *ty == type_index);
            step.operator = call(indexes.len() + known.unwrap_or(dispatched.len()));
            dispatched.extend(known.is_none().then_some(type_index));
        }
        hints.extend(step.hint.map(|is_taken| BranchHint {
            branch_func_offset: function.byte_len() as u32,
            branch_hint_value: is_taken.into(),
        }));
        function.instruction(&RoundtripReencoder.instruction(step.operator)?);
    }
    Ok((function, hints))
}
