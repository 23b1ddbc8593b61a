//! Instantiates a component's core modules on paper, which resolves every import.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use wasmparser::{
    CanonicalFunction, ComponentAlias, ConstExpr, DataKind, ElementItems, ElementKind,
    ExternalKind, FuncType, FunctionBody, Instance, KnownCustom, Name, Operator, Parser, Payload,
    TypeRef,
};

const PAGE_BYTES: u64 = 65536;

/// Everything that the modules define, in shared index spaces.
#[derive(Default)]
pub(super) struct Program<'a> {
    pub functions: Vec<Function<'a>>,
    /// The values at the snapshot.
    pub globals: Vec<i32>,
    /// The stack pointer and the countdown.
    pub mutable_globals: [usize; 2],
    pub tables: Vec<BTreeMap<u32, usize>>,
    /// The one of `tables` that indirect calls go through.
    pub table: usize,
    pub data: Vec<(i32, &'a [u8])>,
    pub memory_pages: u64,
    pub scopes: Vec<Scope<'a>>,
}

#[derive(Clone)]
pub(super) struct Function<'a> {
    pub ty: FuncType,
    pub name: &'a str,
    pub body: Body<'a>,
}

#[derive(Clone)]
pub(super) enum Body<'a> {
    Code {
        scope: usize,
        code: FunctionBody<'a>,
    },
    /// Does nothing but call this function.
    Forward(usize),
    System(&'static str),
    /// Stores an empty list at its argument: there are no arguments and no environment.
    EmptyList,
    Trap,
}

/// One module's own index spaces, as indexes into the program's.
#[derive(Default)]
pub(super) struct Scope<'a> {
    pub types: Vec<FuncType>,
    pub functions: Vec<usize>,
    pub globals: Vec<usize>,
    pub tables: Vec<usize>,
    exports: Exports<'a>,
}

type Exports<'a> = HashMap<&'a str, Item>;

#[derive(Clone, Copy)]
enum Item {
    Function(usize),
    Global(usize),
    Table(usize),
    /// The one memory, or a function that the component takes from outside.
    Other,
}

