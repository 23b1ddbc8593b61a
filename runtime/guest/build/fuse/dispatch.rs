//! Indirect calls without a table, whose entries wasmtime would fill in again for each instance.
//!
//! Each type of function gets a dispatcher, which takes the arguments and then the pointer. It
//! reads the pointer's rank from memory, and jumps to the function of that rank if it has its type.

use std::collections::{BTreeMap, HashMap};

use wasm_encoder::{BlockType, Function, MemArg};
use wasmparser::{FuncType, ValType};

use super::{code::Types, link::Program};

pub(super) struct Dispatch {
    /// By type: the first rank, and the functions.
    targets: BTreeMap<u32, (u16, Vec<usize>)>,
    /// Two bytes for each pointer, to be put at `address`. No function has rank 0.
    pub ranks: Vec<u8>,
    pub address: i32,
}

impl Dispatch {
    pub(super) fn new(program: &Program<'_>, types: &mut Types, address: i32) -> Self {
        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        for (pointer, id) in &program.tables[program.table] {
            let id = program.resolve(*id);
            let ty = types.index(&program.functions[id].ty);
            by_type.entry(ty).or_default().push((*pointer as usize, id));
        }
        let (mut targets, mut ranks, mut rank) = (BTreeMap::new(), Vec::new(), 1u16);
        for (ty, functions) in by_type {
            targets.insert(ty, (rank, Vec::from_iter(functions.iter().map(|it| it.1))));
            for (pointer, _) in functions {
                ranks.resize(ranks.len().max(pointer + 1), [0; 2]);
                ranks[pointer] = rank.to_le_bytes();
                rank += 1;
            }
        }
        Self {
            targets,
            ranks: ranks.into_flattened(),
            address,
        }
    }

    /// The type and the body of the dispatcher for one of `types`.
    pub(super) fn dispatcher(
        &self,
        ty: u32,
        types: &Types,
        indexes: &HashMap<usize, u32>,
    ) -> (FuncType, Function) {
        let called = &types.list[ty as usize];
        let pointer = called.params().len() as u32;
        let (first, functions) = self.targets.get(&ty).cloned().unwrap_or_default();
        let count = functions.len() as u32;
        let mut function = Function::new([]);
        let mut code = function.instructions();
        for _ in 0..=count {
            code.block(BlockType::Empty);
        }
        let rank = MemArg {
            offset: 0,
            align: 1,
            memory_index: 0,
        };
        code.local_get(pointer).i32_const(1).i32_shl();
        code.i32_const(self.address).i32_add().i32_load16_u(rank);
        code.i32_const(first.into()).i32_sub();
        code.br_table(0..count, count).end();
        for id in functions {
            for argument in 0..pointer {
                code.local_get(argument);
            }
            code.return_call(indexes[&id]).end();
        }
        code.unreachable().end();
        let parameters = called.params().iter().copied().chain([ValType::I32]);
        (
            FuncType::new(parameters, called.results().iter().copied()),
            function,
        )
    }
}
