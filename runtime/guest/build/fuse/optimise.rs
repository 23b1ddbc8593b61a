//! Takes each function that can be reached through the passes that make it faster.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use wasmparser::Operator;

use super::{
    code::{Code, Types, call},
    counting::Counters,
    hints, inline,
    link::{Body, Program},
    offsets,
    profile::Profile,
};

/// wasmtime writes out a copy of a known length up to this.
const LONGEST_PLAIN_COPY: i32 = 128;

/// Where `_PyRuntime` has the hook that is told of each object made and freed. Only `tracemalloc`
/// sets it, to trace a reused object to its latest line, and does without.
const REFERENCE_TRACER: u64 = 5672;

pub(super) struct Optimiser<'a, 'b> {
    program: &'b Program<'a>,
    counters: Option<&'b mut Counters>,
    types: Types,
    /// The functions of the profile, before inlining.
    busy: HashMap<usize, Code<'a>>,
    /// `copy` and `fill` of `bulk.wat`.
    bulk: [usize; 2],
    python_runtime: i32,
}

impl<'a, 'b> Optimiser<'a, 'b> {
    pub(super) fn new(
        program: &'b Program<'a>,
        counters: Option<&'b mut Counters>,
    ) -> Result<Self> {
        let mut optimiser = Self {
            program,
            counters,
            types: Types::default(),
            busy: HashMap::new(),
            bulk: [program.function("copy")?, program.function("fill")?],
            python_runtime: program.python_address("_PyRuntime")?,
        };
        if optimiser.counters.is_none() {
            optimiser.follow(&Profile::parse(include_str!("profile.txt")))?;
        }
        Ok(optimiser)
    }

    fn follow(&mut self, profile: &Profile<'a>) -> Result<()> {
        let program = self.program;
        let slots = program.tables[program.table].iter().map(|(slot, id)| {
            let id = program.resolve(*id);
            (program.functions[id].name, (*slot, id))
        });
        let slots = slots.collect();
        for (id, function) in program.functions.iter().enumerate() {
            if !matches!(function.body, Body::Code { .. }) || !profile.lists(function.name) {
                continue;
            }
            let mut code = self.read(id)?;
            if let Some(targets) = profile.apply(function.name, &mut code) {
                offsets::fold(&mut code, program);
                hints::add(&mut code);
                inline::call_directly(&mut code, targets, &slots, program, &mut self.types);
                self.busy.insert(id, code);
            }
        }
        Ok(())
    }

    pub(super) fn reachable_code(mut self) -> Result<(BTreeMap<usize, Code<'a>>, Types)> {
        let program = self.program;
        let slots = program.tables[program.table].values();
        let mut wanted = Vec::from_iter(slots.map(|id| program.resolve(*id)));
        wanted.extend([program.function("run")?, program.function("yield_if_due")?]);
        let mut bodies = BTreeMap::new();
        while let Some(id) = wanted.pop() {
            let function = &program.functions[id];
            if bodies.contains_key(&id) || matches!(function.body, Body::System(_)) {
                continue;
            }
            let mut code = match self.busy.get(&id) {
                Some(code) => inline::inline(code, &self.busy, program, &mut self.types),
                None => self.read(id)?,
            };
            if let Some(counters) = &mut self.counters {
                counters.count(function.name, &mut code)?;
            }
            wanted.extend(code.callees());
            bodies.insert(id, code);
        }
        Ok((bodies, self.types))
    }

    /// With the changes that every function gets. They add and remove no blocks.
    fn read(&mut self, id: usize) -> Result<Code<'a>> {
        let mut code = Code::read(self.program, id, &mut self.types)?;
        let is_bulk = matches!(self.program.functions[id].name, "copy_long" | "fill_other");
        for position in 1..code.steps.len() {
            let constant = match code.steps[position - 1].operator {
                Operator::I32Const { value } => Some(value),
                _ => None,
            };
            let is_short = || constant.is_some_and(|it| (0..=LONGEST_PLAIN_COPY).contains(&it));
            code.steps[position].operator = match code.steps[position].operator {
                Operator::MemoryCopy { .. } if !is_bulk && !is_short() => call(self.bulk[0]),
                Operator::MemoryFill { .. } if !is_bulk => call(self.bulk[1]),
                Operator::I32Load { memarg }
                    if memarg.offset == REFERENCE_TRACER
                        && constant == Some(self.python_runtime) =>
                {
                    code.steps[position - 1].operator = Operator::Nop;
                    Operator::I32Const { value: 0 }
                }
                _ => continue,
            };
        }
        Ok(code)
    }
}
