//! Makes the image count what runs, for `benches/profile_guest.py`. No release has this.

use std::fmt::Write;

use anyhow::Result;
use wasmparser::{Operator, ValType};

use super::{
    code::{Code, at, call},
    link::{Body, Program},
};

/// The counters lie in this order, 8 MiB each: the text that names them, a word for each block, and
/// a hash table of indirect calls. `fsync` writes all three to its file.
const PART_BYTES: i32 = 8 << 20;

pub(super) struct Counters {
    start: i32,
    count_call: usize,
    names: String,
    blocks: i32,
    calls: i32,
}

impl Counters {
    pub(super) fn add_to<'a>(program: &mut Program<'a>, module: &'a [u8]) -> Result<Self> {
        let start = program.reserve(3 * PART_BYTES)?;
        program.add(module, &[("counters", start), ("part", PART_BYTES)])?;
        let fsync = program.function("fsync")?;
        program.functions[fsync].body = Body::Forward(program.function("write_counters")?);
        let mut names = String::new();
        for (slot, id) in &program.tables[program.table] {
            let name = program.functions[program.resolve(*id)].name;
            writeln!(names, "slot {slot} {name}")?;
        }
        Ok(Self {
            start,
            count_call: program.function("count_call")?,
            names,
            blocks: 0,
            calls: 0,
        })
    }

    pub(super) fn count(&mut self, name: &str, code: &mut Code<'_>) -> Result<()> {
        if name == "count_call" || name.is_empty() || name.contains(' ') {
            return Ok(());
        }
        let (blocks, calls) = (self.blocks, self.calls);
        let slot = code.add_local(ValType::I32);
        let mut is_first = true;
        for step in code.take_steps() {
            if std::mem::replace(&mut is_first, step.ends_a_block()) {
                let counter = at((self.start + PART_BYTES + 8 * self.blocks) as u64);
                self.blocks += 1;
                code.write(
                    0.0,
                    [
                        Operator::I32Const { value: 0 },
                        Operator::I32Const { value: 0 },
                        Operator::I64Load { memarg: counter },
                        Operator::I64Const { value: 1 },
                        Operator::I64Add,
                        Operator::I64Store { memarg: counter },
                    ],
                );
            }
            if let Operator::CallIndirect { .. } = step.operator {
                self.calls += 1;
                code.write(
                    0.0,
                    [
                        Operator::LocalTee { local_index: slot },
                        Operator::I32Const { value: self.calls },
                        call(self.count_call),
                        Operator::LocalGet { local_index: slot },
                    ],
                );
            }
            code.steps.push(step);
        }
        let (blocks, calls) = (self.blocks - blocks, self.calls - calls);
        Ok(writeln!(self.names, "function {blocks} {calls} {name}")?)
    }

    /// The text's address and bytes.
    pub(super) fn names(&self) -> (i32, &[u8]) {
        (self.start, self.names.as_bytes())
    }
}
