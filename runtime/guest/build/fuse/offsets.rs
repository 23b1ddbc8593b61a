//! Moves small constants that are added to an address into the load or store that uses it.
//!
//! CPython is compiled with wrapping pointers, so each field's address is computed apart, and takes
//! a register. This subtracts the constant again and gives it as the offset, and Cranelift cancels
//! the two. The result differs only for an address below [`LIMIT`], and no object lies there.

use std::collections::HashMap;

use wasmparser::{
    BlockType, ContType, FrameKind, FuncType, MemArg, ModuleArity, Operator, RefType, SubType,
    ValType,
};

use super::{
    code::{Code, branch_depths},
    link::Program,
};

const LIMIT: i32 = 1024;

#[derive(Clone, Copy)]
enum Value {
    Constant(i32),
    /// Something, plus this.
    Sum(i32),
    Unknown,
}

pub(super) fn fold(code: &mut Code<'_>, program: &Program<'_>) {
    let steps = code.take_steps();
    let operators = Vec::from_iter(steps.iter().map(|step| &step.operator));
    let added = added_to_addresses(&operators, program);
    let mut spares = HashMap::new();
    for (mut step, added) in steps.into_iter().zip(added) {
        if let (Some(value), Some((memarg, stored))) = (added, access(&mut step.operator)) {
            memarg.offset += value as u64;
            let spare = stored.map(|ty| *spares.entry(ty).or_insert_with(|| code.add_local(ty)));
            let (put, get) = spare
                .map(|local_index| {
                    let put = Operator::LocalSet { local_index };
                    (put, Operator::LocalGet { local_index })
                })
                .unzip();
            let subtract = [Operator::I32Const { value: -value }, Operator::I32Add];
            code.write(step.runs, put.into_iter().chain(subtract).chain(get));
        }
        code.steps.push(step);
    }
}

/// For each load and store, the constant that its address has on every way to it.
fn added_to_addresses(operators: &[&Operator<'_>], program: &Program<'_>) -> Vec<Option<i32>> {
    let mut added = vec![None; operators.len()];
    // The top of the operand stack, since the last branch or label.
    let mut stack: Vec<Value> = Vec::new();
    // With the position at which each was set.
    let mut locals: HashMap<u32, (usize, Value)> = HashMap::new();
    // For each open label, the position of the first branch to it.
    let mut labels: Vec<Option<usize>> = vec![None];
    for (position, operator) in operators.iter().copied().enumerate() {
        let mut pop = || stack.pop().unwrap_or(Value::Unknown);
        match operator {
            Operator::I32Const { value } => stack.push(Value::Constant(*value)),
            Operator::I32Add => {
                let sum = match (pop(), pop()) {
                    (Value::Constant(a), Value::Constant(b)) => Value::Constant(a.wrapping_add(b)),
                    (Value::Constant(a), Value::Sum(b)) => Value::Sum(a.wrapping_add(b)),
                    (Value::Constant(a), Value::Unknown) => Value::Sum(a),
                    _ => Value::Unknown,
                };
                stack.push(sum);
            }
            Operator::LocalGet { local_index } => {
                stack.push(locals.get(local_index).map_or(Value::Unknown, |it| it.1));
            }
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                let value = pop();
                locals.insert(*local_index, (position, value));
                stack.extend(matches!(operator, Operator::LocalTee { .. }).then_some(value));
            }
            Operator::Call { function_index } => {
                let ty = &program.functions[*function_index as usize].ty;
                stack.truncate(stack.len().saturating_sub(ty.params().len()));
                stack.extend(ty.results().iter().map(|_| Value::Unknown));
            }
            Operator::Block { .. } | Operator::If { .. } | Operator::Loop { .. } => {
                labels.push(matches!(operator, Operator::If { .. }).then_some(position));
                if matches!(operator, Operator::Loop { .. }) {
                    for local in set_in_block(&operators[position..]) {
                        locals.remove(&local);
                    }
                }
                stack.clear();
            }
            Operator::Else | Operator::End => {
                if let Some(Some(first_branch)) = labels.last() {
                    locals.retain(|_, (set_at, _)| *set_at < *first_branch);
                }
                labels.pop_if(|_| matches!(operator, Operator::End));
                stack.clear();
            }
            Operator::Br { .. } | Operator::BrIf { .. } | Operator::BrTable { .. } => {
                for depth in branch_depths(operator) {
                    let label = labels.len() - 1 - depth;
                    labels[label].get_or_insert(position);
                }
                stack.clear();
            }
            _ => match operator.operator_arity(&NoModule) {
                Some((taken, given)) => {
                    let first = stack.len().checked_sub(taken as usize);
                    if let Some(Value::Sum(sum @ 1..LIMIT)) = first.and_then(|at| stack.get(at)) {
                        added[position] = Some(*sum);
                    }
                    stack.truncate(first.unwrap_or(0));
                    stack.extend((0..given).map(|_| Value::Unknown));
                }
                None => stack.clear(),
            },
        }
    }
    added
}

/// The locals that the block at the start of `operators` sets.
fn set_in_block(operators: &[&Operator<'_>]) -> Vec<u32> {
    let (mut depth, mut locals) = (0, Vec::new());
    for operator in operators {
        match operator {
            Operator::Block { .. } | Operator::If { .. } | Operator::Loop { .. } => depth += 1,
            Operator::End if depth == 1 => break,
            Operator::End => depth -= 1,
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                locals.push(*local_index);
            }
            _ => {}
        }
    }
    locals
}

/// Where a load or a store goes, and the type that it stores.
fn access<'b>(operator: &'b mut Operator<'_>) -> Option<(&'b mut MemArg, Option<ValType>)> {
    use Operator::*;
    Some(match operator {
        I32Load { memarg }
        | I64Load { memarg }
        | F64Load { memarg }
        | I32Load8S { memarg }
        | I32Load8U { memarg }
        | I32Load16S { memarg }
        | I32Load16U { memarg }
        | I64Load32S { memarg }
        | I64Load32U { memarg } => (memarg, None),
        I32Store { memarg } | I32Store8 { memarg } | I32Store16 { memarg } => {
            (memarg, Some(ValType::I32))
        }
        I64Store { memarg } | I64Store32 { memarg } => (memarg, Some(ValType::I64)),
        F64Store { memarg } => (memarg, Some(ValType::F64)),
        _ => return None,
    })
}

/// Leaves unknown the operands of whatever depends on a module's types.
struct NoModule;

impl ModuleArity for NoModule {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }
    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }
    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }
    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }
    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }
    fn control_stack_height(&self) -> u32 {
        0
    }
    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
