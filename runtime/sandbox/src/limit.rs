//! The limits that can stop a script, and what its author is told.

use std::fmt;

use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use crate::Limits;

pub(crate) const MIB: u64 = 1 << 20;

/// Why a cell was stopped, or the refusal that it failed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, IntoStaticStr, VariantArray)]
#[serde(into = "&str")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// It computed for longer than `cpu_seconds`.
    Cpu,
    /// It would have slept for longer than `sleep_seconds`.
    Sleep,
    /// It waited for something that nothing could bring about.
    Deadlock,
    /// It made more than `calls` calls.
    Calls,
    /// It called one tool more often than a tool rule allows.
    ToolCalls,
    /// Its source is longer than `code_kib`.
    Code,
    /// A call's input is larger than `input_mib`, or all of them are larger than `total_input_mib`.
    Input,
    /// A call's result is larger than `result_mib`.
    Result,
    /// A call was not answered within `call_seconds`.
    CallTime,
    /// It needed more than `memory_mib`.
    Memory,
    /// All sessions together needed more than `runtime_memory_mib`.
    RuntimeMemory,
    /// It overflowed the interpreter's stack.
    Stack,
    /// Its files needed more than `scratch_mib`.
    Scratch,
    /// The host cancelled it.
    Cancelled,
    /// It had more than `processes` processes and threads at once.
    Processes,
}

impl Limit {
    /// The name that JSON and Python use, such as `cpu`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::VARIANTS
            .iter()
            .copied()
            .find(|limit| limit.name() == name)
    }

    /// What happened and what to do about it, for the model.
    pub(crate) fn advice(self, limits: &Limits) -> String {
        match self {
            Self::Cpu => format!(
                "the script computed for more than {} s. Look for an endless loop, or split the work over several runs.",
                limits.cpu_seconds
            ),
            Self::Sleep => format!(
                "the script would sleep for more than {} s in all. Sleep less, or check again in a later run.",
                limits.sleep_seconds
            ),
            Self::Deadlock => "the script waits for something that nothing can bring about.".into(),
            Self::Calls => format!(
                "the script made more than {} tool calls. Ask for more in each call, or split the work over several runs.",
                limits.calls
            ),
            Self::ToolCalls => {
                "this tool may not be called again in this session. Use the results you have."
                    .into()
            }
            Self::Code => format!(
                "the script is longer than {} KiB. Fetch data with tools instead of writing it out.",
                limits.code_kib
            ),
            Self::Input => format!(
                "a call may send {} MiB, and a script {} MiB in all. Send less.",
                limits.input_mib, limits.total_input_mib
            ),
            Self::Result => format!(
                "a result may be {} MiB. Filter it or fetch it in pages.",
                limits.result_mib
            ),
            Self::CallTime => format!("a tool has {} s to answer.", limits.call_seconds),
            Self::Memory => format!(
                "the script needed more than {} MiB of memory. Work in pieces and keep only what you need.",
                limits.memory_mib
            ),
            Self::RuntimeMemory => {
                "the host is short of memory. Use less, or try again shortly.".into()
            }
            Self::Stack => {
                "the script overflowed the stack. Use a loop instead of deep recursion or nesting."
                    .into()
            }
            Self::Scratch => format!(
                "scratch files may hold {} MiB. Delete some, or write less.",
                limits.scratch_mib
            ),
            Self::Processes => format!(
                "the script had more than {} processes and threads at once. Start fewer, and wait for them.",
                limits.processes
            ),
            Self::Cancelled => "the host cancelled the script.".into(),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