impl<'a> Program<'a> {
    pub(super) fn link(component: &'a [u8]) -> Result<Self> {
        let mut program = Self::default();
        let mut modules = Vec::new();
        let mut instances: Vec<Exports<'a>> = Vec::new();
        let mut items: HashMap<u8, Vec<Item>> = HashMap::new();
        let mut depth = 0;

        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::ModuleSection {
                    unchecked_range, ..
                } => modules.push(&component[unchecked_range]),
                Payload::InstanceSection(section) => {
                    for instance in section {
                        instances.push(match instance? {
                            Instance::Instantiate { module_index, args } => {
                                let args = args
                                    .iter()
                                    .map(|arg| (arg.name, &instances[arg.index as usize]));
                                program
                                    .instantiate(modules[module_index as usize], &args.collect())?
                            }
                            Instance::FromExports(exports) => exports
                                .iter()
                                .map(|export| {
                                    (
                                        export.name,
                                        items[&(export.kind as u8)][export.index as usize],
                                    )
                                })
                                .collect(),
                        });
                    }
                }
                Payload::ComponentAliasSection(section) => {
                    for alias in section {
                        if let ComponentAlias::CoreInstanceExport {
                            kind,
                            instance_index,
                            name,
                        } = alias?
                        {
                            items
                                .entry(kind as u8)
                                .or_default()
                                .push(instances[instance_index as usize][name]);
                        }
                    }
                }
                Payload::ComponentCanonicalSection(section) => {
                    for function in section {
                        if !matches!(function?, CanonicalFunction::Lift { .. }) {
                            items
                                .entry(ExternalKind::Func as u8)
                                .or_default()
                                .push(Item::Other);
                        }
                    }
                }
                _ => {}
            }
        }
        program.table = program.find_table("__indirect_function_table")?;
        program.mutable_globals = [program.global("__stack_pointer")?, program.globals.len()];
        program.globals.push(0);
        Ok(program)
    }

    /// The address of more memory, which dlmalloc does not know of.
    pub(super) fn reserve(&mut self, bytes: i32) -> Result<i32> {
        let start = i32::try_from(self.memory_pages * PAGE_BYTES)?;
        self.memory_pages += u64::try_from(bytes)?.div_ceil(PAGE_BYTES);
        Ok(start)
    }

    /// Adds a module of ours. It may import the memory, the countdown, these constants and any function.
    pub(super) fn add(&mut self, module: &'a [u8], constants: &[(&'a str, i32)]) -> Result<()> {
        let functions = self
            .functions
            .iter()
            .enumerate()
            .map(|(id, function)| (function.name, Item::Function(id)));
        let mut env: Exports<'a> = functions.chain([("memory", Item::Other)]).collect();
        env.insert("countdown", Item::Global(self.mutable_globals[1]));
        for &(name, value) in constants {
            env.insert(name, Item::Global(self.globals.len()));
            self.globals.push(value);
        }
        self.instantiate(module, &[("env", &env)].into()).map(drop)
    }

    fn instantiate(
        &mut self,
        module: &'a [u8],
        args: &HashMap<&str, &Exports<'a>>,
    ) -> Result<Exports<'a>> {
        let mut scope = Scope::default();
        let mut next_body = 0;

        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(section) => {
                    scope.types = section
                        .into_iter_err_on_gc_types()
                        .collect::<Result<_, _>>()?;
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        match (import.ty, args[import.module][import.name]) {
                            (TypeRef::Func(ty), _)
                                if import.module.starts_with("wasi:cli/environment") =>
                            {
                                self.define(&mut scope, ty, Body::EmptyList);
                            }
                            (TypeRef::Func(ty), Item::Other) => {
                                self.define(&mut scope, ty, Body::Trap)
                            }
                            (_, Item::Function(function)) => scope.functions.push(function),
                            (_, Item::Global(global)) => scope.globals.push(global),
                            (_, Item::Table(table)) => scope.tables.push(table),
                            (_, Item::Other) => {}
                        }
                    }
                }
                Payload::FunctionSection(section) => {
                    next_body = self.functions.len();
                    for ty in section {
                        self.define(&mut scope, ty?, Body::Trap);
                    }
                }
                Payload::CodeSectionEntry(code) => {
                    self.functions[next_body].body = Body::Code {
                        scope: self.scopes.len(),
                        code,
                    };
                    next_body += 1;
                }
                Payload::TableSection(section) => {
                    for _ in 0..section.count() {
                        scope.tables.push(self.tables.len());
                        self.tables.push(BTreeMap::new());
                    }
                }
                Payload::MemorySection(section) => {
                    for memory in section {
                        ensure!(self.memory_pages == 0, "the component has several memories");
                        self.memory_pages = memory?.initial;
                    }
                }
                Payload::GlobalSection(section) => {
                    for global in section {
                        let value = self.evaluate(&scope, &global?.init_expr)?;
                        scope.globals.push(self.globals.len());
                        self.globals.push(value);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        let index = export.index as usize;
                        let item = match export.kind {
                            ExternalKind::Func => Item::Function(scope.functions[index]),
                            ExternalKind::Global => Item::Global(scope.globals[index]),
                            ExternalKind::Table => Item::Table(scope.tables[index]),
                            _ => Item::Other,
                        };
                        scope.exports.insert(export.name, item);
                    }
                }
                Payload::ElementSection(section) => {
                    for element in section {
                        let element = element?;
                        let (
                            ElementKind::Active {
                                table_index,
                                offset_expr,
                            },
                            ElementItems::Functions(functions),
                        ) = (element.kind, element.items)
                        else {
                            bail!("unexpected kind of element segment");
                        };
                        let start = self.evaluate(&scope, &offset_expr)? as u32;
                        let table =
                            &mut self.tables[scope.tables[table_index.unwrap_or(0) as usize]];
                        for (slot, function) in (start..).zip(functions) {
                            table.insert(slot, scope.functions[function? as usize]);
                        }
                    }
                }
                Payload::DataSection(section) => {
                    for data in section {
                        let data = data?;
                        let DataKind::Active { offset_expr, .. } = data.kind else {
                            bail!("unexpected passive data segment");
                        };
                        self.data
                            .push((self.evaluate(&scope, &offset_expr)?, data.data));
                    }
                }
                Payload::CustomSection(section) => {
                    let KnownCustom::Name(names) = section.as_known() else {
                        continue;
                    };
                    for subsection in names {
                        let Name::Function(functions) = subsection? else {
                            continue;
                        };
                        for naming in functions {
                            let naming = naming?;
                            let function =
                                &mut self.functions[scope.functions[naming.index as usize]];
                            if function.name.is_empty() {
                                function.name = naming.name;
                            }
                        }
                    }
                }
                Payload::StartSection { .. } => bail!("the snapshot left a start function"),
                _ => {}
            }
        }
        let exports = scope.exports.clone();
        self.scopes.push(scope);
        Ok(exports)
    }

    fn define(&mut self, scope: &mut Scope<'a>, ty: u32, body: Body<'a>) {
        scope.functions.push(self.functions.len());
        self.functions.push(Function {
            ty: scope.types[ty as usize].clone(),
            name: "",
            body,
        });
    }

    fn evaluate(&self, scope: &Scope<'a>, expression: &ConstExpr<'a>) -> Result<i32> {
        // With addition as the only operation, the value is the sum of the operands.
        let operands =
            expression
                .get_operators_reader()
                .into_iter()
                .map(|operator| match operator? {
                    Operator::I32Const { value } => Ok(value),
                    Operator::GlobalGet { global_index } => {
                        Ok(self.globals[scope.globals[global_index as usize]])
                    }
                    Operator::I32Add | Operator::End => Ok(0),
                    other => bail!("unexpected {other:?} in a constant expression"),
                });
        operands.sum()
    }

    /// The linker breaks cycles between libraries with functions that call a fixed table slot.
    pub(super) fn skip_trampolines(&mut self) -> Result<()> {
        for function in &mut self.functions {
            let Body::Code { scope, code } = &function.body else {
                continue;
            };
            let arity = function.ty.params().len();
            let start = code
                .get_operators_reader()?
                .into_iter()
                .take(arity + 4)
                .collect::<Result<Vec<_>, _>>()?;
            let passes_arguments = (0..arity as u32)
                .zip(&start)
                .all(|(local_index, operator)| *operator == Operator::LocalGet { local_index });
            if let Some(
                [
                    Operator::I32Const { value },
                    Operator::CallIndirect { table_index, .. },
                    Operator::End,
                ],
            ) = start.get(arity..)
                && passes_arguments
            {
                let table = &self.tables[self.scopes[*scope].tables[*table_index as usize]];
                function.body = table
                    .get(&(*value as u32))
                    .map_or(Body::Trap, |target| Body::Forward(*target));
            }
        }
        Ok(())
    }

    /// The memory at the snapshot.
    pub(super) fn memory(&self) -> Vec<u8> {
        let mut memory = Vec::new();
        for &(address, bytes) in &self.data {
            let range = address as usize..address as usize + bytes.len();
            memory.resize(memory.len().max(range.end), 0);
            memory[range].copy_from_slice(bytes);
        }
        memory
    }

    /// The function that a call of `function` ends up in.
    pub(super) fn resolve(&self, mut function: usize) -> usize {
        while let Body::Forward(target) = self.functions[function].body {
            function = target;
        }
        function
    }

    fn export(&self, name: &str) -> Result<Item> {
        let found = self.scopes.iter().find_map(|scope| scope.exports.get(name));
        found
            .copied()
            .with_context(|| format!("nothing exports {name}"))
    }

    pub(super) fn function(&self, name: &str) -> Result<usize> {
        let Item::Function(function) = self.export(name)? else {
            bail!("{name} is not a function")
        };
        Ok(self.resolve(function))
    }

    /// Finds a function, exported or not, whose body is about to be replaced. Modules that are
    /// added from now on get a copy of it under its name.
    pub(super) fn set_aside(&mut self, name: &str) -> Result<usize> {
        let named = || self.functions.iter().position(|it| it.name == name);
        let found = self.function(name).ok().or_else(named);
        let id = found.with_context(|| format!("no function is named {name}"))?;
        self.functions.push(self.functions[id].clone());
        Ok(id)
    }

    /// Of one of CPython's variables.
    pub(super) fn python_address(&self, name: &str) -> Result<i32> {
        Ok(self.globals[self.global(&format!("libpython3.14.so:{name}"))?])
    }

    pub(super) fn global(&self, name: &str) -> Result<usize> {
        let Item::Global(global) = self.export(name)? else {
            bail!("{name} is not a global")
        };
        Ok(global)
    }

    fn find_table(&self, name: &str) -> Result<usize> {
        let Item::Table(table) = self.export(name)? else {
            bail!("{name} is not a table")
        };
        Ok(table)
    }
}
